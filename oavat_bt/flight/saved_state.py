"""The content of `state.json`: the progress from which a later flight resumes a mission."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError

from oavat_bt.errors import MissionError, Problem, SourceLocation
from oavat_drivers.options import Options
from oavat_skills.external_events import ExternalEvent
from oavat_skills.individuals import Individual
from oavat_skills.motion.resumable import RouteProgress
from oavat_skills.routes.geodesy import Home
from oavat_skills.routes.return_path import LocalPath

STATE_FILE_NAME = "state.json"
STATE_VERSION = 1
MAX_STATE_BYTES = 50_000_000


class RouteDefinition(Options):
    """The part of a route's options that must not change between flights."""

    waypoints: tuple[tuple[float, float, float | None], ...]
    """Local x, y and height in metres. The height is None if the route keeps the current one."""
    laps: PositiveInt | None = None
    """None for an endless patrol."""


class NodeDefinition(Options):
    """One node of the mission's tree. The root has `depth` 0."""

    name: str
    depth: NonNegativeInt
    route: RouteDefinition | None = None


class ResumePoint(Options):
    """The leaf at which the tree continues, and the state of its ancestors. Nodes are pre-order indices."""

    leaf: NonNegativeInt
    iteration_counts: dict[NonNegativeInt, NonNegativeInt] = Field(default_factory=dict)
    """The completed iterations of each `repeat`, and the failed attempts of each `retry`."""
    exhausted_nodes: tuple[NonNegativeInt, ...] = ()
    """The children of a `selector` that have already run."""
    is_airborne: bool
    path: LocalPath = ()
    """The flown path from above the takeoff point to the drone. Empty if the leaf needs no approach."""
    yaw: float = 0.0
    """The drone's yaw in the local frame, in radians."""


class SavedState(Options):
    """The progress of a mission, over all of its flights."""

    version: Literal[1] = 1
    driver: str
    seed: NonNegativeInt
    home: Home | None = None
    """The origin of the local frame: the mission's `home`, or else the vehicle's measurement."""
    is_finished: bool = False
    """True if nothing remains but to return and land."""
    takeoff_height: float | None = None
    """Metres. None until the first takeoff has ended."""
    resume_point: ResumePoint | None = None
    """None before the first leaf has run."""
    route_progress: dict[NonNegativeInt, RouteProgress] = Field(default_factory=dict)
    """The progress of each unfinished route, by node index."""
    current_events: tuple[ExternalEvent, ...] = ()
    """The external events whose values are in use."""
    handled_individuals: dict[NonNegativeInt, tuple[Individual, ...]] = Field(default_factory=dict)
    """The stationary individuals that each node has already reported or acted on, by node index."""
    nodes: tuple[NodeDefinition, ...]
    """The tree, in pre-order."""
    perception: dict[str, Any] = Field(default_factory=dict)
    """What perception has learned of the targets."""


def read_saved_state(path: Path) -> SavedState:
    """Read a state file, or that of the run directory `path`. Raises `MissionError` with the cause."""
    path = path / STATE_FILE_NAME if path.is_dir() else path
    try:
        with path.open("rb") as file:
            return _parse_saved_state(file.read(MAX_STATE_BYTES + 1))
    except FileNotFoundError:
        cause = f"No such file. Expected the directory of an earlier run, which contains {STATE_FILE_NAME}."
    except ValidationError as error:
        first_error = error.errors()[0]
        cause = (
            f"The saved state is damaged at {'.'.join(map(str, first_error['loc']))}: {first_error['msg']}."
        )
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        cause = f"The saved state is not valid JSON ({error})."
    except ValueError as error:
        cause = str(error)
    raise MissionError([Problem(cause, SourceLocation(str(path)))])


def _parse_saved_state(content: bytes) -> SavedState:
    if len(content) > MAX_STATE_BYTES:
        raise ValueError(f"The file is larger than the limit of {MAX_STATE_BYTES / 1e6:g} MB.")
    data = json.loads(content)
    version = data.get("version") if isinstance(data, dict) else None
    if isinstance(version, int) and version != STATE_VERSION:
        raise ValueError(f"The saved state has version {version}. This oavat reads version {STATE_VERSION}.")
    if version is None or "nodes" not in data:
        raise ValueError(f"This is not a saved state. Expected a run's directory, or its {STATE_FILE_NAME}.")
    return SavedState.model_validate(data)
