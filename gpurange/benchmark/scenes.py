"""Generated inputs: parts on a belt, at any resolution. They need nothing but NumPy, SciPy and Numba."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpurange.geometry.meshes import Mesh
from gpurange.geometry.projections import Orthographic, Pinhole
from gpurange.image import RangeImage
from gpurange.synthetic.rendering import render
from gpurange.synthetic.views import view
from gpurange_kernels.runtime.language import Array

SIZES = {"128x128": (128, 128), "640x480": (480, 640), "1280x720": (720, 1280), "2448x2048": (2048, 2448)}
HEIGHT_MAP = (8000, 3200)
SCALE = 0.25
"""Millimetres a count."""
PARTS_IN_VIEW = 3
_BELT_DEPTH, _BELT_WIDTH, _NOISE = 740.0, 790.0, 0.5  # millimetres
_SEED = 20_270_102
_PIXELS_IN_ALL = 1 << 22  # of a size's frames, unless one frame has more


class Stream(NamedTuple):
    """Frames of one size, as a sensor would deliver them, and what makes a RangeImage of each."""

    name: str
    frames: list[Any]
    convert: Callable[[Any], RangeImage]

    def image(self, index: int = 0) -> RangeImage:
        return self.convert(self.frames[index % len(self.frames)])


@functools.cache
def parts() -> dict[str, Mesh]:
    """Ten parts, each a base with a boss, round or polygonal. They lie on z = 0 and rise toward -z."""
    random, meshes = np.random.default_rng(_SEED), {}
    for number, sides in enumerate((3, 4, 5, 6, 48) * 2):
        angles, radius = np.linspace(0, 2 * np.pi, sides, endpoint=False), random.uniform(40, 65)
        outline = radius * np.column_stack([np.cos(angles), random.uniform(0.6, 1) ** (sides < 48) * np.sin(angles)])
        base, boss, width = random.uniform((15, 15, 0.4), (35, 35, 0.7))
        rings = [(0, 0), (1, 0), (1, base), (width, base), (width * (1, 0.4)[number // 5], base + boss)]
        meshes[f"part-{number}"] = _lofted(outline, [*rings, (0, base + boss)])
    return meshes


def _lofted(outline: Array, rings: list[tuple[float, float]]) -> Mesh:
    """The surface through copies of an outline, each at a scale and a height."""
    sides = len(outline)
    vertices = np.concatenate([np.column_stack([scale * outline, [-height] * sides]) for scale, height in rings])
    here = np.arange(len(vertices) - sides)
    beside = here - here % sides + (here + 1) % sides
    triangles = np.hstack([[here, beside + sides, beside], [here, here + sides, beside + sides]]).T
    return Mesh(vertices, triangles)


def camera_for(shape: tuple[int, int]) -> Pinhole:
    """One that sees the belt's width, whatever its resolution."""
    focal = shape[1] * _BELT_DEPTH / _BELT_WIDTH
    return Pinhole(focal, focal, (shape[1] - 1) / 2, (shape[0] - 1) / 2)


def depth_frames(shape: tuple[int, int], count: int | None = None) -> Stream:
    """uint16 depths of three parts abreast. By default, as many frames, up to ten, as are quick to make."""
    camera, count = camera_for(shape), count or min(max(_PIXELS_IN_ALL // math.prod(shape), 1), 10)
    random = np.random.default_rng(_SEED)
    frames = [_counts(_clean_depth(camera, shape, number, random), random) for number in range(count)]
    convert = functools.partial(RangeImage.from_depth, camera=camera, scale=SCALE)
    return Stream(f"{shape[1]}x{shape[0]}", frames, convert)


def height_map(shape: tuple[int, int] = HEIGHT_MAP) -> Stream:
    """uint16 heights of a long stretch of the belt, on which a row of parts recurs under fresh noise."""
    (rows, cols), random = shape, np.random.default_rng(_SEED)
    pitch = _BELT_WIDTH / cols
    stretch = _clean_depth(Orthographic(pitch, pitch), (cols // 2, cols), 0, random)
    convert = functools.partial(RangeImage.from_height, pitch=(pitch, pitch), scale=SCALE)
    return Stream(f"{cols}x{rows} heights", [_counts(np.resize(2 * _BELT_DEPTH - stretch, shape), random)], convert)


def _clean_depth(camera: Any, shape: tuple[int, int], number: int, random: np.random.Generator) -> Array:
    every = list(parts().values())
    seen, poses = [every[(number + 3 * k) % len(every)] for k in range(PARTS_IN_VIEW)], []
    for k, part in enumerate(seen):
        pixel = int(shape[0] * random.uniform(0.4, 0.6)), int(shape[1] * (0.2 + 0.3 * k))
        middle = _BELT_DEPTH + part.bounds[0][2] / 2
        poses.append(view(part, camera, shape, (0, 0, random.uniform(0, 360)), distance=middle, pixel=pixel))
    return render(seen, poses, camera, shape, table=_BELT_DEPTH, device="cpu").depth.astype(np.float32)


def _counts(millimetres: Array, random: np.random.Generator) -> Array:
    noisy = millimetres + _NOISE * random.standard_normal(millimetres.shape, np.float32)
    return np.rint(noisy / SCALE).astype(np.uint16)
