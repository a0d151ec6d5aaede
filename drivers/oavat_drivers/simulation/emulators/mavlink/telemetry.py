"""The telemetry messages of the emulated autopilot."""

import math
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mav

from oavat_drivers.contract import Phase
from oavat_drivers.geometry import Point, Pose, rotate_vector, wrap_angle
from oavat_drivers.simulation.emulators.mavlink.autopilot import SITE_ALTITUDE_M, EmulatedAutopilot
from oavat_drivers.simulation.emulators.mavlink.faults import AutopilotFault

SITE_LATITUDE_DEG = 47.3977
SITE_LONGITUDE_DEG = 8.5456
METRES_PER_DEGREE = 111_200
SECTOR_COUNT = 72
MAX_RANGE_CM = 600
ARDUPILOT_ESTIMATOR_FLAGS = 0x33F
PX4_ESTIMATOR_FLAGS = 0x37F
NO_POSITION_ESTIMATOR_FLAGS = 0x0A7
ABSOLUTE_POSITION_FLAGS = 0x210
CONSTANT_POSITION_FLAG = 0x080
"""PX4 sets it whenever the aircraft is at rest."""
LANDED_STATES = {Phase.GROUND: 1, Phase.GUIDED: 2, Phase.TAKING_OFF: 3, Phase.LANDING: 4}


def has_servo_mount(autopilot: EmulatedAutopilot) -> bool:
    """Return whether the autopilot drives servos that hold the camera's pitch against the horizon."""
    return autopilot.parameters.get("MNT_DO_STAB" if autopilot.is_px4 else "MNT1_TYPE") == 1


def encode_telemetry(autopilot: EmulatedAutopilot, world_origin: Pose, message_id: int) -> Any:
    """Return the message `message_id`, or None if the autopilot does not send it.

    `world_origin` is the pose of the simulator's origin in the estimator's north-west-up frame.
    """
    airframe, is_px4 = autopilot.airframe, autopilot.is_px4
    pose, velocity = airframe.pose, airframe.velocity
    time_ms, yaw = round(autopilot.time * 1000), wrap_angle(world_origin.yaw + pose.yaw)
    north, west = world_origin.to_local(pose.point)
    altitude = round(1000 * (SITE_ALTITUDE_M + pose.z))
    is_battery_known = AutopilotFault.UNKNOWN_BATTERY not in autopilot.faults
    battery_percent = round(100 * airframe.battery) if is_battery_known else -1
    match message_id:
        case mav.MAVLINK_MSG_ID_ATTITUDE:
            return mav.MAVLink_attitude_message(time_ms, 0, airframe.pitch, -yaw, 0, 0, -velocity.yaw_rate)
        case mav.MAVLINK_MSG_ID_LOCAL_POSITION_NED if autopilot.has_position:
            north_speed, west_speed = rotate_vector((velocity.forward, velocity.left), yaw)
            return mav.MAVLink_local_position_ned_message(
                time_ms, north, -west, -pose.z - world_origin.z, north_speed, -west_speed, -velocity.up
            )
        case mav.MAVLINK_MSG_ID_GLOBAL_POSITION_INT if autopilot.has_global_position or not is_px4:
            coordinates = (
                (*_encode_coordinates(autopilot, (north, west)), altitude)
                if autopilot.has_global_position
                else (0, 0, 0)
            )
            return mav.MAVLink_global_position_int_message(
                time_ms, *coordinates, round(1000 * pose.z), 0, 0, 0, 0xFFFF
            )
        case mav.MAVLINK_MSG_ID_HOME_POSITION if autopilot.has_global_position:
            home = _encode_coordinates(autopilot, world_origin.to_local(autopilot.home))
            return mav.MAVLink_home_position_message(
                *home, round(1000 * SITE_ALTITUDE_M), 0, 0, 0, [1, 0, 0, 0], 0, 0, 0
            )
        case mav.MAVLINK_MSG_ID_EXTENDED_SYS_STATE:  # PX4 reports TAKEOFF while its motors spool up.
            phase = Phase.TAKING_OFF if is_px4 and autopilot.pending_takeoff else airframe.phase
            return mav.MAVLink_extended_sys_state_message(0, LANDED_STATES[phase])
        case mav.MAVLINK_MSG_ID_SYS_STATUS:
            return mav.MAVLink_sys_status_message(
                *_compute_sensor_masks(autopilot), 0, 16000, -1, -1 if is_px4 else battery_percent, *[0] * 6
            )
        case mav.MAVLINK_MSG_ID_BATTERY_STATUS:
            return mav.MAVLink_battery_status_message(0, 0, 0, 0, [0xFFFF] * 10, -1, -1, -1, battery_percent)
        case mav.MAVLINK_MSG_ID_EKF_STATUS_REPORT if not is_px4:
            return mav.MAVLink_ekf_status_report_message(_compute_estimator_flags(autopilot), *[0] * 5)
        case mav.MAVLINK_MSG_ID_ESTIMATOR_STATUS if is_px4:
            flags = _compute_estimator_flags(autopilot)
            return mav.MAVLink_estimator_status_message(1000 * time_ms, flags, *[0] * 8)
        case mav.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS if has_servo_mount(autopilot):
            # Both firmwares report the servo's angle against the airframe, although they set PITCH_LOCK.
            half_pitch = (-autopilot.scene.camera.pitch - airframe.pitch) / 2
            flags = mav.GIMBAL_DEVICE_FLAGS_ROLL_LOCK | mav.GIMBAL_DEVICE_FLAGS_PITCH_LOCK
            quaternion = [math.cos(half_pitch), 0, math.sin(half_pitch), 0]
            return mav.MAVLink_gimbal_device_attitude_status_message(
                0, 0, time_ms, flags, quaternion, 0, 0, 0, 0, gimbal_device_id=1
            )
        case mav.MAVLINK_MSG_ID_DISTANCE_SENSOR:
            return mav.MAVLink_distance_sensor_message(
                time_ms, 10, 4000, round(100 * pose.z) + 10, 0, 0, mav.MAV_SENSOR_ROTATION_PITCH_270, 0
            )
        case mav.MAVLINK_MSG_ID_OBSTACLE_DISTANCE if autopilot.scene.range_sensors:
            distances_cm = [MAX_RANGE_CM + 1] * SECTOR_COUNT
            for forward, left in map(pose.to_body, autopilot.simulation.scan_obstacles()):
                sector = round(-math.atan2(left, forward) / math.tau * SECTOR_COUNT) % SECTOR_COUNT
                distances_cm[sector] = min(distances_cm[sector], round(100 * math.hypot(forward, left)))
            body_frame = mav.MAV_FRAME_BODY_FRD
            return mav.MAVLink_obstacle_distance_message(
                1000 * time_ms, 0, distances_cm, 360 // SECTOR_COUNT, 20, MAX_RANGE_CM, 0, 0, body_frame
            )
    return None


