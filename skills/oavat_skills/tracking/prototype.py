"""The paper's prototype: an anchor from the photos, and a running average that is updated in flight."""

import math
from collections import deque
from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from oavat_models.images import Floats, Image, resize_image
from oavat_models.options import Method
from oavat_models.predictors.identity import IdentityModel
from oavat_models.target import View

BETA = 0.8
"""The fraction of the running prototype that an update keeps, as in the paper."""
MEMORY_SIZE = 40
MEMORY_INTERVAL = 4
"""The running prototype is stored at every fourth update, so that earlier aspects still match."""
DETAIL_RANGE_PX = (100, 200)
DISTANT_SIZE_PX = 24
"""The `Box.size` of the extra view that imitates a distant target."""


class Prototype:
    """The appearance of one target. All embeddings are unit vectors (D,).

    The anchor is `normalise(f_ref + mean(f_i))`, over the reference view and its extra views.
    """

    def __init__(
        self, views: Sequence[View], identity: IdentityModel, method: Method, *, is_person: bool = True
    ) -> None:
        self.detail = float(np.interp(views[0].box.size, DETAIL_RANGE_PX, (0, 1))) * is_person
        """From 0 to 1. A person in a larger photo matches better, and so do others; a vehicle does not."""
        self._update_rule = method.update
        extra_view = _flip_view(views[0], axis=0) if method.views == "flipped" else _downsample_view(views[0])
        all_views = [*views, *(_flip_view(view, axis=1) for view in views), extra_view]
        embeddings = np.concatenate(
            [identity.compute_embeddings(view.image, [view.box], [view.mask]) for view in all_views]
        )
        extra_mean = 0.0 if method.views == "none" else embeddings[1:].mean(axis=0)
        self.anchor = normalise_embedding(embeddings[0] + extra_mean)
        self._references = np.array([self.anchor, *embeddings[1 : len(views)]])
        self._recent: list[Floats] = []
        self._memory: deque[Floats] = deque(maxlen=MEMORY_SIZE)
        self._enrolled: deque[Floats] = deque(maxlen=MEMORY_SIZE)
        self._update_count = 0

    @property
    def learned_embeddings(self) -> list[Floats]:
        return [*self._enrolled, *self._memory, *self._recent]

    def restore_embeddings(self, embeddings: Sequence[Floats]) -> None:
        """Take over the `learned_embeddings` of an earlier flight."""
        self._enrolled.extend(embeddings)

    def compute_reference_similarity(self, embedding: Floats, origin: Floats | float = 0.0) -> float:
        """Return the highest cosine with the anchor and the further photos, as seen from `origin`."""
        references = self._references - origin
        cosines = references @ normalise_embedding(embedding - origin) / np.linalg.norm(references, axis=1)
        return float(cosines.max())

    def compute_learned_similarity(self, embedding: Floats) -> float | None:
        """The highest cosine with what was learned in flight, or None if nothing was."""
        learned = self.learned_embeddings
        return float((np.array(learned) @ embedding).max()) if learned else None

    def update(self, embedding: Floats) -> None:
        """Apply `p <- beta p + (1 - beta) f`."""
        if self._update_rule == "none":
            return
        beta = self._update_count / (self._update_count + 1) if self._update_rule == "mean" else BETA
        running = normalise_embedding(beta * (self._recent or [embedding])[0] + (1 - beta) * embedding)
        self._recent = [running]
        if self._update_rule == "gated":
            # The average lags behind a target that turns.
            self._recent.append(embedding)
            if self._update_count % MEMORY_INTERVAL == 0:
                self._memory.append(running)
        self._update_count += 1

    def enroll_latest(self) -> None:
        """Keep the newest learned crop, which later updates would otherwise displace."""
        self._enrolled.extend(self._recent[-1:])

    def reset_adaptation(self) -> None:
        """Discard all that was learned in flight."""
        for embeddings in (self._recent, self._memory, self._enrolled):
            embeddings.clear()
        self._update_count = 0


def to_probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def normalise_embedding(vector: Floats) -> Floats:
    return cast(Floats, vector / np.linalg.norm(vector))


def _downsample_view(view: View) -> View:
    """The view with only as much detail as a drone has of a distant target."""
    scale = min(DISTANT_SIZE_PX / view.box.size, 1.0)
    height, width = (max(round(scale * length), 1) for length in view.image.shape[:2])
    blurred = resize_image(resize_image(view.image, width, height), *view.image.shape[1::-1])
    return View(blurred, view.box, view.mask)


def _flip_view(view: View, axis: int) -> View:
    """Flip vertically (`axis` 0) or horizontally (1)."""
    height, width = view.image.shape[:2]
    box = (
        view.box._replace(x=width - view.box.right) if axis else view.box._replace(y=height - view.box.bottom)
    )
    mask = None if view.mask is None else np.flip(view.mask, axis)
    return View(cast(Image, cv2.flip(view.image, axis)), box, mask)
