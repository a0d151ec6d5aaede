"""A generated world: its scene graph, collision geometry and walkable area."""

from collections.abc import Sequence

import shapely
from numpy.random import Generator

from oavat_drivers.contract import Image
from oavat_drivers.geometry import Pose
from oavat_drivers.sim.options import WorldName
from oavat_drivers.simulation.figures.canvas import Canvas
from oavat_drivers.simulation.figures.meshes import attach_node
from oavat_drivers.simulation.scenery.props import Prop
from oavat_drivers.simulation.scenery.shapes import create_disc
from oavat_drivers.simulation.scenery.sky import Weather, build_sky_dome, sample_weather
from oavat_drivers.simulation.solids import SolidIndex
from oavat_drivers.simulation.worlds.builder import WorldBuilder, set_ground_draw_order
from oavat_drivers.simulation.worlds.generators import WORLD_TEMPLATES, WorldTemplate

PEDESTRIAN_HEADROOM_M = 2.2
"""A solid whose base is below this height blocks pedestrians."""
PEDESTRIAN_CLEARANCE_M = 0.45
TAKEOFF_PAD = create_disc(2.0)
INDOOR_LIGHT = Weather(azimuth=2.4, elevation=1.25, cloud_fraction=0.7)


class World:
    """A random world of the type that `template` is or names.

    No random prop stands in `keep_clear`. `fixtures` are added at their given poses, and `floor_texture`, if
    given, covers the ground.
    """

    def __init__(
        self,
        template: WorldName | WorldTemplate,
        rng: Generator,
        keep_clear: shapely.Geometry,
        fixtures: Sequence[tuple[Prop, Pose]] = (),
        floor_texture: Image | None = None,
    ) -> None:
        is_indoors = template == "room"
        template = WORLD_TEMPLATES[template] if isinstance(template, str) else template
        self.weather = INDOOR_LIGHT if is_indoors else sample_weather(rng)
        builder = WorldBuilder(rng, self.weather)
        builder.reserve_area(keep_clear | TAKEOFF_PAD)
        for prop, pose in fixtures:
            builder.add_prop(prop, pose.x, pose.y, pose.yaw)
        template.populate(builder, template.boundary)
        if floor_texture is not None:
            builder.add_ground_layer(template.boundary.buffer(10), floor_texture)
        builder.cast_shadows()
        if not is_indoors:
            set_ground_draw_order(attach_node(builder.node, build_sky_dome(rng, self.weather)), 0)
        self._node = builder.node
        self.solids = SolidIndex(builder.solids)
        blocked_area = self.solids.compute_footprint(PEDESTRIAN_HEADROOM_M).buffer(PEDESTRIAN_CLEARANCE_M, 2)
        self.walkable_area = template.boundary.buffer(-PEDESTRIAN_CLEARANCE_M) - blocked_area
        """The area in which the centre of a person may be."""

    def attach_to_canvas(self, canvas: Canvas) -> None:
        """Add the world to the scene of `canvas`, and set its clipping planes and lighting."""
        attach_node(canvas.scene, self._node)
        canvas.lens.set_near_far(0.12, 900)
        canvas.set_lighting(self.weather.sun_direction, self.weather.sunlight, self.weather.skylight)
