"""The emulated autopilot's MAVLink endpoint: it decodes requests, and schedules replies and telemetry."""

import math
import struct
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mav

from oavat_drivers.contract import Image
from oavat_drivers.geometry import Pose
from oavat_drivers.simulation.emulators.mavlink.autopilot import EmulatedAutopilot
from oavat_drivers.simulation.emulators.mavlink.faults import AutopilotFault
from oavat_drivers.simulation.emulators.mavlink.sockets import ByteStream
from oavat_drivers.simulation.emulators.mavlink.telemetry import encode_telemetry, has_servo_mount

STATUS_TEXT_LENGTH = 50
GROUND_STATION_TIMEOUT_S = 2.5
"""PX4 sends `STATUSTEXT` only for this long after a ground station's heartbeat."""
GROUND_STATION_ADDRESS = 255, 190
OTHER_COMPONENTS = (
    (1, 100, mav.MAV_TYPE_CAMERA, mav.MAV_AUTOPILOT_INVALID),
    (1, 154, mav.MAV_TYPE_GIMBAL, mav.MAV_AUTOPILOT_INVALID),
    (2, 1, mav.MAV_TYPE_ANTENNA_TRACKER, mav.MAV_AUTOPILOT_ARDUPILOTMEGA),
    (*GROUND_STATION_ADDRESS, mav.MAV_TYPE_GCS, mav.MAV_AUTOPILOT_INVALID),
)
"""(system, component, `MAV_TYPE`, `MAV_AUTOPILOT`) of the other senders of heartbeats on the link."""


