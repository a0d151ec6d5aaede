"""Names of a run's output files, and other constants that readers and writers share."""

from pathlib import Path

import numpy as np

RUNS_DIRECTORY = Path("runs")
"""Parent of the default output directories."""

SUMMARY_FILE_NAME = "summary.json"
VIDEO_FILE_NAME = "annotated.mp4"
CAMERA_STREAM_FILE_NAME = "camera.mp4"
RECORD_FILE_NAME = "flight.mcap"
EVENT_LOG_FILE_NAME = "events.log"
SNAPSHOT_DIRECTORY_NAME = "snapshots"
BOXES_FILE_NAME = "boxes.csv"
TRACKS_FILE_NAME = "tracks.txt"

EMPTY_IMAGE = np.zeros((0, 0, 3), np.uint8)
"""Placeholder for a frame's image that was dropped or was not decoded."""
