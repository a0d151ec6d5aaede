"""Export of a record's flown path, tracks, alerts and external events, as CSV or GeoJSON."""

import csv
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, astuple, dataclass, fields
from itertools import groupby
from typing import Any, Literal, TextIO

from oavat_bt.flight.tick import FlightMetadata, Tick
from oavat_bt.recording.alerts import combine_errors, describe_position, format_timestamp
from oavat_drivers.contract import GeoPose
from oavat_drivers.geometry import Point
from oavat_skills.individuals import Individual
from oavat_skills.perception.percept import TrackingState

SAMPLE_INTERVAL_S = 0.5
MAX_TRACK_GAP_S = 3.0
"""A track's line is split where the track was out of view for longer."""
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
GEOJSON_SIGNATURE = b'"generator": "oavat"'

Layer = Literal["path", "track", "alert", "event"]


@dataclass(frozen=True)
class PositionRow:
    """One position of the drone, a track, an alert or an external event. The fields are the CSV columns."""

    layer: Layer
    time_s: float
    timestamp: str
    forward_m: float | None
    left_m: float | None
    lat: float | None
    lon: float | None
    error_m: float | None
    height_m: float | None = None
    track_id: int | None = None
    kind: str | None = None
    target: str | None = None
    text: str | None = None


CSV_HEADER = ",".join(field.name for field in fields(PositionRow))


def find_recorded_home(metadata: FlightMetadata) -> GeoPose | None:
    """Return the origin of the record's local frame. Records of version 0.1.0 have only the mission's."""
    home = metadata.mission.get("home")
    if metadata.home is None and home and (metadata.vehicle.simulated or "heading" in home):
        return GeoPose(home["lat"], home["lon"], home.get("heading", 0.0))
    return metadata.home


def iterate_position_rows(
    metadata: FlightMetadata, ticks: Iterable[Tick], home: GeoPose | None
) -> Iterator[PositionRow]:
    """Yield rows in time order: every alert and event, and the path and tracks every `SAMPLE_INTERVAL_S`."""

    def create_row(
        layer: Layer, tick: Tick, point: Point | None, error_m: float | None, **details: Any
    ) -> PositionRow:
        position = describe_position(
            point, error_m if error_m is None or math.isfinite(error_m) else None, home
        )
        forward_m, left_m = position.pop("position") or (None, None)
        timestamp = format_timestamp(metadata, tick)
        return PositionRow(layer, round(tick.time, 3), timestamp, forward_m, left_m, **position, **details)

    def create_drone_row(layer: Layer, tick: Tick, text: str) -> PositionRow:
        telemetry = tick.observation.telemetry
        height_m = round(telemetry.pose.z, 2) if math.isfinite(telemetry.pose.z) else None
        return create_row(
            layer, tick, telemetry.pose.point, telemetry.position_error, height_m=height_m, text=text
        )

    def create_track_row(layer: Layer, tick: Tick, track: Individual, text: str | None = None) -> PositionRow:
        error_m = combine_errors(track.position_error_m, tick.observation.telemetry.position_error)
        details = {
            "track_id": track.track_id,
            "kind": track.kind,
            "target": track.target or None,
            "text": text,
        }
        return create_row(layer, tick, track.position, error_m, **details)

    next_sample_times: defaultdict[object, float] = defaultdict(lambda: -math.inf)
    unsampled_tick = None
    for tick in ticks:
        unsampled_tick = tick
        for key, track in {"drone": None, **_collect_tracks(tick)}.items():
            if tick.time >= next_sample_times[key]:
                next_sample_times[key] = tick.time + SAMPLE_INTERVAL_S - 1e-6
                if track:
                    yield create_track_row("track", tick, track)
                else:
                    unsampled_tick = None
                    yield create_drone_row("path", tick, tick.activity)
        for event in tick.events:
            if event.kind == "notify" and event.track:
                yield create_track_row("alert", tick, event.track, event.message)
            elif event.kind == "notify":
                yield create_drone_row("alert", tick, event.message)
        for external_event in tick.external_events:
            point = next(
                (value for value in external_event.values.values() if isinstance(value, tuple)), None
            )
            yield create_row("event", tick, point, None, text=external_event.type)
    if unsampled_tick:
        yield create_drone_row("path", unsampled_tick, unsampled_tick.activity)


def write_csv(file: TextIO, rows: Iterable[PositionRow]) -> None:
    """Write one line for each row. Text that a spreadsheet would run as a formula gets a leading `'`."""
    writer = csv.writer(file)
    writer.writerow(CSV_HEADER.split(","))
    for row in rows:
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and cell.lstrip(" \n").startswith(FORMULA_PREFIXES) else cell
            for cell in astuple(row)
        )


def write_geojson(file: TextIO, mission_name: str, rows: Iterable[PositionRow]) -> None:
    """Write a FeatureCollection: a line for the path and each track, and a point for each alert and event."""
    features = []
    segments_by_key: defaultdict[object, list[list[PositionRow]]] = defaultdict(list)
    for row in rows:
        if row.layer in ("alert", "event"):
            features.append(_build_feature([row], asdict(row)))
        elif row.lat is not None:
            segments = segments_by_key[row.layer, row.target if row.track_id is None else row.track_id]
            if not segments or (
                row.layer == "track" and row.time_s - segments[-1][-1].time_s > MAX_TRACK_GAP_S
            ):
                segments.append([])
            segments[-1].append(row)
    lines = [
        _build_feature(segment, _describe_segment(segment))
        for segments in segments_by_key.values()
        for segment in segments
    ]
    collection = {"type": "FeatureCollection", "generator": "oavat", "name": mission_name}
    json.dump(collection | {"features": lines + features}, file, ensure_ascii=False, allow_nan=False)
    file.write("\n")


def _collect_tracks(tick: Tick) -> dict[Any, Individual]:
    """Return the located tracks that are in view, by id or, in records without ids, by target name."""
    tracks: dict[Any, Individual] = {
        each.track_id: Individual(
            " ".join(each.targets), each.track_id, each.kind, each.position, each.position_error_m
        )
        for each in tick.percept.candidates
        if each.track_id is not None and each.position
    }
    for name, state in tick.percept.targets.items():
        if state.state is TrackingState.TRACK and state.position:
            key = ("target", name) if state.track_id is None else state.track_id
            tracks[key] = Individual(name, state.track_id, state.kind, state.position, state.position_error_m)
    return tracks


def _describe_segment(rows: list[PositionRow]) -> dict[str, Any]:
    return {
        "layer": rows[0].layer,
        "time_s": rows[0].time_s,
        "timestamp": rows[0].timestamp,
        "duration_s": round(rows[-1].time_s - rows[0].time_s, 3),
        "track_id": rows[0].track_id,
        "kind": rows[-1].kind,
        "target": next((row.target for row in reversed(rows) if row.target), None),
    }


def _build_feature(rows: list[PositionRow], properties: dict[str, Any]) -> dict[str, Any]:
    """Return a line, a point if all `rows` have one position, or no geometry if they have none."""
    positions = [
        position for position, _ in groupby((row.lon, row.lat) for row in rows if row.lat is not None)
    ]
    geometry = None
    if positions:
        is_line = len(positions) > 1
        geometry = {
            "type": "LineString" if is_line else "Point",
            "coordinates": positions if is_line else positions[0],
        }
    known_properties = {key: value for key, value in properties.items() if value is not None}
    return {"type": "Feature", "properties": known_properties, "geometry": geometry}
