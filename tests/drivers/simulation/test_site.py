"""A user's own site: its files, structures, timetables and faults, and the choice of aircraft."""

import json
import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from pymap3d import enu2geodetic

from fakes import FakePerception
from oavat_bt import Flight, load, parse
from oavat_bt.errors import MissionError
from oavat_drivers.mavlink.config import COPTER, MavlinkConfig
from oavat_drivers.simulation.emulators.mavlink.autopilot import EmulatedAutopilot
from oavat_drivers.simulation.emulators.mavlink.lock_step import LockStepMavlinkDriver
from oavat_drivers.simulation.schedule import Schedule
from oavat_drivers.simulation.simulation import Simulation
from oavat_drivers.tello.config import TELLO

HOME = {"lat": 52.5, "lon": 13.4, "heading": 90}
L_SHAPE = [[5, -4], [13, -4], [13, 4], [11, 4], [11, -2], [5, -2]]
SMALL_CAMERA = {"width": 64, "height": 48}


def parse_site_mission(site, tree="land", directory=".", **options):
    return parse(
        {"driver": {"type": "sim", "site": site, **SMALL_CAMERA, **options}, "tree": tree}, directory
    )


def to_coordinates(points):
    """Convert local points at `HOME`, where forward is east and left is north, to GeoJSON coordinates."""
    if isinstance(points[0], list):
        return [to_coordinates(point) for point in points]
    return [float(value) for value in enu2geodetic(*points, 0, HOME["lat"], HOME["lon"], 0)[1::-1]]


def write_geojson(path, *entries):
    features = [
        {
            "type": "Feature",
            "properties": properties,
            "geometry": {"type": kind, "coordinates": to_coordinates(points)},
        }
        for properties, kind, points in [({"name": "home", "heading": 90}, "Point", [0, 0]), *entries]
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def test_structures_are_solid_and_visible_and_actors_keep_their_timetables():
    site = {
        "buildings": [{"outline": L_SHAPE, "height": 5}],
        "walls": [{"line": [[-3, -5], [-3, 5]], "height": 2}],
        "trees": [{"at": [0, 8], "height": 12}],
        "people": [{"route": [[2, 2], {"at": [2, 8], "wait": 3}, {"at": [6, 8], "time": 16}], "start": 2}],
        "cars": [{"route": [[20, 0], [20, 20]], "speed": 5, "loop": True}, {"route": [[-9, 0]]}],
    }
    with closing(Simulation(parse_site_mission(site).driver, 0)) as simulation:
        solids, (person, car, parked_car) = simulation.world.solids, simulation.actors
        assert solids.cast_ray((0, 0, 1), (20, 0, 1)) == pytest.approx(11 / 20)
        assert solids.cast_ray((0, 0, 5.1), (20, 0, 5.1)) == 1
        assert solids.cast_ray((0, 0, 1), (-10, 0, 1)) == pytest.approx(0.285, abs=0.001)
        assert max(solid.top for solid in solids.items) == pytest.approx(12)
        red, _, blue = simulation.render_image()[0, 20].astype(int)
        assert blue >= red, "The sky is above the building"

        poses = []
        for _ in range(200):
            simulation.step(0.1)
            poses.append((person.pose, car.pose))
    for time_s, expected_point in {1.9: (2, 2), 9: (2, 8), 14: (4, 8), 20: (6, 8)}.items():
        assert math.dist(poses[round(10 * time_s) - 1][0].point, expected_point) < 0.7
    outbound, inbound = poses[99][1], poses[69][1]
    assert [outbound.y, outbound.yaw, inbound.y, inbound.yaw] == pytest.approx(
        [10, math.pi / 2, 5, -math.pi / 2]
    )
    assert parked_car.pose.point == (-9, 0) and simulation.lead is None


def test_geojson_gives_the_same_site_as_yaml_and_is_stored_in_the_mission(tmp_path):
    courtyard = [[11.5, -3], [12.5, -3], [12.5, 3]]
    write_geojson(
        tmp_path / "map.geojson",
        (
            {"building": "yes", "building:levels": "2"},
            "Polygon",
            [[*ring, ring[0]] for ring in (L_SHAPE, courtyard)],
        ),
        ({"barrier": "wall", "height": "2.5 m"}, "LineString", [[-3, -5], [-3, 5]]),
        ({"kind": "tree"}, "MultiPoint", [[0, 8], [4, 8]]),
        ({"kind": "person", "start": [5, 9], "speed": 1}, "LineString", [[2, 2], [2, 8]]),
        ({"kind": "biulding"}, "Point", [1, 1]),
        ({"name": "zone"}, "Polygon", [[*L_SHAPE, L_SHAPE[0]]]),
    )
    lon, lat = to_coordinates([4, 8])
    yaml_site = {
        "home": HOME,
        "buildings": [{"outline": L_SHAPE, "courtyards": [courtyard], "height": 6}],
        "walls": [{"line": [[-3, -5], [-3, 5]], "height": 2.5}],
        "trees": [[0, 8], {"lat": lat, "lon": lon}],
        "people": [{"route": [[2, 2], [2, 8]], "start": [5, 9], "speed": 1}],
    }
    (tmp_path / "site.yaml").write_text(json.dumps(yaml_site))

    def dump_rounded(mission):
        return json.loads(
            mission.driver.site.model_dump_json(), parse_float=lambda text: round(float(text), 3)
        )

    mission = parse_site_mission("map.geojson", directory=tmp_path)
    assert dump_rounded(mission) == dump_rounded(parse_site_mission("site.yaml", directory=tmp_path))
    assert parse(mission.data).driver.site == mission.driver.site
    assert "Did you mean 'building'?" in mission.notes[0]
    variant = parse_site_mission({"include": ["map.geojson", "site.yaml"], "people": []}, directory=tmp_path)
    assert (len(variant.driver.site.trees), variant.driver.site.people) == (4, ())


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        (
            "ground: grass\nbuilding: []",
            "site.yaml:2: 'building' is not an option of site. Did you mean 'buildings'",
        ),
        (
            "walls:\n- line: [[0, -1], [0, 1]]",
            r"site.yaml:2: site.walls\[0\]: .* within 0.5 m of the takeoff",
        ),
        ("buildings:\n- outline: [[1, 1], [3, 3], [3, 1], [1, 3]]", "site.yaml:2: .*edges cross"),
        ("trees:\n- [1, 1]\n- [900, 0]", "site.yaml:3: .*900 m from the takeoff point; the limit is 400 m"),
        ("trees:\n- {lat: 1, lon: 2}", "site.yaml:2: .*need the position and heading"),
        (
            "people:\n- route: [[1, 1], {at: [51, 1], time: 2}]",
            "site.yaml:2: .*earliest arrival is at 10.0 s",
        ),
        ("cars:\n- {route: [[5, 1]], start: [9, 5]}", "site.yaml:2: .*9 s is after 5 s"),
        ("faults: [{time: 1, name: no_fix}]", "'no_fix' is not a fault of aircraft 'ideal'"),
        ("include: site.yaml", "site.yaml:1: .*include itself"),
        ("include: absent.yaml", "site.yaml:1: .*cannot read"),
        ("include: map.geojson", r"site.yaml:1: .*map.geojson, feature 2: .*'building' cannot be a Point"),
        ("- 1", "site.yaml:1: Expected `key: value` pairs"),
    ],
)
def test_invalid_site_is_reported_with_its_location(tmp_path, text, expected_error):
    write_geojson(tmp_path / "map.geojson", ({"kind": "building"}, "Point", [5, 5]))
    (tmp_path / "site.yaml").write_text(text)
    (tmp_path / "mission.yaml").write_text("driver: {site: site.yaml}\ntree: land")
    with pytest.raises(MissionError, match=expected_error):
        load(tmp_path / "mission.yaml")


