"""The objects that the operator has ruled out for one target."""

from oavat_models.images import Floats
from oavat_models.predictors.identity import SimilarityCalibration
from oavat_skills.tracking.track import Track


class Rejections:
    """Rejected tracks and their appearance. They outlast any change of the target's reference."""

    def __init__(self, calibration: SimilarityCalibration) -> None:
        self._min_similarity = calibration.for_same_camera().midpoint
        self._is_rejected_by_id: dict[int, bool] = {}
        self.embeddings: list[Floats] = []

    def reject_track(self, track: Track) -> None:
        self._is_rejected_by_id[track.id] = True
        self.embeddings += [each for each in (track.appearance, track.embedding) if each is not None]

    def accept_track(self, track: Track) -> None:
        """Exempt a track that the operator has chosen, whatever it resembles."""
        self._is_rejected_by_id[track.id] = False

    def __contains__(self, track: Track) -> bool:
        if track.id in self._is_rejected_by_id:
            return self._is_rejected_by_id[track.id]
        return any((track.compute_similarity(each) or 0.0) > self._min_similarity for each in self.embeddings)
