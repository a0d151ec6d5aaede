"""`oavat bench footage`, `identity` and `crowd`: perception benchmarks on labelled real images."""

import json
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from oavat_bt.cli.bench.results import JsonOption, ResumeOption, build_results_table, run_with_progress
from oavat_bt.cli.models import ModelOverridesOption, parse_model_options
from oavat_bt.cli.parameters import PresentOption
from oavat_bt.cli.terminal import create_progress, stderr, stdout
from oavat_bt.errors import DatasetError

DatasetDirectoryArgument = Annotated[
    Path, Argument(metavar="DIR", exists=True, file_okay=False, help="The dataset directory.")
]
OnlyOption = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Run only these: names or patterns such as 'uav*'. Repeatable."),
]


def run_footage_benchmark(
    dataset_directory: DatasetDirectoryArgument,
    start: Annotated[
        Literal["box", "photo"],
        Option(help="Start from the first ground-truth box, or from a crop of the last third."),
    ] = "box",
    tracker: Annotated[
        Literal["oavat", "nano", "vit"], Option(help="The oavat pipeline, or an OpenCV baseline.")
    ] = "oavat",
    weights: Annotated[
        Path | None,
        Option(
            metavar="DIR", exists=True, file_okay=False, help="Directory of the OpenCV tracker's ONNX files."
        ),
    ] = None,
    present: PresentOption = False,
    only: OnlyOption = None,
    resume: ResumeOption = False,
    as_json: JsonOption = False,
    overrides: ModelOverridesOption = None,
) -> None:
    """Score single-target tracking on labelled video: groundtruth.txt, OTB, VOT, UAV123, DTB70 or UAVDT."""
    if (tracker == "oavat") != (weights is None):
        raise BadParameter("--weights DIR is required with --tracker nano or vit, and invalid otherwise.")
    if weights and start == "photo":
        raise BadParameter(f"--tracker {tracker} cannot start from a photo. Use --start box.")
    if present and start == "box":
        raise BadParameter("--present needs --start photo.")
    from oavat_bt.benchmarks.datasets.sequences import find_sequences
    from oavat_bt.benchmarks.footage import METRIC_KEYS, evaluate_sequence
    from oavat_bt.benchmarks.trackers import BaselineTracker, PipelineTracker

    options = parse_model_options(overrides)
    benchmark_tracker = (
        BaselineTracker(tracker, weights)
        if tracker != "oavat" and weights
        else PipelineTracker(options, is_present=present)
    )
    sequence_files = {files.name: files for files in find_sequences(dataset_directory)}
    episodes = {
        name: partial(evaluate_sequence, sequence_files[name].read_sequence(), benchmark_tracker, start)
        for name in _filter_names(sequence_files, only)
    }
    results = run_with_progress(
        episodes, ("footage", dataset_directory.resolve(), start, present, tracker, weights, options), resume
    )
    _print_results(
        {"start": start, "present": present, "tracker": tracker}, "sequences", results, METRIC_KEYS, as_json
    )


def run_identity_benchmark(
    dataset_directory: DatasetDirectoryArgument,
    seed: Annotated[int, Option(min=0, metavar="N", help="Seed for sampling each trial's crops.")] = 0,
    as_json: JsonOption = False,
    overrides: ModelOverridesOption = None,
) -> None:
    """Score re-identification of one person among ten. DIR contains one directory of crops per person."""
    from oavat_bt.benchmarks.identity import compute_crop_embeddings, compute_reid_metrics, list_crops
    from oavat_models.predictors.factory import load_identity

    crops = list_crops(dataset_directory)
    identity_model = load_identity(parse_model_options(overrides))
    with create_progress() as progress:
        embeddings = compute_crop_embeddings(
            progress.track(crops, description="Computing embeddings"), identity_model
        )
    metrics = {
        "people": len({crop.person_id for crop in crops}),
        "crops": len(crops),
        **compute_reid_metrics(crops, embeddings, seed),
    }
    if as_json:
        print(json.dumps(metrics))
    else:
        stdout.print(build_results_table(list(metrics), [metrics]))


