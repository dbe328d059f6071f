"""The demo's production cell: three parts, a camera over a belt, a damaged part and a bin. Lengths are millimetres."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from gpurange.geometry.mesh_rendering import scan_mesh
from gpurange.geometry.meshes import Mesh
from gpurange.geometry.motions import rigid
from gpurange.geometry.projections import Orthographic
from gpurange.geometry.solids import Primitive, Solid
from gpurange.image import RangeImage
from gpurange.synthetic.belts import Belt
from gpurange.synthetic.sensors import Sensor, centred_pinhole
from gpurange.synthetic.supports import open_bin
from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.runtime.language import Array, Vector

BORE, WORN_BORE, DENT_DEPTH = 20.0, 20.3, 1.0
TOLERANCE = 0.4
"""By which a surface may deviate from its CAD model."""
CHECKS = """\
[[check]]
name = "bore"
part = "plate"
measure = "diameter"
faces = [[-8, 0, 6]]
tolerance = 0.15

[[check]]
name = "boss height"
part = "plate"
measure = "distance"
faces = [[0, 18, 12], [24, 10, 20]]
tolerance = 0.1
"""

_SHAPE = (480, 640)
_BELT = Belt(Sensor(centred_pinhole(1200, _SHAPE), _SHAPE, noise=0.04, step=0.02), distance=500, tilt=12)
_BIN_LENGTH, _BIN_WIDTH, _BIN_HEIGHT, _BIN_WALL = 215.0, 150.0, 60.0, 4.0
_MOST_TILT = 22  # degrees, of a part in the bin
_TRIED_PLACES = 15  # for each part that is dropped; it takes the lowest, as if it had slid there


class Item(NamedTuple):
    """A part in the cell."""

    name: str | None
    """None for one that is not taught."""
    mesh: Mesh
    pose: Array
    """4 x 4, from the mesh to the camera."""


def _box(size: Vector, at: Vector, cut: bool = False) -> Primitive:
    return Primitive("box", size, at=at, cut=cut)


def _cylinder(diameter: float, height: float, at: Vector, cut: bool = False) -> Primitive:
    return Primitive("cylinder", (diameter, diameter, height), (diameter / 2, diameter / 2), at, cut=cut)


def _mesh(*primitives: Primitive) -> Mesh:
    return Mesh.of(Solid("part", primitives))


def _plate(bore: float) -> list[Primitive]:
    body, notch = _box((76, 52, 12), (0, 0, 6)), _box((16, 14, 30), (32, -21, 6), cut=True)
    return [body, notch, _cylinder(16, 20, (24, 10, 10)), _cylinder(bore, 40, (-18, 0, 6), cut=True)]


def cad_models() -> dict[str, Mesh]:
    """Each stands on z = 0."""
    bolt_holes = [_cylinder(7, 30, (x, y, 4), cut=True) for x, y in ((21, 0), (0, 21), (-21, 0), (0, -21))]
    hub = _cylinder(56, 8, (0, 0, 4)), _cylinder(28, 20, (0, 0, 10)), _cylinder(14, 60, (0, 0, 10), cut=True)
    arms = _box((70, 22, 10), (0, 0, 5)), _box((20, 44, 10), (25, 11, 5)), _box((12, 22, 24), (-29, 0, 12))
    return {
        "plate": _mesh(*_plate(BORE)),
        "flange": _mesh(*hub, *bolt_holes),
        "bracket": _mesh(*arms, _cylinder(10, 30, (25, 22, 5), cut=True)),
    }


def stranger() -> Mesh:
    return _mesh(_box((64, 18, 14), (0, 0, 7)), _box((18, 64, 14), (0, 0, 7)), _cylinder(14, 24, (0, 0, 12)))


def damaged_plate() -> Mesh:
    """Its bore is `WORN_BORE` wide, and its top has a dent `DENT_DEPTH` deep and 13 mm across."""
    radius = 22.0
    ball = Primitive("sphere", (2 * radius,) * 3, (radius, radius), (6, -12, 12 + radius - DENT_DEPTH), cut=True)
    body, *features = _plate(WORN_BORE)
    return _mesh(body, ball, *features)


def on_belt(parts: Sequence[tuple[str | None, Mesh]], random: np.random.Generator) -> list[Item]:
    """Up to four parts, lying apart at random turns."""
    places = [(-62, 0), (62, 0)] if len(parts) <= 2 else [(-62, 46), (62, 46), (-62, -48), (62, -48)]
    return [
        Item(name, mesh, _BELT.place(mesh, (0, 0, 1), random.uniform(0, 360), x + random.uniform(-12, 12), y))
        for (name, mesh), (x, y) in zip(parts, places, strict=False)
    ]


def empty_bin() -> Item:
    return Item(None, Mesh.of(open_bin(_BIN_LENGTH, _BIN_WIDTH, _BIN_HEIGHT, _BIN_WALL)), _BELT.pose)


def in_bin(parts: Sequence[tuple[str, Mesh]], random: np.random.Generator) -> list[Item]:
    """Each part is tilted at random and lowered until it touches the heap. This is no physics: none tips over."""
    shape = round(_BIN_WIDTH), round(_BIN_LENGTH)  # of the heap's heights, in cells of a millimetre
    heap, items = np.full(shape, _BIN_WALL), []
    for name, mesh in parts:
        tries = []
        for _ in range(_TRIED_PLACES):
            angles = random.uniform(0, (360, _MOST_TILT, 360))
            turn = Rotation.from_euler("zxz", angles, degrees=True).as_matrix()
            turned = mesh.vertices @ turn[:2].T
            x, y = random.uniform(2 * _BIN_WALL - turned.min(0), shape[::-1] - turned.max(0) - 2 * _BIN_WALL)
            underside = _heights(mesh, rigid(turn, (x, y, 0)), shape, from_above=False)
            tries.append(rigid(turn, (x, y, np.nanmax(heap - underside))))
        pose = min(tries, key=lambda pose: pose[2, 3])
        heap = np.fmax(heap, _heights(mesh, pose, shape, from_above=True))
        items.append(Item(name, mesh, _BELT.pose @ rigid(np.eye(3), (-_BIN_LENGTH / 2, -_BIN_WIDTH / 2, 0)) @ pose))
    return items


def _heights(mesh: Mesh, pose: Array, shape: tuple[int, int], *, from_above: bool) -> Array:
    """The z of a posed mesh's top or underside at whole millimetres of x and y; NaN beside it."""
    sign, distance = -1 if from_above else 1, 1000
    looking = rigid(np.diag([1, sign, sign]), (0, 0, distance))
    depth = scan_mesh(mesh, looking @ pose, Orthographic(1, sign), shape, CPU).depth
    return np.where(np.isfinite(depth), sign * (depth - distance), np.nan)


def scan(items: Sequence[Item], random: np.random.Generator) -> RangeImage:
    """What the camera sees of the belt with these things on it."""
    return _BELT.sensor.scan(_BELT.depth([item.mesh for item in items], [item.pose for item in items]), random)
