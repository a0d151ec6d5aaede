"""The interface between a mission and a vehicle: commands, observations and the `Driver` base class.

Units are SI and angles are radians. Body axes are forward, left, up. Images are RGB.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oavat_drivers.geometry import Camera, Point, Pose
from oavat_drivers.options import Options

Image = NDArray[np.uint8]
"""RGB pixels, of shape (height, width, 3)."""


class Phase(StrEnum):
    """Flight phase. Velocities are sent only in `GUIDED`; in `PILOT` (manual control) nothing is sent."""

    GROUND = "ground"
    TAKING_OFF = "taking_off"
    GUIDED = "guided"
    LANDING = "landing"
    PILOT = "pilot"


@dataclass(frozen=True)
class Velocity:
    """Velocity in body axes (m/s) and anticlockwise yaw rate (rad/s). The default is a hover."""

    forward: float = 0.0
    left: float = 0.0
    up: float = 0.0
    yaw_rate: float = 0.0


@dataclass(frozen=True)
class Takeoff:
    """Leave the ground and climb to `height` metres."""

    height: float


@dataclass(frozen=True)
class Land:
    """Land at the current position."""


@dataclass(frozen=True)
class Abort:
    """End the flight with this vehicle's safest procedure, without further commands from the mission."""


Command = Velocity | Takeoff | Land | Abort


@dataclass(frozen=True)
class Frame:
    """A camera image. `time` is the estimated capture time, in seconds on the driver's clock."""

    image: Image
    time: float
    index: int
    camera: Camera


@dataclass(frozen=True)
class VideoPacket:
    """One compressed frame of the camera's own stream."""

    data: bytes
    codec_name: str
    """FFmpeg's name, such as `h264`."""
    size: tuple[int, int]
    """Width and height in pixels."""
    arrival_time: float
    """Seconds since the Unix epoch."""
    extradata: bytes = b""
    """The parameter sets, if the source sends them outside the stream."""
    pts_s: float | None = None
    dts_s: float | None = None
    """The presentation and decoding timestamps on the source's clock, if it has them."""


@dataclass(frozen=True)
class Telemetry:
    """The vehicle's latest reported state, as of `time` in seconds on the driver's clock."""

    time: float
    phase: Phase
    pose: Pose
    velocity: Velocity
    battery: float | None = None
    """Remaining charge from 0 to 1, or None if unknown."""
    position_error: float = 0.0
    """Estimated position error of `pose`, in metres."""
    obstacles: tuple[Point, ...] = ()
    """Obstacle points measured by range sensors, in the local frame."""
    overheating: bool = False


@dataclass(frozen=True)
class Observation:
    """The input of one tick. `frame` is the latest frame: possibly stale, or None before the first."""

    time: float
    frame: Frame | None
    telemetry: Telemetry


@dataclass(frozen=True)
class Vehicle:
    """A vehicle's capabilities and default safety limits, in metres, seconds and radians."""

    top_speed: float
    """Maximum horizontal speed."""
    recover_speed: float
    """Horizontal speed while recovering a lost target, and the default speed of an orbit."""
    climb_speed: float
    """Maximum vertical speed."""
    yaw_rate: float
    """Maximum yaw rate."""
    acceleration: float
    """Maximum acceleration, and also the guaranteed braking deceleration."""
    delay: float
    """Latency from an event in front of the camera to the start of the vehicle's response."""
    min_distance: float
    """Standoff: the minimum distance from people."""
    min_height: float
    """Minimum height while following."""
    fence_radius: float
    """Radius of the geofence around the takeoff point."""
    ceiling: float
    """Maximum height above the takeoff point."""
    takeoff_height: float
    """Default takeoff height, used when the mission sets none."""
    follow_distance: float
    """Default following distance, used when the mission sets none."""
    moves: bool = True
    """False when commands have no effect, so that the reported pose is not the camera's pose."""
    simulated: bool = False
    """True when no real aircraft is at risk."""

    @property
    def is_real(self) -> bool:
        """Whether commands move a physical aircraft."""
        return self.moves and not self.simulated


@dataclass(frozen=True)
class FlightArea:
    """What a driver needs to know of a mission's geofence and `home`."""

    ceiling: float
    """Maximum height above the takeoff point, in metres."""
    is_convex: bool = True
    """Whether every straight line between two points inside the fence stays inside it."""
    heading_deg: float | None = None
    """Direction of the local frame's x axis, clockwise from true north. None for the takeoff heading."""


@dataclass(frozen=True)
class GeoPose:
    """A geodetic position (WGS 84), and a heading clockwise from true north. All are in degrees."""

    latitude_deg: float
    longitude_deg: float
    heading_deg: float


@dataclass(frozen=True)
class Check:
    """The result of one preflight check."""

    name: str
    finding: str
    """The measured value or observed condition."""
    fix: str = ""
    """Corrective action for the operator. Empty if the check passed."""
    advisory: bool = False
    """True for a warning: the drone may fly without `fix`."""

    @property
    def has_failed(self) -> bool:
        """Whether this result prevents takeoff."""
        return bool(self.fix) and not self.advisory


class Driver(ABC):
    """A connection to one vehicle and its camera, used as a context manager.

    The driver owns the clock. A `lock_step` driver advances it by one step in each `observe` call. A
    real-time driver blocks in `observe` until the next frame arrives, for at most 0.1 s.
    """

    lock_step: bool

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def observe(self) -> Observation:
        """Return the next observation. Raises `EOFError` at the end of a finite video."""

    @abstractmethod
    def send(self, command: Command) -> Command | None:
        """Send `command` without blocking. Returns what was actually sent; None if the phase forbids it."""

    @abstractmethod
    def close(self) -> None:
        """Release the link and the video source. Idempotent."""

    def checks(self) -> tuple[Check, ...]:
        """Return the vehicle-specific preflight checks, as of the last observation."""
        return ()

    def set_flight_area(self, area: FlightArea) -> None:  # noqa: B027
        """Keep `Abort` inside `area`, and include it in `checks`. Called once, before the takeoff."""

    def get_home(self) -> GeoPose | None:
        """Return the takeoff position and heading as the vehicle measures them, or None without GNSS."""
        return None

    def set_packet_sink(self, sink: Callable[[VideoPacket], None]) -> None:  # noqa: B027
        """Call `sink`, on any thread, with each packet of the camera's compressed stream, if it has one."""

    def cut_motors(self) -> bool:
        """Emergency stop: cut the motors, so that the vehicle falls. Returns False if unsupported.

        Called only on an operator command, from any thread.
        """
        return False

    def score(self) -> dict[str, float]:
        """Return a simulator's ground-truth metrics, such as `collisions`. Used only in the summary."""
        return {}

    def pop_events(self) -> tuple[tuple[str, dict[str, Any]], ...]:
        """Return the name and data of each new external event, such as those that a simulator scripts."""
        return ()

    def floor_plan(self) -> tuple[tuple[Point, ...], ...]:
        """Return a simulator's obstacle footprints as polygons in the local frame. Used only to draw maps."""
        return ()


class DriverOptions(Options):
    """Base class of driver plug-ins. Each entry point in the group `oavat.drivers` names a subclass.

    Importing a subclass must be fast and open no resources, since validating or drawing a mission imports it.
    """

    @property
    @abstractmethod
    def vehicle(self) -> Vehicle:
        """The vehicle's capabilities and default limits."""

    @abstractmethod
    def open(self, seed: int) -> Driver:
        """Connect to the vehicle. `seed` seeds a simulator's random number generator."""
