"""Scenarios: each builds a suitable world and creates its actors. The lead, if any, is the first actor."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import shapely
from numpy.random import Generator

from oavat_drivers.errors import DriverError
from oavat_drivers.geometry import Point, Pose
from oavat_drivers.grid_search import GridPlanner
from oavat_drivers.sim.figure_ids import RESERVED_FIGURE_ID_COUNT
from oavat_drivers.sim.options import SimConfig
from oavat_drivers.simulation.actors.actor import Actor, create_person
from oavat_drivers.simulation.actors.car import CarActor
from oavat_drivers.simulation.actors.pedestrian import DRONE_CLEARANCE_M, Pedestrian, Script, Wait, Walk
from oavat_drivers.simulation.actors.routed import create_site_actors
from oavat_drivers.simulation.actors.scripts import (
    WAIT_UNTIL_IN_VIEW,
    cross_line_of_sight,
    roam_area,
    walk_after_delay,
    walk_random_goals,
)
from oavat_drivers.simulation.figures.person import Person
from oavat_drivers.simulation.scenery import props
from oavat_drivers.simulation.scenery.shapes import create_disc
from oavat_drivers.simulation.worlds.builder import sample_point
from oavat_drivers.simulation.worlds.generators import RING_ROAD, WORLD_TEMPLATES
from oavat_drivers.simulation.worlds.layouts import LayoutName, sample_layout
from oavat_drivers.simulation.worlds.site import create_site_template
from oavat_drivers.simulation.worlds.world import World

Scenario = tuple[World, list[Actor]]

LEAD_START_POINT = (4.0, 0.0)
ROUTE_CLEARANCE_M = 1.8
"""Margin around the lead's route that is kept free of props."""
CROWD_MARGIN_M = 4.0
"""Maximum distance of the other people from the lead's route."""
WALL_Y_M = -1.35
FAST_WALK_SPEED_MPS = 2.0
LANE_OFFSET_M = 1.9
ROAM_RADIUS_M = 15.0
ROAM_DRONE_CLEARANCE_M = 0.9
"""Minimum distance that people keep from the drone in the `roam` scenario."""


def build_scenario(options: SimConfig, rng: Generator) -> Scenario:
    """Build the world and the actors that `options` specify."""
    world_rng, actor_rng = rng.spawn(2)
    if site := options.site:
        world = World(create_site_template(site), world_rng, shapely.Polygon())
        return world, create_site_actors(site, world.weather, actor_rng)
    bystander_ids = actor_rng.integers(RESERVED_FIGURE_ID_COUNT, 2**31, options.bystanders).tolist()
    crowd_ids = [*options.others, *bystander_ids]
    match options.story:
        case "wander":
            build = _build_traffic_scenario if options.world == "road" else _build_wander_scenario
            return build(options, crowd_ids, world_rng, actor_rng)
        case "corner":
            return _build_corner_scenario(options, crowd_ids, world_rng, actor_rng)
        case "roam":
            return _build_roam_scenario(options, crowd_ids, world_rng, actor_rng)
        case layout_name:
            return _build_occlusion_scenario(layout_name, options, crowd_ids, world_rng, actor_rng)


def _build_wander_scenario(
    options: SimConfig, crowd_ids: Sequence[int], world_rng: Generator, rng: Generator
) -> Scenario:
    """The lead waits until it is in view, and then walks between random goals in the open area."""
    template, start = WORLD_TEMPLATES[options.world], options.lead_at or LEAD_START_POINT
    if (
        not shapely.contains_xy(template.boundary.buffer(-2), *start)
        or math.hypot(*start) < DRONE_CLEARANCE_M
    ):
        min_x, min_y, max_x, max_y = template.boundary.buffer(-2).bounds
        raise DriverError(
            f"In the {options.world}, 'lead_at' must lie between [{min_x:g}, {min_y:g}] and "
            f"[{max_x:g}, {max_y:g}], and at least {DRONE_CLEARANCE_M:g} m from the takeoff point; "
            f"got [{start[0]:g}, {start[1]:g}]."
        )
    area = (template.open_area | shapely.Point(start)).convex_hull
    world = World(options.world, world_rng, area.buffer(ROUTE_CLEARANCE_M))

    def generate_lead_actions(lead: Pedestrian) -> Script:
        yield WAIT_UNTIL_IN_VIEW
        yield from walk_random_goals(rng.spawn(1)[0], template.open_area, lead)

    lead = _create_lead(options, world, world.walkable_area, generate_lead_actions, rng)
    return world, _add_crowd(
        options, lead, crowd_ids, world, world.walkable_area & area.buffer(CROWD_MARGIN_M), rng
    )