def run_crowd_benchmark(
    dataset_directory: DatasetDirectoryArgument,
    returning: Annotated[
        list[int] | None,
        Option(
            metavar="ID",
            help="A person who appears earlier under another id, to exclude from false_lock. Repeatable. "
            "The ids for PETS09-S2L1 are built in.",
        ),
    ] = None,
    only: OnlyOption = None,
    resume: ResumeOption = False,
    as_json: JsonOption = False,
    overrides: ModelOverridesOption = None,
) -> None:
    """Score finding each person of MOTChallenge sequences from one photo, and the tracks of everyone."""
    from oavat_bt.benchmarks.crowd import (
        METRIC_KEYS,
        RELABELLED_PERSON_IDS,
        evaluate_person,
        select_photo_indices,
    )
    from oavat_bt.benchmarks.datasets.crowds import find_crowd_directories, read_crowd_sequence
    from oavat_bt.benchmarks.result_store import average_metric
    from oavat_bt.benchmarks.trackers import PipelineTracker

    sequences, options = (
        list(map(read_crowd_sequence, find_crowd_directories(dataset_directory))),
        parse_model_options(overrides),
    )
    if len(sequences) > 1 and (only or returning):
        raise BadParameter(f"--only and --returning take ids of one sequence, and DIR has {len(sequences)}.")
    photo_indices = [select_photo_indices(sequence) for sequence in sequences]
    tracker, rows = PipelineTracker(options), []
    for sequence, indices in zip(sequences, photo_indices, strict=True):
        names = _filter_names(map(str, indices), only)
        episodes = {
            name: partial(evaluate_person, sequence, int(name), indices[int(name)], tracker) for name in names
        }
        settings = ("crowd", sequence.clip.source, options)
        excluded_ids = sorted(
            {*(returning or ()), *RELABELLED_PERSON_IDS.get(sequence.name, ())} & set(map(int, names))
        )
        people = [
            person | {"false_lock": None} if int(person["name"]) in excluded_ids else person
            for person in run_with_progress(episodes, settings, resume)
        ]
        row = {"idf1": None, "baseline_idf1": None}
        if find_spec("trackers"):
            from oavat_bt.benchmarks.multi_object import evaluate_tracks

            [row] = run_with_progress(
                {"tracks": partial(evaluate_tracks, sequence, tracker.networks)}, settings, resume
            )
        rows.append(
            row
            | {
                "name": sequence.name,
                "frames": sequence.clip.frame_count,
                "excluded": excluded_ids,
                "identities": people,
            }
            | {key: average_metric(people, key) for key in METRIC_KEYS}
        )
        if not as_json:
            stdout.print(build_results_table(["name", "frames", *METRIC_KEYS], people))
            if excluded_ids:
                stdout.print(f"Excluded from false_lock (seen earlier under another id): {excluded_ids}.")
    details = {key: rows[0][key] for key in ("excluded", "identities")} if len(rows) == 1 else {}
    _print_results(details, "sequences", rows, (*METRIC_KEYS, "idf1", "baseline_idf1"), as_json)
    if not find_spec("trackers"):
        stderr.print("idf1 needs the `trackers` library. Install it with: pip install '.[bench]'")


def _filter_names(names: Iterable[str], only: list[str] | None) -> list[str]:
    """Return the names that match any comma-separated glob pattern in `only`. Each must match a name."""
    names = list(names)
    patterns = [pattern.strip() for argument in only or ["*"] for pattern in argument.split(",")]
    matches = [
        {name for name in names if name == name_pattern or fnmatchcase(name, name_pattern)}
        for name_pattern in patterns
    ]
    for pattern, matched in zip(patterns, matches, strict=True):
        if not matched:
            raise DatasetError(f"--only '{pattern}' matches none of: {', '.join(names)}.")
    return [name for name in names if any(name in matched for matched in matches)]


def _print_results(
    run_settings: dict[str, Any],
    results_key: str,
    results: list[dict[str, Any]],
    metric_keys: Sequence[str],
    as_json: bool,
) -> None:
    from oavat_bt.benchmarks.result_store import average_metric

    means = {key: average_metric(results, key) for key in metric_keys}
    if as_json:
        print(json.dumps(means | run_settings | {results_key: results}))
    else:
        stdout.print(
            build_results_table(["name", "frames", *metric_keys], results, {"name": "mean", **means})
        )
