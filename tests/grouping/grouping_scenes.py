"""Rendered rooms and small analytic scans, with their truth."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive

SMALL = gr.Pinhole(200, 200, 119.5, 89.5)
RAYS = SMALL.rays((180, 240)).astype(float)


def plane_depth(point, normal):
    """What SMALL sees of a plane."""
    with np.errstate(divide="ignore"):
        depth = np.dot(normal, point) / np.tensordot(normal, RAYS, 1)
    return np.where(depth > 0, depth, np.inf)


def scan(depth, noise=1.0):
    noisy = depth + np.random.default_rng(0).normal(0, noise, depth.shape)
    return gr.RangeImage.from_depth(np.where(depth > 0, noisy, 0), SMALL, scale=1)


def room_corner():
    """Two walls and a floor, square to each other, that meet in (0, 300, 3000)."""
    normals = Rotation.from_euler("yx", (40, 25), degrees=True).as_matrix().T * [[1], [-1], [-1]]
    normals *= -np.sign(normals[:, 2:])
    return np.min([plane_depth((0, 300, 3000), normal) for normal in normals], axis=0), normals


def between(structure, first, second):
    """The relation of the faces at two pixels, or None."""
    faces = tuple(sorted(int(structure.scene.labels[pixel]) for pixel in (first, second)))
    return next((relation for relation in structure.relations if relation.faces == faces), None)


def joined(structure):
    return [group for group in structure.groups if len(group.faces) > 1]


def box(size, at, turn=0.0, cut=False):
    return Primitive("box", tuple(size), at=tuple(at), rotate=(0.0, turn, 0.0), cut=cut)


class Room(NamedTuple):
    image: gr.RangeImage
    walls: dict
    """For each wall, floor and ceiling in view: its normal, its distance from the camera and the mask of its pixels."""


def furnished_room(seed, shape=(480, 640)):
    """Seen from one end, with pillars, a cupboard, a table and a crate. In the room's frame y is down."""
    random = np.random.default_rng(seed)
    width, height, length = random.uniform((2800, 2400, 4000), (3800, 2800, 5000))
    size, floor, far = np.array([width, height, length]), height / 2, length / 2
    shell = gr.Solid("shell", (box(size + 200, (0, 0, 0)), box(size, (0, 0, 0), cut=True)))
    things = []
    for side in (-1, 1):
        thick, x, z = random.uniform((150, 200, -500), (350, width / 2 - 400, far - 600))
        at = (side * x, 0, z)
        round_pillar = Primitive("cylinder", (thick, thick, height), (thick / 2,) * 2, at, (90, 0, 0))
        things.append(round_pillar if random.random() < 0.3 else box((thick, height, thick), at, random.uniform(0, 90)))
    wide, tall, deep, x = random.uniform((600, 900, 350, -800), (1000, 2000, 600, 800))
    things.append(box((wide, tall, deep), (x, floor - tall / 2, far - deep / 2)))
    x, z = random.uniform((-700, 0), (700, 900))
    things.append(box((1100, 40, 700), (x, floor - 740, z)))
    things += [box((60, 720, 60), (x + i, floor - 360, z + j)) for i in (-500, 500) for j in (-300, 300)]
    things.append(box((450, 450, 450), (random.uniform(-900, 900), floor - 225, far - 1200), random.uniform(0, 90)))
    turn = Rotation.from_euler("yxz", random.uniform((-12, 0, -3), (12, 12, 3)), degrees=True).as_matrix()
    eye = np.array([random.uniform(-300, 300), floor - 1400, 200 - far])
    pose, focal = rigid(turn, -turn @ eye), 525 * shape[1] / 640
    camera = gr.Pinhole(focal, focal, (shape[1] - 1) / 2, (shape[0] - 1) / 2)
    truth = gr.render([shell, gr.Solid("things", tuple(things))], [pose, pose], camera, shape, device="cpu")
    depth = depth_camera(truth.depth, focal, random)
    points, walls = np.moveaxis(camera.rays(shape) * truth.depth, 0, 2) @ turn + eye, {}
    for axis, side in itertools.product(range(3), (-1, 1)):
        mask = truth.mask(0) & (np.abs(side * points[..., axis] - size[axis] / 2) < 0.5) & (depth > 0)
        if mask.mean() > 0.02:
            walls[axis, side] = -side * turn[:, axis], size[axis] / 2 - side * eye[axis], mask
    return Room(gr.RangeImage.from_depth(depth, camera, scale=1), walls)


def depth_camera(depth, focal, random):
    """Structured light: correlated noise and steps in disparity, so 1.4 mm at 1 m and 23 mm at 4 m; and shadows."""
    blotches = ndimage.gaussian_filter(random.normal(size=depth.shape), 1.5)
    inverse = 1 / depth + 1.2e-6 * blotches / blotches.std()
    measured = 1 / (np.round(inverse / 2.85e-6) * 2.85e-6)
    projected = np.arange(depth.shape[1]) - 75 * focal / depth
    lit = projected <= np.minimum.accumulate(projected[:, ::-1], axis=1)[:, ::-1]
    return np.where(lit & (random.random(depth.shape) > 0.003), measured, 0).round().astype(np.uint16)


class Wall(NamedTuple):
    whole: bool
    """Whether all its pieces of 0.1% of the image or more are in one group."""
    pure: bool
    """Whether that group has no such piece of anything else."""
    pieces: int
    plane: gr.Plane


def walls_found(room, structure):
    scene, found = structure.scene, {}
    pixels = np.r_[0, scene.face_table["pixels"]]
    for key, (_, _, mask) in room.walls.items():
        shared = np.bincount(scene.labels[mask], minlength=len(pixels))
        large = set(np.flatnonzero(pixels >= mask.size / 1000).tolist())
        pieces = {label for label in large if shared[label] > pixels[label] / 2}
        group = max(structure.groups, key=lambda group, shared=shared: shared[list(group.faces)].sum())
        faces = set(group.faces)
        found[key] = Wall(pieces <= faces, faces & large <= pieces, len(pieces), group.plane)
    return found


def wall_errors(room, found):
    """In the angle between each two walls, in degrees, and in the distance between opposite ones, as a share of it."""
    angles, distances = [], []
    for first, second in itertools.combinations(found, 2):
        a, b = found[first].plane, found[second].plane
        true_cosine = room.walls[first][0] @ room.walls[second][0]
        angles.append(np.degrees(abs(np.arccos(np.dot(a.normal, b.normal)) - np.arccos(max(true_cosine, -1)))))
        if first[0] == second[0]:
            apart = np.dot(np.subtract(b.point, a.point), np.subtract(a.normal, b.normal)) / 2
            distances.append(abs(apart / (room.walls[first][1] + room.walls[second][1]) - 1))
    return angles, distances
