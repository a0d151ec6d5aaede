"""Re-identification: embeddings whose cosine similarity separates a target from its distractors."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from oavat_models.boxes import Box
from oavat_models.images import Floats, Image, Mask, crop_image
from oavat_models.inference.inputs import ImageInput
from oavat_models.inference.runtime import load_network
from oavat_models.options import ModelOptions

if TYPE_CHECKING:
    from torch import nn

DEFAULT_WEIGHTS_PATH = Path(__file__).parents[1] / "weights" / "identity.safetensors"
CROP_WIDTH_PX = 56
CROP_HEIGHT_PX = 112
SAME_CAMERA_LOG_ODDS = 2.0
"""Any two crops score this much higher when they share a camera and its lighting."""


class SimilarityCalibration(NamedTuple):
    """Logistic calibration of a model, so that all models share one set of thresholds.

    The log-odds of a match are `(cosine similarity - midpoint) / scale`.
    """

    midpoint: float
    """The cosine similarity at which the same object and a distractor are equally likely."""
    scale: float
    """The increase in cosine similarity that multiplies the odds by e."""

    def to_log_odds(self, similarity: float) -> float:
        return (similarity - self.midpoint) / self.scale

    def for_same_camera(self) -> "SimilarityCalibration":
        """The calibration between two crops of one video."""
        return self._replace(midpoint=self.midpoint + SAME_CAMERA_LOG_ODDS * self.scale)


class IdentityModel(Protocol):
    """A re-identification model. It is stateless, so threads may share it."""

    @property
    def calibration(self) -> SimilarityCalibration: ...

    def compute_embeddings(
        self, image: Image, boxes: Sequence[Box], masks: Sequence[Mask | None] = ()
    ) -> Floats:
        """Return unit embeddings (N, D) of N >= 1 `boxes`. `masks` are the detector's masks, if any."""


class FineTunedIdentity:
    """An `IdentityModel` from `oavat train identity`. It predicts its own masks and ignores `masks`."""

    calibration = SimilarityCalibration(midpoint=0.61, scale=0.05)

    def __init__(self, weights_path: Path, options: ModelOptions) -> None:
        def build_module() -> "nn.Module":
            from oavat_models.inference.checkpoint import read_weights
            from oavat_models.networks.embedder import Embedder

            network = Embedder()
            network.load_state_dict(read_weights(weights_path))
            return network

        inputs = [ImageInput((2, CROP_HEIGHT_PX, CROP_WIDTH_PX, 3), dynamic_axes=(0,))]
        self._network = load_network("embedder", build_module, inputs, options, weight_paths=[weights_path])

    def compute_embeddings(
        self, image: Image, boxes: Sequence[Box], masks: Sequence[Mask | None] = ()
    ) -> Floats:
        crops = np.stack([crop_image(image, box, CROP_WIDTH_PX, CROP_HEIGHT_PX) for box in boxes])
        return self._network(crops)[0]
