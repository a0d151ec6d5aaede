"""The networks of one mission."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from oavat_models.options import ModelOptions
from oavat_models.predictors import ground, identity, planner, tracker
from oavat_models.predictors.detector import Detector
from oavat_models.predictors.factory import load_detector, load_identity
from oavat_models.predictors.identity import IdentityModel
from oavat_models.predictors.patch_matcher import PatchMatcher
from oavat_models.predictors.segmenter import Segmenter


class PerceptionNetworks:
    """They keep no state between calls, so pipelines may share them.

    `detector` replaces the one that `options` names. One that takes text also learns `class_names`.
    """

    def __init__(
        self, options: ModelOptions, class_names: Sequence[str] = (), detector: Detector | None = None
    ) -> None:
        self.options = options
        self.detector = detector or load_detector(options, class_names)
        self.has_loose_boxes = detector is None
        """Whether boxes are narrowed to match human labels. Those of a user's own detector are not."""
        self.identity: IdentityModel = load_identity(options)
        self.tracker = tracker.Tracker(options)
        self.segmenter = Segmenter(options)

    @cached_property
    def patch_matcher(self) -> PatchMatcher:
        """Loaded only for a target that is neither a person nor a vehicle."""
        return PatchMatcher(self.options)


def get_model_versions(options: ModelOptions) -> dict[str, str]:
    """The name of the model in each role, with the start of its SHA-256 if it is one file."""
    versions = {
        "detector": options.detector,
        "identity": options.identity or str(identity.DEFAULT_WEIGHTS_PATH),
        "tracker": options.tracker or str(tracker.DEFAULT_WEIGHTS_PATH),
        "segmenter": options.segmenter,
        "planner": options.planner or str(planner.DEFAULT_WEIGHTS_PATH),
        "ground": options.ground or str(ground.DEFAULT_WEIGHTS_PATH),
    }
    for role, name in versions.items():
        if (path := Path(name)).is_file():
            with path.open("rb") as file:
                versions[role] = f"{path.name} {hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"
    return versions
