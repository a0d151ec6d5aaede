"""The `sim` driver."""

import math
from typing import Any

import shapely

from oavat_drivers.contract import Command, Driver, Frame, Observation, Phase, Telemetry
from oavat_drivers.geometry import Point
from oavat_drivers.sim.faults import FAULT_DISCHARGE_PER_S, IdealFault
from oavat_drivers.sim.options import SimConfig
from oavat_drivers.simulation.simulation import Simulation


class SimulationDriver(Driver):
    """Base class of lock-step drivers that fly in a `Simulation`. It scores the flight."""

    lock_step = True

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation
        """The ground truth, for benchmarks and training labels."""
        self._guided_step_count = self._in_view_step_count = 0
        self._min_actor_distance_m = math.inf

    def pop_events(self) -> tuple[tuple[str, dict[str, Any]], ...]:
        return self.simulation.schedule.pop_events(self.simulation.time)

    def close(self) -> None:
        self.simulation.close()

    def score(self) -> dict[str, float]:
        score: dict[str, float] = {"collisions": self.simulation.aircraft.collision_count}
        if math.isfinite(self._min_actor_distance_m):
            score["closest_approach"] = round(self._min_actor_distance_m, 2)
        if self.simulation.lead and self._guided_step_count:
            score["lead_in_view"] = round(self._in_view_step_count / self._guided_step_count, 3)
        return score

    def floor_plan(self) -> tuple[tuple[Point, ...], ...]:
        rings = shapely.get_exterior_ring(
            [solid.footprint for solid in self.simulation.world.solids.items if solid.base < 1]
        )
        return tuple(tuple(ring.coords[:-1]) for ring in rings)

    def _update_metrics(self) -> None:
        simulation, aircraft = self.simulation, self.simulation.aircraft
        if aircraft.phase is not Phase.GROUND:
            for actor in simulation.actors:
                self._min_actor_distance_m = min(
                    self._min_actor_distance_m, math.dist(aircraft.pose.point, actor.pose.point)
                )
        self._guided_step_count += aircraft.phase is Phase.GUIDED
        self._in_view_step_count += simulation.lead_in_view_s > 0


class SimDriver(SimulationDriver):
    """Driver for the built-in simulator. Like a real drone, it gives a mission only frames and telemetry."""

    def __init__(self, options: SimConfig, seed: int) -> None:
        super().__init__(Simulation(options, seed))
        self._options = options
        self._step_index = -1
        self._frame: Frame | None = None
        self._faults: set[IdealFault] = set()

    def observe(self) -> Observation:
        simulation, aircraft, step_s = self.simulation, self.simulation.aircraft, 1 / self._options.frame_rate
        self._step_index += 1
        if self._step_index:
            simulation.step(step_s)
            self._update_metrics()
        now = self._step_index / self._options.frame_rate
        simulation.schedule.update_faults(now, self._faults, IdealFault)
        if IdealFault.FALLING_BATTERY in self._faults:
            aircraft.battery = max(aircraft.battery - FAULT_DISCHARGE_PER_S * step_s, 0.0)
        if IdealFault.FROZEN_VIDEO not in self._faults:
            self._frame = Frame(simulation.render_image(), now, self._step_index, simulation.camera)
        obstacles = simulation.scan_obstacles() if self._options.range_sensors else ()
        telemetry = Telemetry(
            now, aircraft.phase, aircraft.pose, aircraft.velocity, aircraft.battery, obstacles=obstacles
        )
        return Observation(now, self._frame, telemetry)

    def send(self, command: Command) -> Command | None:
        return self.simulation.aircraft.handle_command(command)