def test_site_refuses_the_options_of_a_generated_scenario():
    with pytest.raises(MissionError, match="Remove `world`"):
        parse_site_mission({}, world="park")


def test_overlapping_faults_stay_active_until_the_last_one_ends():
    faults = [{"time": time_s, "name": "frozen_video", "duration": 4} for time_s in (1, 3)]
    schedule, active_faults = (
        Schedule(parse_site_mission({"faults": faults}).driver.site, np.random.default_rng(0)),
        set(),
    )
    active_times = []
    for time_s in range(9):
        schedule.update_faults(time_s, active_faults, str)
        active_times += [time_s] * len(active_faults)
    assert active_times == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(("aircraft", "limits"), [("ideal", None), ("tello", TELLO), ("copter", COPTER)])
def test_each_aircraft_has_its_limits_and_suffers_a_scripted_fault(aircraft, limits):
    site = {"ground": "grass", "faults": [{"time": 9, "name": "frozen_video", "duration": 2}]}
    mission = parse_site_mission(site, [{"takeoff": 1.5}, {"hover": 9}, "land"], aircraft=aircraft)
    assert limits is None or mission.vehicle == replace(limits, simulated=True)
    with Flight(mission, perception=FakePerception()) as flight:
        stale_times = [tick.time for tick in flight.iterate_ticks() if "video_stale" in tick.faults]
        assert flight.summary.succeeded and flight.summary.score["collisions"] == 0
    assert 9 < stale_times[0] < 10 and 10.7 < stale_times[-1] < 13


def test_scripted_event_is_validated_and_sends_a_waiting_drone_to_its_position():
    def parse_with_alarm(position):
        site = {"events": [{"time": [2, 3], "name": "alarm", "data": {"position": position}}]}
        tree = [{"wait_for": {"event": "alarm"}}, "takeoff", {"goto": "$alarm.position"}, "land"]
        driver = {"site": site, "frame_rate": 5, **SMALL_CAMERA}
        return parse(
            {"driver": driver, "home": HOME, "events": {"alarm": {"position": "position"}}, "tree": tree}
        )

    with pytest.raises(MissionError, match=r"site.events\[0\]: .*outside the fence"):
        parse_with_alarm([50, 0])
    lon, lat = to_coordinates([3, 1])
    with Flight(parse_with_alarm({"lat": lat, "lon": lon}), perception=FakePerception()) as flight:
        ticks = list(flight.iterate_ticks())
    (event_time,) = [tick.time for tick in ticks if tick.external_events]
    assert 2 < event_time < 3.3 and math.dist(ticks[-1].observation.telemetry.pose.point, (3, 1)) < 0.4


def test_mavlink_emulator_stands_at_the_home_of_its_site():
    scene = parse(
        {"driver": {"type": "mavlink", "scene": {"site": {"home": HOME}, **SMALL_CAMERA}}, "tree": "land"}
    ).driver.scene
    with LockStepMavlinkDriver(EmulatedAutopilot("px4", scene, 3), MavlinkConfig(), 3) as driver:
        driver.observe()
        assert list(vars(driver.get_home()).values()) == pytest.approx(list(HOME.values()), abs=1e-4)
