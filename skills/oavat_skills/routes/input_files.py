"""Size-limited reading and JSON parsing of a mission's files, and what those files report to it."""

import json
import reprlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

MAX_FILE_BYTES = 5_000_000


@dataclass
class PlanFindings:
    """The `plan_findings` of the validation context: what a mission's plans contribute besides routes."""

    fences: list[tuple[str, Any]] = field(default_factory=list)
    """The file name and geofence `Area` of each plan that is flown. They restrict the mission's fence."""
    notes: list[str] = field(default_factory=list)
    """The parts of those plans that have no effect, or another effect than in the autopilot."""


def get_plan_findings(info: ValidationInfo) -> PlanFindings | None:
    """Return the mission's `PlanFindings`, or None if the options are not validated as part of a mission."""
    findings: PlanFindings | None = (info.context or {}).get("plan_findings")
    return findings


def read_size_limited_file(path: Path) -> bytes:
    """Return the bytes of an input file. Raise ValueError if it is unreadable or too large."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read '{path}': {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"'{path}' is larger than the limit of {MAX_FILE_BYTES / 1e6:g} MB")
    return content


def parse_json(name: str, content: bytes) -> Any:
    """Parse JSON that repeats no key. Raise ValueError, with the file's `name` and the cause."""
    try:
        return json.loads(content, object_pairs_hook=_build_json_object)
    except _DuplicateKeyError as error:
        raise ValueError(f"{name} repeats the key {error}. Remove one.") from None
    except UnicodeDecodeError:
        raise ValueError(f"{name} is not UTF-8 text. Save it again as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"{name}, line {error.lineno}: this is not JSON ({error.msg})") from None
    except RecursionError:
        raise ValueError(f"{name} is nested too deeply") from None


class _DuplicateKeyError(Exception):
    """A JSON object has the same key twice."""


def _build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise _DuplicateKeyError(reprlib.repr(Counter(key for key, _ in pairs).most_common(1)[0][0]))
    return mapping