def _build_roam_scenario(
    options: SimConfig, crowd_ids: Sequence[int], world_rng: Generator, rng: Generator
) -> Scenario:
    """The lead walks among the props, and the other people cross the drone's line of sight."""
    world = World(
        options.world, world_rng, shapely.LineString([(0, 0), LEAD_START_POINT]).buffer(ROUTE_CLEARANCE_M)
    )
    parts = shapely.get_parts(world.walkable_area & create_disc(ROAM_RADIUS_M))
    walkable_area = min(parts, key=shapely.Point(LEAD_START_POINT).distance)
    planner = GridPlanner(walkable_area)
    lead = _create_lead(options, world, walkable_area, partial(roam_area, rng.spawn(1)[0], planner), rng)

    def create_crowd_script(rng: Generator, pedestrian: Pedestrian) -> Script:
        return cross_line_of_sight(rng, planner, lead, pedestrian)

    return world, _add_crowd(options, lead, crowd_ids, world, walkable_area, rng, create_crowd_script)


def _build_occlusion_scenario(
    name: LayoutName, options: SimConfig, crowd_ids: Sequence[int], world_rng: Generator, rng: Generator
) -> Scenario:
    """The lead walks to an obstacle, moves quickly behind it, and waits there until it is in view again."""
    side = -1 if options.world == "street" or world_rng.random() < 0.5 else 1
    fixtures, route = sample_layout(name, world_rng, side)
    x, y = route[-1]
    final_area = shapely.box(x - 3, y + side, x + 3, y + 4 * side)
    route_area = shapely.LineString([(0, 0), *route]) | final_area
    world = World(options.world, world_rng, route_area.buffer(ROUTE_CLEARANCE_M), fixtures)

    def generate_lead_actions(lead: Pedestrian) -> Script:
        yield WAIT_UNTIL_IN_VIEW
        yield Walk((route[0][0] - 2, 0.0), rng.uniform(0.6, 1.2))
        fast_speed = rng.uniform(1.4, FAST_WALK_SPEED_MPS)
        yield from (Walk(goal, fast_speed) for goal in route)
        yield Wait(math.inf, until_in_view_s=2.0)
        yield from walk_random_goals(rng.spawn(1)[0], final_area, lead)

    lead = _create_lead(options, world, world.walkable_area, generate_lead_actions, rng)
    walkable_area = world.walkable_area & route_area.buffer(CROWD_MARGIN_M) - route_area.buffer(
        ROUTE_CLEARANCE_M
    )
    return world, _add_crowd(options, lead, crowd_ids, world, walkable_area, rng)


def _build_corner_scenario(
    options: SimConfig, crowd_ids: Sequence[int], world_rng: Generator, rng: Generator
) -> Scenario:
    """The lead walks along a wall and makes a U-turn around its end, so that the wall occludes it."""
    wall_end_x, wall_length = world_rng.uniform((10.0, 5.5), (11.5, 6.5)).tolist()
    wall = (
        props.build_wall(world_rng, wall_length, world_rng.uniform(2.5, 2.9)),
        Pose(wall_end_x - wall_length / 2, WALL_Y_M),
    )
    route_area, final_area = (
        shapely.box(0, -6.5, wall_end_x + 2.5, 1.0),
        shapely.box(wall_end_x - 3, -11, wall_end_x + 8, -6),
    )
    bystander_area = shapely.box(3, 0, wall_end_x + 4, 3.5)
    world = World(
        options.world, world_rng, (route_area | final_area).buffer(ROUTE_CLEARANCE_M) | bystander_area, [wall]
    )

    def generate_lead_actions(lead: Pedestrian) -> Script:
        yield WAIT_UNTIL_IN_VIEW
        yield Walk((wall_end_x + 0.7, 0.0), 0.9)
        for goal in ((wall_end_x + 1.3, -0.9), (wall_end_x + 0.9, -2.3), (wall_end_x - 1.5, -5.5)):
            yield Walk(goal, FAST_WALK_SPEED_MPS)
        yield Wait(40.0, until_in_view_s=2.0)
        yield Walk((wall_end_x + 1, -9.5), 0.8)
        yield from walk_random_goals(rng.spawn(1)[0], final_area, lead)

    lead = _create_lead(options, world, world.walkable_area, generate_lead_actions, rng)
    walkable_area = world.walkable_area & (bystander_area - route_area).buffer(
        CROWD_MARGIN_M
    ) - route_area.buffer(0.5)
    return world, _add_crowd(options, lead, crowd_ids, world, walkable_area, rng)


