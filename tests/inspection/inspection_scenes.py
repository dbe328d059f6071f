"""Parts whose every dimension is known, and scans of them with the faults of real sensors."""

import functools

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.mesh_rendering import scan_mesh
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive
from gpurange.synthetic.belts import Belt
from gpurange.synthetic.sensors import Sensor, centred_pinhole
from gpurange_kernels.runtime.device import CPU

SHAPE = (230, 240)
CAMERA = Belt(Sensor(centred_pinhole(1000, SHAPE), SHAPE, noise=0.12, step=0.05, noise_blur=0.8), 510, tilt=18)
PROFILER = Belt(Sensor(gr.Orthographic(0.25, 0.5), (230, 480), noise=0.02), 300)
BELTS = {"camera": CAMERA, "profiler": PROFILER}
HOLE, BOSS = np.array([-18.0, 6.0]), np.array([6.0, -8.0])
"""Where they are on the plate, whose top is at z = 8."""


def box(low, high, **more):
    return Primitive("box", tuple(np.subtract(high, low)), at=tuple(np.add(low, high) / 2), **more)


def rod(diameter, place, bottom, top, cut=False):
    size, at = (diameter, diameter, top - bottom), (*place, (bottom + top) / 2)
    return Primitive("cylinder", size, (diameter / 2, diameter / 2), at, cut=cut)


def mesh(*primitives):
    return gr.Mesh.of(gr.Solid("part", primitives))


def plate(hole=10.0, hole_at=HOLE, boss=12.0, step=4.0, ramp=20.0, more=()):
    """70 x 44 x 8, with a through hole, a boss 6 high, a step at one end and a ramp at the other."""
    turn = Rotation.from_euler("y", -ramp, degrees=True)
    slope = Primitive(
        "box", (30, 60, 10), at=tuple(turn.apply((0, 0, 5)) + np.array([-26, 0, 8])), rotate=(0, -ramp, 0), cut=True
    )
    parts = [box((-35, -22, 0), (35, 22, 8)), slope, box((20, -22, 0), (35, 22, 8 + step))]
    parts += [rod(boss, BOSS, 4, 14)] if boss else []
    parts += [rod(hole, hole_at, -1, 9, cut=True)] if hole else []
    return mesh(*parts, *more)


def flange(bolt_holes=(6, 6, 6, 6)):
    """A disc with a chamfered bore and four bolt holes, which are all alike unless they are given other diameters."""
    chamfer = Primitive("cone", (22, 22, 3), (8, 11), (0, 0, 6), cut=True)
    places = (20, 0), (0, 20), (-20, 0), (0, -20)
    holes = [rod(diameter, place, -1, 7, cut=True) for diameter, place in zip(bolt_holes, places, strict=True)]
    return mesh(rod(56, (0, 0), 0, 6), rod(16, (0, 0), -1, 7, cut=True), chamfer, *holes)


def pose_of(belt, yaw, x=0.0, y=0.0):
    """Of a part whose z is up and whose underside is at 0."""
    return belt.pose @ rigid(Rotation.from_euler("z", yaw, degrees=True).as_matrix(), (x, y, 0))


def part_points(belt, pose, depth):
    """(rows, cols, 3): the points at these depths in the frame of the part."""
    points = gr.RangeImage(depth.astype(np.float32), 1.0, belt.sensor.projection).points
    return (points - pose[:3, 3]) @ pose[:3, :3]


def scan(belt, parts, poses, seed=0, relief=None, lost=None):
    """With flying pixels, dropouts, no returns from steep faces, and shadows.

    `relief` and `lost` are functions of the (rows, cols, 3) points in the first part's frame: the millimetres by which
    its surface is nearer to the sensor, and the pixels that give no return.
    """
    random, depth = np.random.default_rng(seed), belt.depth(parts, poses)
    points = part_points(belt, poses[0], depth)
    if relief:
        depth = depth - relief(points) * (points[..., 2] > 0.01)
    at_jump = ndimage.maximum_filter(depth, 3) - ndimage.minimum_filter(depth, 3) > 4
    mixed = np.where(at_jump & (random.random(depth.shape) < 0.2), ndimage.uniform_filter(depth, 3), depth)
    frame = belt.sensor.measure(mixed, random).astype(np.float32) * (belt.sensor.step or 1)

    sight = depth - np.arange(len(depth))[:, None] * 1.4  # a light that falls 20 degrees from the line of sight
    missing = (sight > np.minimum.accumulate(sight) + 0.01) | (random.random(depth.shape) < 0.003)
    for part, pose in zip(parts, poses, strict=True):
        own_depth, triangles = scan_mesh(part, pose, belt.sensor.projection, depth.shape, CPU)
        seen = np.abs(own_depth - depth) < 2
        normals = part.normals[triangles[seen]] @ pose[:3, :3].T
        missing[seen] |= (normals[:, 2] > -0.2) | (normals @ (0, 0.5, 1.4) > 0)  # grazing, or turned from the light
    frame[missing | (lost(points) if lost else False)] = np.nan
    return gr.RangeImage(frame, 1.0, belt.sensor.projection)


def scan_one(belt, part, seed=0, yaw=None, **faults):
    """A scan of a part at any yaw, and its pose."""
    random = np.random.default_rng(seed)
    pose = pose_of(belt, random.uniform(0, 360) if yaw is None else yaw, *random.uniform(-3, 3, 2))
    return scan(belt, [part], [pose], seed, **faults), pose


def bump(place, height, radius=2.5):
    return lambda points: height * np.exp(-((((points[..., :2] - place) ** 2).sum(2) / radius**2) ** 2))


@functools.cache
def library():
    like = gr.RangeImage(
        CAMERA.sensor.measure(CAMERA.depth([], []), np.random.default_rng(0)), 0.05, CAMERA.sensor.projection
    )
    return gr.teach({"plate": plate(), "flange": flange()}, like=like, device="cpu")


def inspected(image, **options):
    (part,) = gr.inspect(image, library(), device="cpu", **options)
    return part


def checks_file(folder, part="plate", **checks):
    """Each check is (measure, faces, tolerance)."""
    entries = (
        f'[[check]]\nname = "{name}"\npart = "{part}"\nmeasure = "{measure}"\n'
        f"faces = {faces}\ntolerance = {tolerance}\n"
        for name, (measure, faces, tolerance) in checks.items()
    )
    path = folder / "checks.toml"
    path.write_text("".join(entries))
    return path