class AutopilotEndpoint:
    """Connects an emulated autopilot to a byte stream, and streams only the requested messages.

    `seed` determines the initial heading and the estimator's origin, unless the scene's site has a `home`.
    Received commands and the autopilot's outgoing messages are each dropped with `loss_probability`.
    """

    def __init__(
        self, autopilot: EmulatedAutopilot, stream: ByteStream, seed: int, loss_probability: float = 0.0
    ) -> None:
        self.autopilot, self.stream, self._loss_probability = autopilot, stream, loss_probability
        self.received_messages: deque[Any] = deque(maxlen=10_000)
        self._rng = np.random.default_rng([seed, *b"mavlink"])
        self._world_origin = Pose(*self._rng.uniform((-20, -20, -3, -math.pi), (20, 20, 3, math.pi)).tolist())
        if autopilot.scene.site and (home := autopilot.scene.site.home):
            self._world_origin = Pose(0.0, 0.0, self._world_origin.z, -math.radians(home.heading))
        self._protocol = mav.MAVLink(stream, 1, 1)
        self._protocol.robust_parsing = True
        self._other_components = [
            (mav.MAVLink(stream, system, component), mav_type, autopilot_id)
            for system, component, mav_type, autopilot_id in OTHER_COMPONENTS
        ]
        self._stream_intervals_s: dict[int, float] = {}
        self._due_times: dict[object, float] = {}
        self._reported_mode, self._ground_station_seen_at = autopilot.mode, -math.inf
        stream.write(b"\n\nInit ArduCopter\n\nFree RAM: 524288\n")

    def step(self, dt: float) -> None:
        """Process received messages, simulate `dt` seconds, and send the messages that are due."""
        autopilot, is_link_lost = self.autopilot, AutopilotFault.LOST_LINK in self.autopilot.faults
        for message in self._protocol.parse_buffer(self.stream.read()) or ():
            if not is_link_lost and self._rng.random() >= self._loss_probability:
                self.received_messages.append(message)
                self._handle_message(message)
        autopilot.step(dt)
        if AutopilotFault.STOPPED_STREAMS in autopilot.faults:
            autopilot.faults.discard(AutopilotFault.STOPPED_STREAMS)
            self._stream_intervals_s.clear()
        if not is_link_lost:
            self._send_due_messages()

    def render_image(self) -> Image:
        """Render the camera's view. Without a servo mount, the camera pitches with the airframe."""
        autopilot, camera = self.autopilot, self.autopilot.scene.camera
        body_pitch = 0.0 if has_servo_mount(autopilot) else autopilot.airframe.pitch
        autopilot.simulation.camera = replace(camera, pitch=camera.pitch - body_pitch)
        return autopilot.simulation.render_image()

    def _send_message(self, message: Any) -> None:
        if self._rng.random() >= self._loss_probability:
            self._protocol.send(message)

    def _is_due(self, key: object, interval_s: float) -> bool:
        """Return whether the periodic event `key` is due. If it is, schedule its next occurrence."""
        now, due_time = self.autopilot.time, self._due_times.get(key, 0.0)
        if now >= due_time - 1e-6:
            self._due_times[key] = max(due_time + interval_s, now)
        return now >= due_time - 1e-6

    def _handle_message(self, message: Any) -> None:
        autopilot, protocol = self.autopilot, self._protocol
        match message.get_type():
            case "HEARTBEAT" if message.type == mav.MAV_TYPE_GCS:
                self._ground_station_seen_at = autopilot.time
            case "COMMAND_LONG":
                self._handle_command(message)
            case "SET_POSITION_TARGET_LOCAL_NED":
                autopilot.handle_setpoint(message)
            case "MISSION_REQUEST_LIST" if message.mission_type == mav.MAV_MISSION_TYPE_RALLY:
                sender, count = _get_sender(message), len(autopilot.rally_points)
                self._send_message(protocol.mission_count_encode(*sender, count, message.mission_type))
            case "PARAM_REQUEST_READ" if (
                message.param_id in autopilot.parameters
                and AutopilotFault.NO_PARAMETERS not in autopilot.faults
            ):
                value = autopilot.parameters[message.param_id]
                param_type = mav.MAV_PARAM_TYPE_INT32 if isinstance(value, int) else mav.MAV_PARAM_TYPE_REAL32
                if autopilot.is_px4 and isinstance(value, int):
                    (value,) = struct.unpack("<f", struct.pack("<i", value))
                self._send_message(
                    protocol.param_value_encode(message.param_id.encode(), value, param_type, 1000, 0xFFFF)
                )

    def _handle_command(self, message: Any) -> None:
        autopilot, result = self.autopilot, mav.MAV_RESULT_ACCEPTED
        arguments = [getattr(message, f"param{index}") for index in range(1, 8)]
        is_about_heartbeat = arguments[0] == mav.MAVLINK_MSG_ID_HEARTBEAT
        match message.command:
            case mav.MAV_CMD_SET_MESSAGE_INTERVAL if autopilot.is_px4 and is_about_heartbeat:
                result = mav.MAV_RESULT_FAILED
            case mav.MAV_CMD_SET_MESSAGE_INTERVAL:
                self._stream_intervals_s[int(arguments[0])] = arguments[1] / 1e6
            case mav.MAV_CMD_REQUEST_MESSAGE if is_about_heartbeat:
                self._send_heartbeat()
            case _:
                result = autopilot.handle_command(message.command, arguments)
        self._send_message(
            self._protocol.command_ack_encode(message.command, result, 0, 0, *_get_sender(message))
        )
        if AutopilotFault.GROUND_STATION_ACKS in autopilot.faults:
            self._protocol.command_ack_send(
                message.command, mav.MAV_RESULT_DENIED, 0, 0, *GROUND_STATION_ADDRESS
            )

    def _send_due_messages(self) -> None:
        autopilot = self.autopilot
        if self._is_due("other_components", 1.0):
            for protocol, mav_type, autopilot_id in self._other_components:
                protocol.heartbeat_send(mav_type, autopilot_id, 0, 0, mav.MAV_STATE_ACTIVE)
        interval_s = self._stream_intervals_s.get(mav.MAVLINK_MSG_ID_HEARTBEAT, 1.0)
        # Only ArduPilot sends an extra heartbeat on a mode change.
        if self._is_due("heartbeat", interval_s) or not (
            autopilot.is_px4 or autopilot.mode is self._reported_mode
        ):
            self._send_heartbeat()
        while autopilot.pending_status_texts:
            self._send_status_text(autopilot.pending_status_texts.popleft().encode())
        for message_id, interval_s in self._stream_intervals_s.items():
            if self._is_due(message_id, interval_s) and (
                message := encode_telemetry(autopilot, self._world_origin, message_id)
            ):
                self._send_message(message)

    def _send_heartbeat(self) -> None:
        autopilot, firmware = self.autopilot, self.autopilot.firmware
        if AutopilotFault.PAUSED_HEARTBEATS not in autopilot.faults:
            self._reported_mode = autopilot.mode
            self._send_message(
                self._protocol.heartbeat_encode(
                    int(autopilot.parameters.get("MAV_TYPE", mav.MAV_TYPE_QUADROTOR)),
                    firmware.autopilot_id,
                    1 | mav.MAV_MODE_FLAG_SAFETY_ARMED * autopilot.is_armed,
                    firmware.custom_modes[autopilot.mode],
                    mav.MAV_STATE_ACTIVE,
                )
            )

    def _send_status_text(self, text: bytes) -> None:
        autopilot = self.autopilot
        if autopilot.is_px4 and autopilot.time - self._ground_station_seen_at > GROUND_STATION_TIMEOUT_S:
            return
        for chunk_index, start in enumerate(range(0, len(text), STATUS_TEXT_LENGTH)):
            chunk = text[start : start + STATUS_TEXT_LENGTH]
            self._send_message(
                self._protocol.statustext_encode(2, chunk, len(text) > STATUS_TEXT_LENGTH, chunk_index)
            )


def _get_sender(message: Any) -> tuple[int, int]:
    return message.get_srcSystem(), message.get_srcComponent()
