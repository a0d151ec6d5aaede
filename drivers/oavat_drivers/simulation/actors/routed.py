"""People and cars that follow the timetables of a site."""

import math
from functools import partial
from itertools import count, pairwise

import numpy as np
import shapely
from numpy.random import Generator

from oavat_drivers.geometry import Pose
from oavat_drivers.sim.figure_ids import RESERVED_FIGURE_ID_COUNT
from oavat_drivers.sim.site import MAX_SITE_RADIUS_M, Site, SiteActor
from oavat_drivers.simulation.actors.actor import Actor, StepInput, create_person
from oavat_drivers.simulation.actors.pedestrian import Pedestrian, Script, Wait, Walk
from oavat_drivers.simulation.figures.vehicle import Car
from oavat_drivers.simulation.scenery.shapes import create_disc
from oavat_drivers.simulation.scenery.sky import Weather
from oavat_drivers.simulation.worlds.generators import WHEELBASE_M

MAX_CATCH_UP_RATIO = 1.3
"""A person who is behind the timetable, after a turn or a detour, walks faster by at most this factor."""


class RoutedCar(Actor):
    """A car that is wherever its timetable says, with its heading smoothed over one wheelbase."""

    def __init__(self, figure_id: int, weather: Weather, definition: SiteActor, start_s: float) -> None:
        self._times_s, points = zip(*definition.compute_timetable(), strict=True)
        self._arc_lengths = np.cumsum([0.0, *(math.dist(*segment) for segment in pairwise(points))])
        self._line = shapely.LineString(points)
        self._route_time_s, self._is_looping = -start_s, definition.loop and self._times_s[-1] > 0
        super().__init__(figure_id, Car(figure_id), self._compute_pose(), weather)

    def step(self, step_input: StepInput) -> None:
        self._route_time_s += step_input.dt
        if self._is_looping and self._route_time_s > 0:
            self._route_time_s %= self._times_s[-1]
        previous_point, self.pose = self.pose.point, self._compute_pose()
        self.speed = math.dist(previous_point, self.pose.point) / step_input.dt if step_input.dt else 0.0

    def _compute_pose(self) -> Pose:
        arc_length = np.interp(self._route_time_s, self._times_s, self._arc_lengths)
        arc_lengths = (arc_length + np.array([-0.5, 0, 0.5]) * WHEELBASE_M).clip(0)
        rear, centre, front = shapely.get_coordinates(self._line.interpolate(arc_lengths)).tolist()
        return Pose(centre[0], centre[1], 0.0, math.atan2(front[1] - rear[1], front[0] - rear[0]))


def create_site_actors(site: Site, weather: Weather, rng: Generator) -> list[Actor]:
    """Create the people and then the cars of `site`, drawing unspecified appearances and start times."""
    actors: list[Actor] = []
    walkable_area = create_disc(2 * MAX_SITE_RADIUS_M)
    for index, definition in enumerate([*site.people, *site.cars]):
        random_id, start_s = (
            int(rng.integers(RESERVED_FIGURE_ID_COUNT, 2**31)),
            rng.uniform(*definition.start),
        )
        figure_id = random_id if definition.figure is None else definition.figure
        if index < len(site.people):
            pose = Pose(*definition.route[0].at, 0.0, rng.uniform(-math.pi, math.pi))
            script = partial(_walk_timetable, definition, start_s)
            actors.append(
                Pedestrian(figure_id, create_person(figure_id), pose, weather, walkable_area, script)
            )
        else:
            actors.append(RoutedCar(figure_id, weather, definition, start_s))
    return actors


def _walk_timetable(definition: SiteActor, start_s: float, pedestrian: Pedestrian) -> Script:
    timetable = definition.compute_timetable()
    lap_duration_s = timetable[-1][0]
    yield Wait(start_s)
    for lap_index in count() if definition.loop and lap_duration_s > 0 else range(1):
        for (departure_s, origin), (arrival_s, goal) in pairwise(timetable):
            remaining_s = start_s + lap_index * lap_duration_s + arrival_s - pedestrian.elapsed_s
            if goal != origin:
                duration_s = max(remaining_s, (arrival_s - departure_s) / MAX_CATCH_UP_RATIO)
                yield Walk(goal, math.dist(origin, goal) / duration_s)
            elif arrival_s > departure_s:
                yield Wait(remaining_s)
    while True:
        yield Wait(math.inf)
