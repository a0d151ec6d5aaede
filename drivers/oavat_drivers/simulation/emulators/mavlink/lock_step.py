"""The MAVLink driver connected to its emulator in lock-step, without sockets, H.264 or a wall clock."""

import math
from collections import deque
from dataclasses import replace

from oavat_drivers.contract import Check, Command, FlightArea, Frame, GeoPose, Image, Observation
from oavat_drivers.mavlink.camera_source import CameraGeometryEstimator
from oavat_drivers.mavlink.config import MavlinkConfig, Scene
from oavat_drivers.mavlink.link import MavlinkLink
from oavat_drivers.mavlink.transport import Transport
from oavat_drivers.simulation.driver import SimulationDriver
from oavat_drivers.simulation.emulators.lock_step_supervisor import LockStepSupervisor
from oavat_drivers.simulation.emulators.mavlink.autopilot import EmulatedAutopilot
from oavat_drivers.simulation.emulators.mavlink.endpoint import AutopilotEndpoint
from oavat_drivers.simulation.emulators.mavlink.faults import AutopilotFault
from oavat_drivers.supervisor import LinkReport


class MemoryTransport(Transport):
    """One end of an in-memory byte pipe. The other end has the two buffers swapped."""

    def __init__(self, incoming: bytearray, outgoing: bytearray) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def read(self) -> bytes:
        data, self._incoming[:] = bytes(self._incoming), b""
        return data

    def write(self, data: bytes) -> None:
        self._outgoing += data


class LockStepMavlinkDriver(SimulationDriver):
    """Flies `autopilot` in lock-step, exchanging the same MAVLink bytes as a real link."""

    def __init__(
        self,
        autopilot: EmulatedAutopilot,
        options: MavlinkConfig,
        seed: int = 0,
        loss_probability: float = 0.0,
    ) -> None:
        super().__init__(autopilot.simulation)
        uplink, downlink = bytearray(), bytearray()
        self.autopilot = autopilot
        self.endpoint = AutopilotEndpoint(
            autopilot, MemoryTransport(uplink, downlink), seed, loss_probability
        )
        self.transport = MemoryTransport(downlink, uplink)
        self._link = MavlinkLink(options, self.transport)
        self.supervisor = LockStepSupervisor(self._link)
        self._camera_geometry = CameraGeometryEstimator(options)
        self._step_s = 1 / autopilot.scene.frame_rate
        self._delayed_images: deque[tuple[float, Image]] = deque(
            maxlen=1 + round(options.video_delay / self._step_s)
        )
        self._frame: Frame | None = None

    @property
    def report(self) -> LinkReport:
        return self.supervisor.get_report()

    def observe(self) -> Observation:
        self._advance_clock()
        while not self.supervisor.is_connected:
            self._advance_clock()
        self._camera_geometry.add_report(self.report)
        self._delayed_images.append((self.autopilot.time, self.endpoint.render_image()))
        (capture_time, image), last_frame = self._delayed_images[0], self._frame
        is_new = not last_frame or capture_time > last_frame.time
        if (
            is_new
            and AutopilotFault.FROZEN_VIDEO not in self.autopilot.faults
            and (camera := self._camera_geometry.estimate_camera(image, capture_time))
        ):
            self._frame = Frame(image, capture_time, last_frame.index + 1 if last_frame else 0, camera)
        return Observation(self.autopilot.time, self._frame, self.report.telemetry)

    def send(self, command: Command) -> Command | None:
        return self.supervisor.send(command, self.autopilot.time)

    def checks(self) -> tuple[Check, ...]:
        return self.report.checks

    def set_flight_area(self, area: FlightArea) -> None:
        self._link.set_flight_area(area)

    def get_home(self) -> GeoPose | None:
        return self.report.home

    def _advance_clock(self) -> None:
        self.simulation.schedule.update_faults(self.simulation.time, self.autopilot.faults, AutopilotFault)
        self.endpoint.step(self._step_s)
        self._update_metrics()
        self.supervisor.step(self.autopilot.time)


class CopterSimDriver(LockStepMavlinkDriver):
    """The `sim` driver's copter: ArduPilot's emulator, which stands wherever the mission's `home` is."""

    def __init__(self, scene: Scene, seed: int) -> None:
        config = MavlinkConfig(field_of_view=scene.field_of_view, pitch=math.degrees(scene.camera.pitch))
        super().__init__(EmulatedAutopilot("ardupilot", scene, seed, boot_s=0.0), config, seed)

    def set_flight_area(self, area: FlightArea) -> None:
        super().set_flight_area(replace(area, heading_deg=None))

    def get_home(self) -> None:
        return None
