"""Association and late detections, on synthetic boxes and embeddings."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oavat_drivers.contract import Frame
from oavat_models.boxes import Box
from oavat_models.predictors.identity import SimilarityCalibration
from oavat_skills.tracking.camera_motion import Warp
from oavat_skills.tracking.measurements import Detections
from oavat_skills.tracking.multi_tracker import MultiTracker
from oavat_skills.tracking.track import EmbeddedDetection

EMBEDDINGS = np.eye(4, dtype=np.float32)


def create_detection(x, appearance=None, score=0.9, class_name="person"):
    return EmbeddedDetection(
        Box(x, 100, 30, 80), score, class_name, None if appearance is None else EMBEDDINGS[appearance]
    )


def run_tracker(detection_lists, delay_steps=1, warp=None):
    """Detect on every `delay_steps`th frame at 10 Hz, and deliver each result that many frames later."""
    tracker = MultiTracker(SimilarityCalibration(0.7, 0.05))
    for index in range(len(detection_lists)):
        tracker.advance(index / 10, warp or Warp(), {})
        if index % delay_steps == 0:
            if index:
                earlier = index - delay_steps
                frame = Frame(np.zeros((480, 640, 3), np.uint8), earlier / 10, earlier, None)
                tracker.add_detections(Detections(frame, detection_lists[earlier]))
            tracker.mark_detection_frame()
    return tracker.tracks


@settings(max_examples=30)
@given(st.floats(-8, 8), st.floats(-40, 40), st.integers(1, 3))
def test_a_late_detection_counts_at_its_frames_time_under_camera_motion(speed_px, pan_px, delay_steps):
    frames = [[create_detection((speed_px + pan_px) * index)] for index in range(19)]
    [track] = run_tracker(frames, delay_steps, Warp(offset=pan_px)).values()
    assert track.box.x == pytest.approx(frames[-1][0].box.x, abs=2)


def test_appearance_keeps_the_ids_of_two_people_who_meet_and_turn_back():
    offsets = [*range(60, 0, -4), *range(0, 60, 4)]
    tracks = run_tracker(
        [[create_detection(100 - offset, 0), create_detection(100 + offset, 1)] for offset in offsets]
    )
    assert list(tracks) == [1, 2]
    assert tracks[1].box.x < 60 and tracks[2].box.x > 140


def test_a_low_score_continues_a_track_and_starts_none():
    tracks = run_tracker(
        [[create_detection(50)]] + [[create_detection(50, score=0.35), create_detection(300, score=0.35)]] * 9
    )
    assert [track.detection_count for track in tracks.values()] == [9]


def test_a_detection_of_another_class_starts_its_own_track():
    tracks = run_tracker([[create_detection(50)]] * 3 + [[create_detection(50, class_name="car")]] * 3)
    assert [track.class_name for track in tracks.values()] == ["person", "car"]


def test_a_track_survives_a_flickering_rare_class():
    tracks = run_tracker(
        [[create_detection(50, class_name=name)] for name in ("fire hydrant", "person", "vase") * 3]
    )
    assert list(tracks) == [1]


def test_a_track_with_no_measurement_is_deleted():
    assert not run_tracker([[create_detection(50)]] * 3 + [[]] * 40)
