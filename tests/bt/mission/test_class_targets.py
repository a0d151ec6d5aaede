"""The `any` and `except` options of a target."""

import pytest

from oavat_bt import parse
from oavat_bt.errors import MissionError
from oavat_bt.mission.readiness import list_console_requirements


def parse_intruder(options):
    return parse({"targets": {"intruder": options, "guard": {"box": [0, 0, 9, 9]}}, "tree": "land"})


def test_class_target_needs_no_operator_and_survives_serialisation():
    mission = parse_intruder({"any": ["person", "car"], "except": "guard"})
    target = parse(mission.data).targets["intruder"]
    assert (target.classes, target.excluded_targets) == (("person", "car"), ("guard",))
    assert not list_console_requirements(mission)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"any": "person", "except": "gaurd"}, "'gaurd' is not a target. Did you mean 'guard'"),
        ({"any": "person", "except": "intruder"}, "names 'intruder', which has `any`"),
        ({"except": "guard"}, "`except` needs `any`"),
        ({"any": "person", "box": [0, 0, 9, 9]}, "cannot be combined with `box`"),
        ({"any": "person", "reference": "."}, "cannot be combined with `reference`"),
        ({"any": []}, "expected a length of at least 1"),
    ],
)
def test_invalid_class_target_is_refused(options, expected_message):
    with pytest.raises(MissionError, match=expected_message):
        parse_intruder(options)
