"""The Tello driver connected to its emulator in lock-step, without sockets, H.264 or a wall clock."""

from collections.abc import Mapping
from ipaddress import IPv4Address
from typing import Any

from oavat_drivers.contract import Check, Command, Image, Observation
from oavat_drivers.sim.options import SimConfig
from oavat_drivers.simulation.driver import SimulationDriver
from oavat_drivers.simulation.emulators.lock_step_supervisor import LockStepSupervisor
from oavat_drivers.simulation.emulators.tello.airframe import AirframeParameters, TelloAirframe
from oavat_drivers.simulation.emulators.tello.faults import TelloFault
from oavat_drivers.simulation.emulators.tello.firmware import TelloFirmware
from oavat_drivers.simulation.emulators.tello.video_faults import FaultInjectingVideoQueue
from oavat_drivers.simulation.simulation import Simulation
from oavat_drivers.supervisor import LinkReport
from oavat_drivers.tello.camera_source import TelloCameraSource
from oavat_drivers.tello.config import TelloConfig
from oavat_drivers.tello.link import TelloLink, TelloTransport
from oavat_drivers.tello.transport import parse_state
from oavat_drivers.video.base import VideoFrame


class LockStepTelloDriver(SimulationDriver):
    """Flies an emulated Tello in lock-step, in the world that `options` describe.

    `airframe_parameters` are sampled from `seed` unless given. The clock starts at connection, so the first
    observation, which includes a frame, comes one video delay after time 0.
    """

    def __init__(
        self,
        options: SimConfig,
        seed: int,
        tello_config: TelloConfig | None = None,
        airframe_parameters: AirframeParameters | None = None,
    ) -> None:
        tello_config = tello_config or TelloConfig(host=IPv4Address("127.0.0.1"))
        airframe_parameters = airframe_parameters or AirframeParameters.from_seed(seed)
        super().__init__(Simulation(airframe_parameters.apply_camera(options), seed))
        self.firmware = TelloFirmware(self.simulation, TelloAirframe(airframe_parameters, options, seed))
        self.camera_source = TelloCameraSource(tello_config)
        self._step_s = 1 / options.frame_rate
        # Images arrive only on a tick. Subtracting half a step rounds the delay to the nearest tick.
        self._video_queue = FaultInjectingVideoQueue[Image](
            airframe_parameters.video_delay_s - self._step_s / 2, self.firmware.faults
        )
        self._frame_index = -1
        self._video_frame: VideoFrame | None = None
        self.supervisor = LockStepSupervisor(TelloLink(tello_config, InProcessTransport(self.firmware)))
        self.supervisor.policy.step(0.0)

    @property
    def report(self) -> LinkReport:
        return self.supervisor.get_report()

    def observe(self) -> Observation:
        now = self._advance_clock()
        while self._video_frame is None or not self.supervisor.is_connected:
            now = self._advance_clock()
        telemetry = self.report.telemetry
        return Observation(now, self.camera_source.get_frame(self._video_frame, telemetry), telemetry)

    def send(self, command: Command) -> Command | None:
        now, phase = self.firmware.time, self.report.telemetry.phase
        return self.supervisor.send(self.camera_source.add_yaw_probe(command, now, phase), now)

    def checks(self) -> tuple[Check, ...]:
        return self.report.checks

    def cut_motors(self) -> bool:
        self.supervisor.policy.cut_motors(self.firmware.time)
        return True

    def _advance_clock(self) -> float:
        self.simulation.schedule.update_faults(self.simulation.time, self.firmware.faults, TelloFault)
        self.firmware.step(self._step_s)
        self._update_metrics()
        now = self.firmware.time
        self._video_queue.put(self.simulation.render_image(), now)
        for image in self._video_queue.pop_due(now):
            self._frame_index += 1
            self._video_frame = VideoFrame(image, now, self._frame_index)
        self.supervisor.step(now)
        return now


class InProcessTransport(TelloTransport):
    """Exchanges datagrams with an emulated firmware by direct calls."""

    def __init__(self, firmware: TelloFirmware) -> None:
        self._firmware = firmware

    def open(self) -> None:
        pass

    def send(self, text: str) -> None:
        self._firmware.receive_datagram(text.encode())

    def receive_replies(self) -> list[bytes]:
        return self._firmware.pop_replies()

    def receive_states(self) -> list[Mapping[str, Any]]:
        return [parse_state(datagram) for datagram in self._firmware.pop_state_packets()]

    def close(self) -> None:
        pass
