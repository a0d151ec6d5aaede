"""The emulated map: a free camera, the character and drone blueprints, and the simulator's people."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from oavat_drivers.contract import Image, Phase, Velocity
from oavat_drivers.geometry import Camera, Pose, wrap_angle
from oavat_drivers.kinematics import COLLISION_RADIUS_M
from oavat_drivers.sim.figure_ids import RESERVED_FIGURE_ID_COUNT
from oavat_drivers.sim.options import SimConfig
from oavat_drivers.simulation.actors.actor import PERSON_RADIUS_M, Actor, create_person
from oavat_drivers.simulation.external_pose import ExternalPoseAircraft
from oavat_drivers.simulation.figures.canvas import Canvas
from oavat_drivers.simulation.figures.meshes import attach_node
from oavat_drivers.simulation.scenery.shapes import create_disc
from oavat_drivers.simulation.simulation import Simulation
from oavat_drivers.simulation.solids import Solid, SolidIndex

CHARACTER_NAME = "targetbp"
DRONE_NAME = "BP_Drone01_C_1"
CHARACTER_ORIGIN_HEIGHT_M = 0.9
START_HEIGHT_M = 1.5
EYE_HEIGHT_M = 0.64
"""Unreal's default `APawn.BaseEyeHeight`: the height of camera 0 above the player's pawn."""
MIN_FLYING_HEIGHT_M = 0.5


@dataclass
class Pawn:
    """A controllable object with a camera. It can be teleported or given a velocity, and collides with
    scenery.
    """

    pose: Pose
    velocity: Velocity = field(default_factory=Velocity)
    has_collided: bool = False
    is_autonomous: bool = True
    """A blueprint ignores `set_move` until `set_random 0`."""
    camera_offset: Pose = field(default_factory=Pose)
    """Camera position in the pawn's body frame."""
    camera: Camera = field(default_factory=lambda: Camera(640, 480, math.radians(90)))

    @property
    def camera_pose(self) -> Pose:
        return Pose(
            *self.pose.to_local(self.camera_offset.point), self.pose.z + self.camera_offset.z, self.pose.yaw
        )

    def move_to(self, goal: Pose, solids: SolidIndex) -> None:
        """Move to `goal`. If the path is blocked, only rotate, and set `has_collided`."""
        start, end = (*self.pose.point, self.pose.z), (*goal.point, goal.z)
        self.has_collided = (
            goal.z < 0 or solids.is_within_radius(end, COLLISION_RADIUS_M) or solids.cast_ray(start, end) < 1
        )
        self.pose = replace(self.pose, yaw=goal.yaw) if self.has_collided else goal

    def step(self, dt: float, solids: SolidIndex) -> None:
        pose, velocity = self.pose, self.velocity
        if velocity != Velocity():
            point = pose.to_local((velocity.forward * dt, velocity.left * dt))
            self.move_to(
                Pose(*point, pose.z + velocity.up * dt, wrap_angle(pose.yaw + velocity.yaw_rate * dt)), solids
            )


class EmulatedGame(Simulation):
    """A simulation whose objects are addressed by their Unreal names.

    People follow their scenario until they are possessed. The camera that rendered last acts as the aircraft.
    """

    def __init__(self, options: SimConfig, seed: int) -> None:
        super().__init__(options, seed)
        self.aircraft = ExternalPoseAircraft()
        self.cameras = [
            Pawn(Pose(z=START_HEIGHT_M - EYE_HEIGHT_M), camera_offset=Pose(z=EYE_HEIGHT_M)),
            Pawn(Pose(z=CHARACTER_ORIGIN_HEIGHT_M)),
            Pawn(Pose(z=START_HEIGHT_M)),
        ]
        self.blueprints = {CHARACTER_NAME: self.cameras[1], DRONE_NAME: self.cameras[2]}
        self.people = {f"targetbp{index}": actor for index, actor in enumerate(self.actors, 2)}
        self.scenery = {f"Block_{index}": solid for index, solid in enumerate(self.world.solids.items)}
        self._possessed_pawns: dict[str, Pawn] = {}
        self._viewer = self.cameras[0]

    def possess_pawn(self, name: str) -> Pawn:
        """Return the pawn that controls the object `name`. A person stops following the scenario."""
        if name in self.people and name not in self._possessed_pawns:
            self._possessed_pawns[name] = Pawn(self.get_pose(name))
            self.people[name].step = lambda step_input: None  # type: ignore[method-assign]
        return (self.blueprints | self._possessed_pawns)[name]

    def get_pose(self, name: str) -> Pose:
        pawn = self.blueprints.get(name) or self._possessed_pawns.get(name)
        return pawn.pose if pawn else replace(self.people[name].pose, z=CHARACTER_ORIGIN_HEIGHT_M)

    def get_bounds(self, name: str) -> Solid:
        if name in self.scenery:
            return self.scenery[name]
        return Solid(create_disc(PERSON_RADIUS_M), 0, 2 * CHARACTER_ORIGIN_HEIGHT_M).transform_to(
            self.get_pose(name)
        )

    def spawn_character(self, name: str) -> None:
        figure_id = RESERVED_FIGURE_ID_COUNT + len(self.actors)
        self.people[name] = actor = Actor(
            figure_id, create_person(figure_id), Pose(-5, -5), self.world.weather
        )
        self.actors.append(actor)
        attach_node(self._canvas.scene, actor.node)

    def step(self, dt: float) -> None:
        for pawn in (*self.cameras, *self._possessed_pawns.values()):
            pawn.step(dt, self.world.solids)
        self._sync_poses()
        super().step(dt)

    def render_lit(self, viewer: Pawn) -> Image:
        self._select_viewer(viewer)
        return self.render_image()

    def render_object_mask(self, viewer: Pawn) -> Image:
        """Render each person who is more than half visible as a filled box in that person's mask colour."""
        self._select_viewer(viewer)
        mask = np.zeros((self.camera.height, self.camera.width, 3), np.uint8)
        for name, actor in self.people.items():
            if self.compute_visibility(actor).visible_fraction > 0.5 and (
                box := self.compute_bounding_box(actor)
            ):
                left, top, right, bottom = np.clip(
                    [*box[:2], box[0] + box[2], box[1] + box[3]], 0, None
                ).astype(int)
                mask[top:bottom, left:right] = self.get_mask_colour(name)
        return mask

    def get_mask_colour(self, name: str) -> tuple[int, int, int]:
        index = list(self.people).index(name)
        return 255, 10 * (index % 25), 10 * (index // 25)

    def _sync_poses(self) -> None:
        for name, pawn in self._possessed_pawns.items():
            self.people[name].pose = replace(pawn.pose, z=0.0)
        self.aircraft.pose = camera_pose = self._viewer.camera_pose
        self.aircraft.phase = Phase.GUIDED if camera_pose.z > MIN_FLYING_HEIGHT_M else Phase.GROUND

    def _select_viewer(self, viewer: Pawn) -> None:
        self._viewer, self.camera = viewer, viewer.camera
        self._sync_poses()
        self.actor_solids = self._build_actor_solids()
        if (self._canvas.width, self._canvas.height) != (self.camera.width, self.camera.height):
            self._canvas.close()
            self._canvas = Canvas(self.camera.width, self.camera.height)
            self.world.attach_to_canvas(self._canvas)
            for actor in self.actors:
                attach_node(self._canvas.scene, actor.node)
