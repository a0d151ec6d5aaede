"""What a flight has learned of one target, as JSON data, so that a resumed flight can go on from it."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from oavat_models.boxes import Box
from oavat_models.images import Floats
from oavat_models.target import View
from oavat_skills.perception.references import Reference
from oavat_skills.perception.target_tracker import TargetTracker
from oavat_skills.tracking.identity import TargetIdentity


class SavedTarget(BaseModel):
    """Arrays are NumPy `.npy` files in Base64."""

    class_name: str
    image: str | None
    """The reference, if it came from a box or from the operator. A photo is read again instead."""
    box: Box
    learned_embeddings: str
    rejected_embeddings: str
    evidence: float | None
    """The log-odds that the learned embeddings show the target. None if nothing was locked."""

    @classmethod
    def from_tracker(cls, target: TargetTracker, has_own_reference: bool) -> Self:
        identity, view = target.identity, target.reference.views[0]
        return cls(
            class_name=target.reference.class_name,
            image=_encode_array(view.image) if has_own_reference else None,
            box=view.box,
            learned_embeddings=_encode_embeddings(identity.prototype.learned_embeddings),
            rejected_embeddings=_encode_embeddings(identity.rejections.embeddings),
            evidence=identity.incumbent_evidence if math.isfinite(identity.incumbent_evidence) else None,
        )

    def create_reference(self) -> Reference | None:
        if self.image is None:
            return None
        view = View(_decode_array(self.image).astype(np.uint8), self.box)
        return Reference(self.class_name, (view,), view.box_pixels)

    def restore_identity(self, identity: TargetIdentity) -> None:
        identity.rejections.embeddings = list(_decode_array(self.rejected_embeddings).astype(np.float32))
        if self.evidence is not None:
            identity.incumbent_evidence = self.evidence
            identity.prototype.restore_embeddings(
                list(_decode_array(self.learned_embeddings).astype(np.float32))
            )


def _encode_embeddings(embeddings: Sequence[Floats]) -> str:
    return _encode_array(np.array(embeddings, np.float16))


def _encode_array(array: NDArray[np.generic]) -> str:
    np.save(file := io.BytesIO(), array)
    return base64.b64encode(file.getvalue()).decode()


def _decode_array(text: str) -> NDArray[np.generic]:
    return np.asarray(np.load(io.BytesIO(base64.b64decode(text))))
