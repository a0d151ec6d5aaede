"""The JSON payload of an alert. Within one version, keys are only ever added."""

import base64
import math
import uuid
from datetime import UTC, datetime
from typing import Any

from oavat_bt.flight.tick import FlightMetadata, Tick
from oavat_bt.ui.encoding import encode_jpeg
from oavat_drivers.contract import GeoPose
from oavat_drivers.geometry import Point
from oavat_skills.individuals import Individual
from oavat_skills.routes.geodesy import local_to_geodetic

PAYLOAD_VERSION = 1


def build_alert_payload(metadata: FlightMetadata, tick: Tick, event_index: int) -> dict[str, Any]:
    """Describe `tick.events[event_index]`, without its snapshot."""
    event, telemetry, home = tick.events[event_index], tick.observation.telemetry, metadata.home
    pose = telemetry.pose
    alert_key = f"{metadata.name}/{metadata.started.isoformat()}/{tick.index}/{event_index}"
    payload = {
        "version": PAYLOAD_VERSION,
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, alert_key)),
        "mission": metadata.name,
        "time": tick.time,
        "timestamp": format_timestamp(metadata, tick),
        "text": event.message,
        "position": [pose.x, pose.y, pose.z],
        "drone": {
            **describe_position(pose.point, telemetry.position_error, home),
            "height": round(pose.z, 2),
            "heading": home and round((home.heading_deg - math.degrees(pose.yaw)) % 360, 1),
            "battery": telemetry.battery,
        },
        "track": event.track and _describe_track(event.track, telemetry.position_error, home),
        **event.details,
    }
    return {key: _replace_non_finite(value) for key, value in payload.items()}


def encode_snapshot(tick: Tick) -> dict[str, Any] | None:
    """Return the tick's camera image as a base64 JPEG with its size, or None if there is no image."""
    if (frame := tick.observation.frame) is None or not frame.image.size:
        return None
    height, width = frame.image.shape[:2]
    data = base64.b64encode(encode_jpeg(frame.image)).decode()
    return {"media_type": "image/jpeg", "width": width, "height": height, "data": data}


def format_timestamp(metadata: FlightMetadata, tick: Tick) -> str:
    """Return the UTC time of `tick` in ISO 8601. A lock-step flight's clock counts from its start."""
    time = datetime.fromtimestamp(tick.wall_time or metadata.started.timestamp() + tick.time, UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def describe_position(point: Point | None, error_m: float | None, home: GeoPose | None) -> dict[str, Any]:
    """Return the local and geodetic coordinates of `point`. A value that is not known is None."""
    if point is None or not math.isfinite(point[0] + point[1]):
        return dict.fromkeys(("position", "lat", "lon", "error_m"))
    latitude, longitude = local_to_geodetic(point, home) if home else (None, None)
    return {
        "position": [round(float(coordinate), 2) for coordinate in point],
        "lat": latitude,
        "lon": longitude,
        "error_m": None if error_m is None else round(float(error_m), 2),
    }


def combine_errors(track_error_m: float | None, drone_error_m: float) -> float | None:
    """Return the error of a track's position on the ground, which is measured from the drone's."""
    return None if track_error_m is None else math.hypot(track_error_m, drone_error_m)


def _describe_track(track: Individual, drone_error_m: float, home: GeoPose | None) -> dict[str, Any]:
    box = track.box
    return {
        "id": track.track_id,
        "kind": track.kind,
        "target": track.target,
        **describe_position(track.position, combine_errors(track.position_error_m, drone_error_m), home),
        "box": None if box is None else [round(float(value), 1) for value in box],
    }


def _replace_non_finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON cannot represent, by None."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
