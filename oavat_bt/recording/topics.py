"""The format of a flight record: MCAP topics with JSON messages.

Topic names, schema names and the field names of the message classes are part of the file format.
"""

import dataclasses
from dataclasses import dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import Any, NewType, Self, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter

from oavat_bt.flight.operator_commands import OperatorCommand
from oavat_bt.flight.summary import Summary
from oavat_bt.flight.tick import ControlMode, FlightMetadata, TreeState
from oavat_bt.safety.faults import Fault
from oavat_drivers.contract import Abort, Command, Land, Takeoff, Telemetry, Velocity
from oavat_drivers.geometry import Camera, Point
from oavat_skills.context import Event
from oavat_skills.external_events import ExternalEvent
from oavat_skills.perception.percept import Percept

RECORD_VERSION = 1
MCAP_METADATA_NAME = "oavat"
COMMAND_TYPES: dict[str, type[Command]] = {
    "velocity": Velocity,
    "takeoff": Takeoff,
    "land": Land,
    "abort": Abort,
}
"""Command classes by the value of `CommandMessage.kind`."""

Base64 = NewType("Base64", str)


@dataclass(frozen=True)
class Timestamp:
    """Foxglove's time type: seconds and nanoseconds since the Unix epoch."""

    sec: int
    nsec: int


@dataclass(frozen=True)
class CompressedMedia:
    """Foxglove's `CompressedVideo` and `CompressedImage`, which have the same fields."""

    timestamp: Timestamp
    frame_id: str
    data: Base64
    format: str


@dataclass(frozen=True)
class FrameInfo:
    """A frame's capture time in seconds, index and camera, without its image."""

    time: float
    index: int
    camera: Camera


@dataclass(frozen=True)
class CommandMessage:
    """Any driver command as one flat message. Fields that its `kind` does not have are None."""

    kind: str
    forward: float | None = None
    left: float | None = None
    up: float | None = None
    yaw_rate: float | None = None
    height: float | None = None

    @classmethod
    def from_command(cls, command: Command | None) -> Self | None:
        return cls(type(command).__name__.lower(), **vars(command)) if command else None

    @property
    def command(self) -> Command:
        command_type = COMMAND_TYPES[self.kind]
        return command_type(*(getattr(self, field.name) for field in dataclasses.fields(command_type)))


@dataclass(frozen=True)
class DecisionMessage:
    """The controller's outputs for one tick. It is each tick's last message, and marks it as complete."""

    index: int
    time: float
    mode: ControlMode
    work_s: float
    """Wall-clock time from receiving the observation to sending the command."""
    faults: tuple[Fault, ...]
    route: tuple[Point, ...]
    frame: FrameInfo | None = None
    intent: CommandMessage | None = None
    """The command that was requested, before the safety filter."""
    command: CommandMessage | None = None
    """The command after the safety filter."""
    sent: CommandMessage | None = None
    """The command that the driver actually sent."""
    wall_time: float | None = None
    """Seconds since the Unix epoch. None in lock-step."""


class Topic:
    """The schema and JSON codec of one topic. `schema_name` is stored in every record, so it is fixed."""

    def __init__(self, message_type: Any, schema_name: str) -> None:
        self.schema_name = schema_name
        self.schema = _build_json_schema(message_type)
        config = ConfigDict(ser_json_inf_nan="strings")
        # Pydantic rejects `config` for a bare dataclass, but accepts it for a union that contains one.
        self._adapter: TypeAdapter[Any] = TypeAdapter(message_type | None, config=config)

    def encode(self, message: object) -> bytes:
        return self._adapter.dump_json(
            message, exclude_none=True, warnings=False, fallback=_convert_to_builtin
        )

    def decode(self, data: bytes) -> Any:
        return self._adapter.validate_json(data)


def _convert_to_builtin(value: Any) -> Any:
    """Serialise a type that pydantic does not know: NumPy values as numbers or lists, others as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _build_json_schema(annotation: Any) -> dict[str, Any] | None:
    """Build a JSON Schema without references, unions, maps or nested arrays.

    An optional field is described by its non-None type. Fields of other unsupported types are omitted.
    """
    if isinstance(annotation, UnionType):
        return _build_json_schema(next(member for member in get_args(annotation) if member is not NoneType))
    if dataclasses.is_dataclass(annotation):
        fields = {name: _build_json_schema(hint) for name, hint in get_type_hints(annotation).items()}
        return {"type": "object", "properties": {name: field for name, field in fields.items() if field}}
    if get_origin(annotation) is tuple:
        item_schema = _build_json_schema(get_args(annotation)[0])
        return (
            {"type": "array", "items": item_schema}
            if item_schema and item_schema["type"] != "array"
            else None
        )
    if annotation is Base64:
        return {"type": "string", "contentEncoding": "base64"}
    json_types = {bool: "boolean", int: "integer", float: "number", str: "string"}
    name = (
        "string"
        if isinstance(annotation, type) and issubclass(annotation, Enum)
        else json_types.get(annotation)
    )
    return {"type": name} if name else None


TOPICS = {
    "/briefing": Topic(FlightMetadata, "oavat.Briefing"),
    "/camera": Topic(CompressedMedia, "foxglove.CompressedVideo"),
    "/portrait": Topic(CompressedMedia, "foxglove.CompressedImage"),
    "/telemetry": Topic(Telemetry, "oavat.Telemetry"),
    "/order": Topic(OperatorCommand, "oavat.Order"),
    "/external_event": Topic(ExternalEvent, "oavat.ExternalEvent"),
    "/percept": Topic(Percept, "oavat.Percept"),
    "/tree": Topic(TreeState, "oavat.TreeState"),
    "/event": Topic(Event, "oavat.Event"),
    "/decision": Topic(DecisionMessage, "oavat.Decision"),
    "/summary": Topic(Summary, "oavat.Summary"),
}
