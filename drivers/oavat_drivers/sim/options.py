"""The `sim` driver's options."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from oavat_drivers.contract import Vehicle
from oavat_drivers.geometry import Camera
from oavat_drivers.options import Options
from oavat_drivers.sim.figure_ids import FigureId
from oavat_drivers.sim.site import SiteOption

WorldName = Literal["courtyard", "park", "street", "car_park", "room", "road"]
ScenarioName = Literal["wander", "corner", "roam", "single_side", "double_side", "corridor"]

RESERVED_PERSON_HEIGHT_M = 1.75
"""Height of every person with a reserved figure ID. The height of bystanders is random."""

ROAD_PITCH_DEG = 45.0
SCENARIO_KEYS = ("world", "story", "lead", "lead_height", "lead_at", "others", "bystanders", "dressed_like")
"""The options of a generated scenario, which a `site` replaces."""

SMALL_DRONE = Vehicle(
    top_speed=2.0,
    recover_speed=1.0,
    climb_speed=1.0,
    yaw_rate=math.radians(90),
    acceleration=2.5,
    delay=0.2,
    min_distance=1.5,
    min_height=1.0,
    fence_radius=30.0,
    ceiling=4.0,
    takeoff_height=1.6,
    follow_distance=3.0,
    simulated=True,
)

LARGE_DRONE = Vehicle(
    top_speed=10.0,
    recover_speed=5.0,
    climb_speed=3.0,
    yaw_rate=math.radians(60),
    acceleration=4.0,
    delay=0.3,
    min_distance=5.0,
    min_height=10.0,
    fence_radius=150.0,
    ceiling=30.0,
    takeoff_height=15.0,
    follow_distance=15.0,
    simulated=True,
)


class SimConfig(Options):
    """The fields of the `sim` driver."""

    site: SiteOption = None
    """One's own site, with its people and events, in place of a generated `world` and `story`."""
    world: WorldName = "courtyard"
    """The type of environment. On the `road` the figures are cars, and the drone is a larger one."""
    story: ScenarioName = "wander"
    """The lead's scenario: `wander` in the open, `roam` among obstacles and people, or an occlusion."""
    lead: FigureId | None = 1
    """Figure ID of the person or car to be followed, or null for a world without one."""
    lead_height: float = Field(default=RESERVED_PERSON_HEIGHT_M, ge=0.9, le=2.2)
    """Height of the lead in metres, if it is a person."""
    lead_at: tuple[float, float] | None = None
    """Start position of a wandering person, as `[forward, left]` in metres. By default, 4 m ahead."""
    others: tuple[FigureId, ...] = Field(default=(), max_length=10)
    """Figure IDs of additional people or cars, for missions with several targets."""
    bystanders: int = Field(default=4, ge=0, le=20)
    """Number of random people or cars that are not targets."""
    dressed_like: FigureId | None = None
    """Figure ID of a person whose top or trousers every second bystander wears."""
    width: int = Field(default=640, ge=64, le=1920)
    """Width of the camera image, in pixels."""
    height: int = Field(default=480, ge=48, le=1440)
    """Height of the camera image, in pixels."""
    frame_rate: float = Field(default=10.0, ge=5, le=60)
    """Frames, and therefore ticks, per second of mission time."""
    field_of_view: float = Field(default=90.0, ge=20, le=140)
    """Horizontal field of view, in degrees."""
    pitch: float | None = Field(default=None, ge=-30, le=90)
    """Camera pitch in degrees below the horizon: by default 45 on the `road` and 0 elsewhere."""
    range_sensors: bool = False
    """Fit a ring of range sensors that report obstacles."""
    battery: float = Field(default=100.0, gt=0, le=100)
    """Initial battery charge, in percent."""
    endurance: float = Field(default=900.0, gt=0)
    """Flight time on a full battery, in seconds."""

    @model_validator(mode="after")
    def _validate_scenario(self) -> Self:
        if self.site and (keys := [key for key in SCENARIO_KEYS if key in self.model_fields_set]):
            raise ValueError(f"`site` replaces the generated scenario. Remove `{'`, `'.join(keys)}`.")
        is_occlusion_scenario = self.story not in ("wander", "roam")
        if is_occlusion_scenario and self.lead is None:
            raise ValueError(f"story '{self.story}' needs a lead, but 'lead' is null")
        if is_occlusion_scenario and self.world in ("room", "road"):
            raise ValueError(
                f"story '{self.story}' does not support world '{self.world}'; "
                "expected courtyard, park, street or car_park"
            )
        if self.story == "roam" and self.world == "road":
            raise ValueError("story 'roam' needs a world with people, but world 'road' has only cars")
        if self.lead_at and (self.lead is None or self.story != "wander" or self.world == "road"):
            raise ValueError(
                "'lead_at' needs a lead, story 'wander' and a world other than 'road'; "
                f"got lead {self.lead}, story '{self.story}' and world '{self.world}'"
            )
        if len({self.lead, *self.others}) <= len(self.others):
            raise ValueError(
                f"'lead' ({self.lead}) and 'others' ({list(self.others)}) name the same figure twice; "
                "expected distinct figure IDs"
            )
        return self

    @property
    def vehicle(self) -> Vehicle:
        return LARGE_DRONE if self.world == "road" else SMALL_DRONE

    @property
    def camera(self) -> Camera:
        pitch = self.pitch if self.pitch is not None else ROAD_PITCH_DEG if self.world == "road" else 0.0
        return Camera(self.width, self.height, math.radians(self.field_of_view), math.radians(pitch))
