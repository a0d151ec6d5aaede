"""The checks that need files but no aircraft. `check`, `preflight`, `run` and `fly` share them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from oavat_bt.errors import MissionError, Problem
from oavat_bt.mission.mission import Mission
from oavat_drivers.errors import DriverError
from oavat_drivers.replay.config import ReplayConfig
from oavat_models.errors import ModelError


def validate_input_files(mission: Mission) -> None:
    """Check the models, each target's `kind` and its reference files, without running a network.

    Raises `MissionError`, which lists every problem.
    """
    from oavat_models.predictors.detector import validate_class_name
    from oavat_models.validation import validate_detector, validate_model_files, validate_reference_file

    problems: list[Problem] = []
    class_names = None
    with _collect_problem(problems, "models.detector"):
        class_names = validate_detector(mission.models)
    for role in ("identity", "tracker", "segmenter", "planner"):
        if model_name := getattr(mission.models, role):
            with _collect_problem(problems, f"models.{role}"):
                validate_model_files(model_name)
    for name, target in mission.targets.items():
        if target.kind and class_names is not None:
            with _collect_problem(problems, f"targets.{name}.kind"):
                validate_class_name(target.kind, SimpleNamespace(class_names=class_names))
        for class_name in target.classes if class_names is not None else ():
            with _collect_problem(problems, f"targets.{name}.any"):
                validate_class_name(class_name, SimpleNamespace(class_names=class_names))
        for path in target.reference:
            with _collect_problem(problems, f"targets.{name}.reference"):
                validate_reference_file(path)
    if problems:
        raise MissionError(problems)


def validate_recording(mission: Mission) -> None:
    """Open and close the recording of a `replay` driver. A stream or a webcam is not opened."""
    if isinstance(mission.driver, ReplayConfig) and isinstance(mission.driver.source, Path):
        mission.driver.open(0).close()


def validate_enrollment(mission: Mission) -> bool:
    """Enroll the targets as a flight does, and raise `MissionError` if one cannot be enrolled.

    Returns False, having checked nothing, if the detector would first have to be converted, which is slow.
    """
    from oavat_models.predictors.factory import load_detector
    from oavat_models.validation import is_detector_converted
    from oavat_skills.perception.references import enroll_from_photos

    targets = mission.targets
    if not any(target.reference or target.kind for target in targets.values()):
        return True
    if not is_detector_converted(mission.models):
        return False
    detector = load_detector(mission.models, [target.kind for target in targets.values() if target.kind])
    problems: list[Problem] = []
    for name, target in targets.items():
        with _collect_problem(problems, f"targets.{name}"):
            enroll_from_photos(target, detector)
    if problems:
        raise MissionError(problems)
    return True


def list_console_requirements(mission: Mission, *, include_tree: bool = True) -> list[str]:
    """Return one message for each input that only an operator at the console can give."""
    requirements = [
        f"Target '{name}' has no `reference` photo. Add one, or pass --console and click the target."
        for name, target in mission.targets.items()
        if not (target.reference or target.box or target.classes)
    ]
    if include_tree and any(getattr(node, "confirm", False) for node in mission.tree.iterate_nodes()):
        requirements.append("The mission sets `confirm: true`. Pass --console to confirm the target.")
    return requirements


def validate_unattended_flight(mission: Mission, *, include_tree: bool = True) -> None:
    """Raise `MissionError` if the mission needs an operator to designate or confirm a target."""
    if requirements := list_console_requirements(mission, include_tree=include_tree):
        raise MissionError(map(Problem, requirements))


@contextmanager
def _collect_problem(problems: list[Problem], key: str) -> Iterator[None]:
    try:
        yield
    except (DriverError, ModelError) as error:
        problems.append(Problem(f"{key}: {error}"))
