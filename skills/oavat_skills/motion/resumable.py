"""Base class of skills that fly a route and resume it after an interruption."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, TypeVar

from py_trees.common import Status
from pydantic import Field, NonNegativeInt, PositiveFloat

from oavat_drivers.options import Options
from oavat_skills.context import Context
from oavat_skills.limits import Height
from oavat_skills.motion.airborne import AirborneSkill
from oavat_skills.routes.checkpoints import Checkpoint, find_flown_path, find_outbound_path, get_checkpoints
from oavat_skills.routes.detour import DetouringFollower
from oavat_skills.routes.position import Metres, format_point
from oavat_skills.routes.return_path import LocalPath
from oavat_skills.routes.waypoint import Waypoint
from oavat_skills.skill import SkillOptions


class RouteOptions(SkillOptions):
    """Base class of the options of skills that fly a route."""

    steers: ClassVar = True
    needs_motion: ClassVar = True

    height: Height | None = None
    """Metres above the takeoff point. By default, the current height."""
    speed: PositiveFloat | None = None
    """Metres per second. The default and the maximum are the top speed."""


class RouteProgress(Options):
    """The progress along an unfinished route, from which a later flight continues."""

    reached_count: NonNegativeInt
    """Number of waypoints reached, over all laps."""
    leg_start: tuple[Metres, Metres, Metres]
    """The local position at which the current leg starts."""
    path: LocalPath = Field(min_length=1)
    """The shortest flown path from above the takeoff point to the point of interruption."""


RouteOptionsT = TypeVar("RouteOptionsT", bound=RouteOptions)


class RouteSkill(AirborneSkill[RouteOptionsT]):
    """Follows a route, and resumes it after an interruption.

    To resume, the skill takes the shortest flown path to the point of interruption.
    """

    def __init__(self, name: str, context: Context, options: RouteOptionsT) -> None:
        super().__init__(name, context, options)
        self.follower: DetouringFollower | None = None
        """None before the start and after the finish."""
        self._retracer: DetouringFollower | None = None
        self._is_interrupted = False

    @property
    @abstractmethod
    def waypoints(self) -> Sequence[Waypoint]:
        """The waypoints of one lap."""

    @property
    def laps(self) -> float:
        """Number of laps, which may be infinite."""
        return 1

    def create_follower(self) -> DetouringFollower:
        """Create a follower for the whole route, starting at the drone's current position."""
        options = self.options
        return DetouringFollower(
            self.context, self.waypoints, speed=options.speed, height=options.height, laps=self.laps
        )

    def export_progress(self) -> RouteProgress | None:
        """Return the progress, or None if the route has not started or is finished."""
        checkpoint = get_checkpoints(self.context).get(self)
        if not (checkpoint and self.follower):
            return None
        path = (*find_outbound_path(self.context, checkpoint.node), checkpoint.position)
        return RouteProgress(
            reached_count=self.follower.reached_count, leg_start=self.follower.leg_start, path=path
        )

    def restore_progress(self, progress: RouteProgress) -> None:
        """Continue from `progress` on the next tick, as after an interruption."""
        self.follower, self._is_interrupted = self.create_follower(), True
        self.follower.skip_to_leg(progress.reached_count, progress.leg_start)
        node = self.context.return_path.add_branch(progress.path)
        get_checkpoints(self.context)[self] = Checkpoint(progress.path[-1], node, self.follower)

    def update_in_flight(self) -> Status:
        context = self.context
        self.follower = self.follower or self.create_follower()
        checkpoints = get_checkpoints(context)
        if self._is_interrupted and (checkpoint := checkpoints.get(self)):
            self._retracer = self._retracer or DetouringFollower.from_path(
                context, [*find_flown_path(context, checkpoint.node), checkpoint.position], self.options.speed
            )
            status = self._retracer.update()
            if status is not Status.SUCCESS:
                return (
                    self.report_failure("the path back to the route is blocked")
                    if status is Status.FAILURE
                    else status
                )
            self.follower.reset_timers()
        self._is_interrupted = False
        status = self.follower.update()
        # Saved on every tick, because py_trees ticks the interrupting node before it terminates this one.
        checkpoints[self] = Checkpoint(
            (context.pose.x, context.pose.y, context.pose.z),
            context.return_path.current_node,
            None if status is Status.FAILURE else self.follower,
        )
        if status is Status.SUCCESS:
            del checkpoints[self]
        if status is Status.FAILURE:
            return self.report_failure(
                f"the path to {format_point(self.follower.current_waypoint.at)} is blocked"
            )
        return status

    def terminate(self, new_status: Status) -> None:
        self._retracer, self._is_interrupted = None, True
        if self.follower and self.follower.is_finished:
            self.follower = None
