"""The `search` skill."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import Field, PositiveFloat, ValidationInfo, field_validator, model_validator

from oavat_drivers.geometry import Point, wrap_angle
from oavat_skills.area import Area, parse_plan_fence
from oavat_skills.context import Context
from oavat_skills.motion.airborne import AirborneSkill
from oavat_skills.motion.resumable import RouteOptions, RouteSkill
from oavat_skills.navigation.steering import compute_hold_velocity
from oavat_skills.routes.coverage import plan_coverage_path
from oavat_skills.routes.geojson import is_geojson_reference
from oavat_skills.routes.input_files import get_plan_findings
from oavat_skills.routes.plans import read_plan
from oavat_skills.routes.position import check_inside_fence
from oavat_skills.routes.waypoint import Waypoint, check_legs_inside_fence
from oavat_skills.skill import TargetNames


class SearchOptions(RouteOptions):
    """Search for a target by rotating in place, or by covering an area in parallel lanes.

    Succeeds as soon as the target is in view, and fails when the pattern is complete. An area search resumes
    after an interruption.
    """

    shorthand: ClassVar = "target"

    target: TargetNames
    """One target, or several of which any is sufficient."""
    area: Area | None = None
    """The area to cover. By default the drone only rotates."""
    spacing: PositiveFloat = 5.0
    """Maximum distance between adjacent lanes, in metres."""
    turns: PositiveFloat = 1.0
    """Number of full rotations, if there is no `area`."""
    turn_rate: float = Field(default=30.0, ge=1)
    """Yaw rate of the rotation, in degrees per second. A higher rate gives the detector fewer frames."""

    @field_validator("area", mode="before")
    @classmethod
    def _register_exclusion_zones(cls, value: Any, info: ValidationInfo) -> Any:
        """Add a plan's exclusion zones to the mission's fence, so that the transit avoids them too."""
        if (
            isinstance(value, str)
            and not is_geojson_reference(value)
            and (findings := get_plan_findings(info))
        ):
            plan = read_plan(value, info)
            if zones := plan.fence.get("without"):
                findings.fences.append((plan.name, parse_plan_fence(plan.name, {"without": zones}, info)))
        return value

    @model_validator(mode="after")
    def _check_lanes(self, info: ValidationInfo) -> Self:
        for point in self.route:
            check_inside_fence(point, info)
        check_legs_inside_fence(self.route, info)
        return self

    def build(self, context: Context) -> Behaviour:
        return (CoverageSearch if self.area else RotationSearch)(
            f"search for {' or '.join(self.target)}", context, self
        )

    @cached_property
    def route(self) -> tuple[Point, ...]:
        return plan_coverage_path(self.area.shape, self.spacing) if self.area else ()

    def is_target_visible(self, context: Context) -> bool:
        return any(context.list_individuals(target) for target in self.target)


class CoverageSearch(RouteSkill[SearchOptions]):
    """Flies a boustrophedon (lawnmower) pattern until a target is in view."""

    @property
    def waypoints(self) -> Sequence[Waypoint]:
        return [Waypoint.model_construct(at=point) for point in self.options.route]

    def update_in_flight(self) -> Status:
        if self.options.is_target_visible(self.context):
            return Status.SUCCESS
        status = super().update_in_flight()
        return self.report_failure("no target was found in the area") if status is Status.SUCCESS else status


class RotationSearch(AirborneSkill[SearchOptions]):
    """Rotates in place until a target is in view."""

    def initialise(self) -> None:
        self._setpoint = self.context.pose
        self._last_yaw, self._swept_angle = self._setpoint.yaw, 0.0

    def update_in_flight(self) -> Status:
        pose, options = self.context.pose, self.options
        if options.is_target_visible(self.context):
            return Status.SUCCESS
        self._swept_angle += wrap_angle(pose.yaw - self._last_yaw)
        self._last_yaw = pose.yaw
        if self._swept_angle >= options.turns * math.tau:
            return self.report_failure("no target was found in any direction")
        hold_velocity = compute_hold_velocity(
            pose, self._setpoint.point, options.height or self._setpoint.z, pose.yaw
        )
        self.context.intent = replace(hold_velocity, yaw_rate=math.radians(options.turn_rate))
        return Status.RUNNING
