"""Detections and embeddings cached on disk by their input, so that repeated runs skip the networks."""

import hashlib
import pickle
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar, cast

import numpy as np

from oavat_models.boxes import Box
from oavat_models.images import Floats, Image, Mask
from oavat_models.inference.runtime import get_cache_directory
from oavat_models.options import ModelOptions
from oavat_models.predictors.detector import MIN_SCORE, Detection, Detector
from oavat_models.predictors.identity import IdentityModel
from oavat_skills.perception.networks import PerceptionNetworks, get_model_versions

ResultT = TypeVar("ResultT")

FORMAT_VERSION = 1


class ResultCache:
    """One SQLite file for each model version. Any thread or process may use it."""

    def __init__(self, model_version: str) -> None:
        digest = hashlib.sha256(f"{FORMAT_VERSION} {model_version}".encode()).hexdigest()[:16]
        self._path = get_cache_directory() / "bench" / f"outputs-{digest}.sqlite"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value BLOB)")

    def get_or_compute(self, key: str, compute: Callable[[], ResultT]) -> ResultT:
        with closing(sqlite3.connect(self._path, timeout=60, isolation_level=None)) as database:
            if row := database.execute("SELECT value FROM results WHERE key = ?", (key,)).fetchone():
                return cast(ResultT, pickle.loads(row[0]))
            result = compute()
            database.execute("PRAGMA synchronous = OFF")
            database.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", (key, pickle.dumps(result)))
            return result


class CachedDetector:
    def __init__(self, detector: Detector, cache: ResultCache) -> None:
        self._detector, self._cache, self.class_names = detector, cache, detector.class_names

    def detect_objects(
        self, image: Image, input_side_px: int = 640, min_score: float = MIN_SCORE
    ) -> list[Detection]:
        detect = partial(self._detector.detect_objects, image, input_side_px, min_score)
        return self._cache.get_or_compute(f"{_compute_checksum(image)} {input_side_px} {min_score}", detect)


class CachedIdentity:
    """A mask belongs to its detection, so the image and the box identify it too."""

    def __init__(self, identity: IdentityModel, cache: ResultCache) -> None:
        self._identity, self._cache, self.calibration = identity, cache, identity.calibration

    def compute_embeddings(
        self, image: Image, boxes: Sequence[Box], masks: Sequence[Mask | None] = ()
    ) -> Floats:
        checksum = _compute_checksum(image)
        return np.concatenate(
            [
                self._cache.get_or_compute(
                    f"{checksum} {box} {mask is None}",
                    partial(self._identity.compute_embeddings, image, [box], [mask]),
                )
                for box, mask in zip(boxes, masks or [None] * len(boxes), strict=True)
            ]
        )


def load_cached_networks(options: ModelOptions) -> PerceptionNetworks:
    networks, versions = PerceptionNetworks(options), get_model_versions(options)
    networks.detector = CachedDetector(networks.detector, ResultCache(f"detector {versions['detector']}"))
    networks.identity = CachedIdentity(networks.identity, ResultCache(f"identity {versions['identity']}"))
    return networks


def _compute_checksum(image: Image) -> str:
    """64 bits: the CRC-32 of each half."""
    halves = np.array_split(np.ascontiguousarray(image).reshape(-1), 2)
    return f"{image.shape} {[zlib.crc32(half.data) for half in halves]}"
