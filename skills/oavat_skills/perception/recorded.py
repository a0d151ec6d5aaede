"""A `Perception` that returns a stored percept, for replays and for flights that need no networks."""

from oavat_drivers.contract import Observation
from oavat_skills.perception.percept import Percept


class RecordedPerception:
    """Returns the last `percept` assigned to it. Requests are ignored: the percept includes their effect."""

    percept = Percept()

    def update(self, observation: Observation) -> Percept:
        return self.percept

    def reset_target(self, target: str) -> None: ...

    def enroll_view(self, target: str) -> None: ...

    def confirm_target(self, target: str) -> None: ...

    def reject_target(self, target: str) -> None: ...

    def designate_target(self, target: str, pixel: tuple[float, float]) -> bool:
        return True

    def select_track(self, target: str, track_id: int) -> None: ...

    def request_paths(self, position: tuple[float, float], height: float) -> None: ...

    def close(self) -> None: ...
