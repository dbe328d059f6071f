"""Generated parts, in millimetres."""

import functools

import numpy as np

from gpurange.geometry.meshes import Mesh
from gpurange.geometry.solids import Primitive, Solid
from gpurange_kernels.runtime.language import Array

_SEED = 20_270_102
_ROUND = 48  # sides of a polygon that stands for a circle


@functools.cache
def stepped_parts() -> dict[str, Mesh]:
    """Ten parts, each a base with a boss, round or polygonal. They lie on z = 0 and rise toward -z.

    They are built without the mesh libraries, which a GPU's machine may lack.
    """
    random, meshes = np.random.default_rng(_SEED), {}
    for number, sides in enumerate((3, 4, 5, 6, _ROUND) * 2):
        angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
        radius, aspect = random.uniform((40, 0.6), (65, 1))
        outline = radius * np.column_stack([np.cos(angles), np.sin(angles) * (1 if sides == _ROUND else aspect)])
        base_height, boss_height, boss_scale = random.uniform((15, 15, 0.4), (35, 35, 0.7))
        top, top_scale = base_height + boss_height, boss_scale * (1 if number < 5 else 0.4)  # five bosses taper
        rings = [(0, 0), (1, 0), (1, base_height), (boss_scale, base_height), (top_scale, top), (0, top)]
        meshes[f"part-{number}"] = _lofted(outline, rings)
    return meshes


def _lofted(outline: Array, rings: list[tuple[float, float]]) -> Mesh:
    """The surface through copies of an outline, each at a scale and a height."""
    sides = len(outline)
    vertices = np.concatenate([np.column_stack([scale * outline, [-height] * sides]) for scale, height in rings])
    here = np.arange(len(vertices) - sides)
    beside = here - here % sides + (here + 1) % sides
    triangles = np.hstack([[here, beside + sides, beside], [here, here + sides, beside + sides]]).T
    return Mesh(vertices, triangles)


def machined_part(random: np.random.Generator) -> Mesh:
    """A random block or drum of up to 90 mm, with two bosses or ribs and two holes or slots."""
    length, width, height = random.uniform((45, 30, 12), (90, 60, 35))
    if random.random() < 0.7:
        body = Primitive("box", (length, width, height))
    else:
        body = Primitive("cylinder", (width, width, length), (width / 2, width / 2))
    primitives = [body]
    for cut in (False, False, True, True):
        radius, reach = random.uniform(4, 10), random.uniform(25, 55)
        at = tuple(random.uniform(-0.4, 0.4, 3) * body.size)
        rotate = [(0, 0, 0), (90, 0, 0), (0, 90, 0)][random.integers(3)]
        shape = str(random.choice(["box", "cylinder"]))
        primitives.append(Primitive(shape, (2 * radius, 2 * radius, reach), (radius, radius), at, rotate, cut))
    return Mesh.of(Solid("part", tuple(primitives)))