def _build_traffic_scenario(
    options: SimConfig, crowd_ids: Sequence[int], world_rng: Generator, rng: Generator
) -> Scenario:
    """Cars drive around the ring road in both directions."""
    world = World("road", world_rng, shapely.box(0, -3, 20, 3))
    centre_line_polygon = shapely.Polygon(RING_ROAD)
    lanes = (
        centre_line_polygon.buffer(-LANE_OFFSET_M).exterior,
        centre_line_polygon.buffer(LANE_OFFSET_M).exterior.reverse(),
    )
    start = lanes[0].project(shapely.Point(17, 0))
    actors: list[Actor] = []
    if options.lead is not None:
        actors.append(CarActor(options.lead, world.weather, lanes[0], start, rng.uniform(4, 5.5), math.inf))
    for index, figure_id in enumerate(crowd_ids):
        lane = lanes[index % 2]
        arc_length = lane.project(shapely.Point(30, 0)) + lane.length * index / (len(crowd_ids) + 2)
        actors.append(CarActor(figure_id, world.weather, lane, arc_length, rng.uniform(4, 7), 0.0))
    return world, actors


def _create_lead(
    options: SimConfig,
    world: World,
    walkable_area: shapely.Geometry,
    script: Callable[[Pedestrian], Script],
    rng: Generator,
) -> Pedestrian | None:
    if options.lead is None:
        return None
    pose = Pose(*(options.lead_at or LEAD_START_POINT), 0.0, rng.uniform(-math.pi, math.pi))
    figure = Person(options.lead, height=options.lead_height)
    return Pedestrian(
        options.lead, figure, pose, world.weather, walkable_area, script, _get_drone_clearance(options)
    )


def _add_crowd(
    options: SimConfig,
    lead: Pedestrian | None,
    figure_ids: Sequence[int],
    world: World,
    walkable_area: shapely.Geometry,
    rng: Generator,
    script: Callable[[Generator, Pedestrian], Script] = walk_after_delay,
) -> list[Actor]:
    """Return the lead and the other people, who spawn in the drone's initial view while there is space."""
    actors: list[Actor] = [lead] if lead else []
    for index, figure_id in enumerate(figure_ids, -len(options.others)):
        occupied_points = [actor.pose.point for actor in actors]
        spawn_point = min(
            (sample_point(rng, walkable_area) for _ in range(60)),
            key=partial(_compute_spawn_cost, occupied_points),
        )
        pose = Pose(*spawn_point, 0.0, rng.uniform(-math.pi, math.pi))
        figure = create_person(figure_id)
        if options.dressed_like is not None and index >= 0 and index % 2 == 0:
            garment = "top" if (options.dressed_like + index // 2) % 2 else "bottom"
            figure = Person(figure_id, **{garment: options.dressed_like})
        seeded_script = partial(script, rng.spawn(1)[0])
        actors.append(
            Pedestrian(
                figure_id,
                figure,
                pose,
                world.weather,
                walkable_area,
                seeded_script,
                _get_drone_clearance(options),
            )
        )
    return actors


def _get_drone_clearance(options: SimConfig) -> float:
    return ROAM_DRONE_CLEARANCE_M if options.story == "roam" else DRONE_CLEARANCE_M


def _compute_spawn_cost(occupied_points: Sequence[Point], spawn_point: Point) -> tuple[bool, bool, float]:
    """Sort key of spawn points: prefer those with clearance, then visible ones, then those near the drone."""
    bearing, distance = math.atan2(spawn_point[1], spawn_point[0]), math.hypot(*spawn_point)
    is_too_close = distance < 3.5 or any(math.dist(spawn_point, other) < 1.0 for other in occupied_points)
    is_occluded = any(abs(bearing - math.atan2(y, x)) < 0.1 for x, y in occupied_points)
    return is_too_close, is_occluded or not -0.6 < bearing < 0.65, distance