def _encode_coordinates(autopilot: EmulatedAutopilot, north_west: Point) -> tuple[int, int]:
    """Convert metres from the estimator's origin to latitude and longitude in units of 1e-7 degrees."""
    home = autopilot.scene.site.home if autopilot.scene.site else None
    origin_lat, origin_lon = (home.lat, home.lon) if home else (SITE_LATITUDE_DEG, SITE_LONGITUDE_DEG)
    north_deg, west_deg = (distance_m / METRES_PER_DEGREE for distance_m in north_west)
    longitude = origin_lon - west_deg / math.cos(math.radians(origin_lat))
    return round(1e7 * (origin_lat + north_deg)), round(1e7 * longitude)


def _compute_estimator_flags(autopilot: EmulatedAutopilot) -> int:
    if not autopilot.has_position:
        return NO_POSITION_ESTIMATOR_FLAGS
    flags = ARDUPILOT_ESTIMATOR_FLAGS
    if autopilot.is_px4:
        flags = PX4_ESTIMATOR_FLAGS | CONSTANT_POSITION_FLAG * (not autopilot.is_flying)
    return flags if autopilot.has_global_position else flags & ~ABSOLUTE_POSITION_FLAGS


def _compute_sensor_masks(autopilot: EmulatedAutopilot) -> tuple[int, int, int]:
    """Return the `present`, `enabled` and `health` masks of `SYS_STATUS`.

    PX4 puts the pre-arm bit in `health` only, and calls a radio that is absent healthy.
    """
    prearm, radio = mav.MAV_SYS_STATUS_PREARM_CHECK, mav.MAV_SYS_STATUS_SENSOR_RC_RECEIVER
    compass = mav.MAV_SYS_STATUS_SENSOR_3D_MAG
    present = compass | radio * autopilot.has_radio | prearm * (not autopilot.is_px4)
    health = (
        compass * (AutopilotFault.FAILED_COMPASS not in autopilot.faults)
        | radio * (autopilot.has_radio or autopilot.is_px4)
        | prearm * (not autopilot.list_prearm_failures())
    )
    return present, present, health
