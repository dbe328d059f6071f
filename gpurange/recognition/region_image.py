"""A region of a scan as an image on an ideal screen, and the images of a batch's regions end to end."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.motions import rigid
from gpurange.geometry.rasterizer import Screen
from gpurange.recognition import parameters
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.ragged import Ragged, joined
from gpurange.recognition.region_cells import FIRST_FACE as FIRST_FACE
from gpurange.recognition.region_cells import LOOSE as LOOSE
from gpurange.recognition.regions import Region
from gpurange.recognition.resampling import PartSizes, Resampled, resample
from gpurange.segmentation import tables
from gpurange_kernels.hypotheses import RegionGeometry, RegionImages, RegionLayout
from gpurange_kernels.runtime.device import Device, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, width

_CORRELATIONS, _SPOILT_SHARES = np.transpose(list(parameters.SPOILT_RIM.items())).copy()
_NO_TURN = np.eye(3)


class Border(NamedTuple):
    """Where two faces of a region touch. A face outside the region is 0."""

    first: int
    second: int
    kind: int
    length: int
    """In cells."""


JUMP, CONCAVE, CONVEX = range(3)
"""Kinds of Border. A smooth one counts as convex: two objects meet in neither."""
Borders = Annotated[Array, Axes("borders", Border)]


class RegionImage:
    """Each cell holds one of the scan's points. Make them with `region_images`. Lengths are millimetres.

    Attributes
    ----------
    depth, faces, inside : (rows, cols) arrays
        Each cell's depth or NaN, its face, and whether it has one.
    labels, cells : (faces,) arrays
        Each face's label in the scene, and its number of cells.
    area, pixels : int
        The region's cells, and its pixels in the scan.
    is_crowd : bool
        Whether it is too large to be one part.
    turn : (3, 3) array
        From the sensor's frame to the screen's.
    support : Support or None
        In the screen's frame.
    cell, tolerance : float
        A cell's width, and how far a true point may seem to lie from its surface.
    fewest_cells : float
        Of an object.
    spoilt_rim : float
        See `parameters.SPOILT_RIM`.
    """

    def __init__(self, foreground: Foreground, region: Region, resampled: Resampled, spoilt_rim: float) -> None:
        sampling, lens, cells, scattering = resampled
        self.foreground, self.region, self.resampled, self.spoilt_rim = foreground, region, resampled, spoilt_rim
        self.depth, self.faces, self.inside, self.labels, self.cells, self.area, self.bounds = cells
        self.pixels, self.is_crowd, self.sigma = sampling.pixels, sampling.is_crowd, sampling.sigma
        self.support, self.turn, distance = foreground.support_near(region), _NO_TURN, sampling.middle[2]
        if scattering is not None:
            self.turn, distance = scattering.turn, math.hypot(*sampling.middle)
            self.support = self.support and self.support._replace(normal=self.turn @ self.support.normal)
        support = self.support
        self.support_row = (*support.normal.tolist(), support.offset, support.roughness) if support else (0.0,) * 5
        """For tables: the support's normal, offset and roughness, or zeros."""
        self.cell = (distance if foreground.central else 1.0) / math.sqrt(abs(lens.fx * lens.fy))
        self.tolerance = math.hypot(parameters.NOISE_SIGMAS * self.sigma, self.cell / 2)
        smallest_face = foreground.scene.config.min_face_pixels * self.area / self.pixels
        self.fewest_cells = max(smallest_face, parameters.FEWEST_CELLS)

    @classmethod
    def of(cls, foreground: Foreground, region: Region) -> "RegionImage":
        """Of a region that holds one object."""
        return region_images([(foreground, region)], PartSizes(math.inf, math.inf))[0]

    @lazy
    def screen(self) -> Screen:
        lens = self.resampled.lens
        return Screen(bool(lens.central), lens.fx, lens.fy, lens.cx, lens.cy, self.depth.shape)

    @lazy
    def points(self) -> Array:
        """(3, rows, cols) in the screen's frame, NaN where there is no return."""
        return self.resampled.points()

    @property
    def to_input(self) -> Array:
        """4 x 4, from the screen's frame to the input's."""
        pose = self.foreground.image.pose
        return pose if self.resampled.scattering is None else pose @ rigid(self.turn.T, np.zeros(3))

    @lazy
    def borders(self) -> Array:
        scene = self.foreground.scene
        rows = scene.boundary_table
        return _borders(rows, self.labels, len(scene.face_table), math.sqrt(self.area / self.pixels))

    def at_pixels(self, values: Array) -> Array:
        """An image of the cells' values, over the region's window in the scan."""
        if self.resampled.scattering is None:
            taken = self.resampled.sampling.rows, self.resampled.sampling.cols
            rows, cols = (
                np.minimum((np.arange(side.start, side.stop) - first + step // 2) // step, length - 1)
                for side, (first, _, step), length in zip(self.region.window, taken, values.shape, strict=True)
            )
            return values[rows].take(cols, 1)
        points = np.nan_to_num(np.tensordot(self.turn, self.foreground.points(self.region.window), 1))
        rows, cols = (
            np.clip(np.rint(place), 0, length - 1).astype(int)
            for place, length in zip(self.screen.project(points), self.screen.shape, strict=True)
        )
        return values[rows, cols]


def region_images(regions: Iterable[tuple[Foreground, Region]], parts: PartSizes) -> list[RegionImage]:
    """With one compiled call for each scan."""
    images = []
    for foreground, pairs in itertools.groupby(regions, lambda pair: pair[0]):
        own = [region for _, region in pairs]
        spoilt_rim = float(np.interp(foreground.scene.noise.correlated, _CORRELATIONS, _SPOILT_SHARES))
        for region, resampled in zip(own, resample(foreground, own, parts), strict=True):
            images.append(RegionImage(foreground, region, resampled, spoilt_rim))
    return images


class RegionFacts(NamedTuple):
    """What host stages need of a RegionImage, besides what the kernels do."""

    is_crowd: float
    has_background: float
    spoilt_rim: float
    bounds: tuple[float, float, float, float]


class RegionTables(NamedTuple):
    """The images of a batch's regions, as host stages take them."""

    layout: Annotated[Array, Axes("regions", RegionLayout)]
    geometry: Annotated[Array, Axes("regions", RegionGeometry)]
    facts: Annotated[Array, Axes("regions", RegionFacts)]
    depth: Array
    inside: Array
    faces: Array
    """The last three have a number for each cell."""
    face_cells: Ragged

    @classmethod
    def of(cls, images: Sequence[RegionImage]) -> "RegionTables":
        firsts = itertools.accumulate((image.depth.size for image in images), initial=0)
        geometry = [(*one.resampled.lens, *one.support_row[:4], one.tolerance, one.cell) for one in images]
        facts = [(one.is_crowd, one.foreground.has_background, one.spoilt_rim, *one.bounds) for one in images]
        spare = 2 * len(images[-1].depth) + 3  # cells, for the neighbours of one in a tiny image
        return cls(
            layout=np.array([(first, *one.depth.shape) for one, first in zip(images, firsts, strict=False)], np.int32),
            geometry=np.array(geometry, float),
            facts=np.array(facts, float),
            depth=joined([*(image.depth for image in images), np.full(spare, np.nan, np.float32)], np.float32),
            inside=joined([*(image.inside for image in images), np.zeros(spare, np.uint8)], np.uint8),
            faces=joined([image.faces for image in images], np.int32),
            face_cells=Ragged.of([image.cells for image in images], np.int64),
        )

    def upload(self, device: Device) -> RegionImages:
        """As the kernels take them."""
        return RegionImages(
            *map(device.upload, (self.layout, self.geometry.astype(np.float32), self.depth, self.inside))
        )


def image_in(cells: Array, layout: RegionLayout) -> Array:
    """For host stages: one region's (rows, cols) view of an array that has a number for each cell of a batch."""
    return cells[layout.first_cell : layout.first_cell + layout.rows * layout.cols].reshape(layout.rows, layout.cols)


_JUMP_EDGE, _SMOOTH_EDGE = tables.JUMP, tables.SMOOTH


@host
def _borders(boundaries: Array, labels: Array, count: int, cells_a_pixel: float) -> Array:
    face_of = np.zeros(count + 1, np.int64)
    for face in range(FIRST_FACE, len(labels)):
        face_of[labels[face]] = face
    borders: Borders = np.empty((len(boundaries), width(Border)), np.int64)
    found = 0
    for row in boundaries:
        first, second = face_of[row["faces"][0]], face_of[row["faces"][1]]
        if first or second:
            is_convex = row["kind"] == _SMOOTH_EDGE or row["angle"] > 0
            kind = JUMP if row["kind"] == _JUMP_EDGE else CONVEX if is_convex else CONCAVE
            borders[found] = Border(first, second, kind, int(row["pixels"] * cells_a_pixel + 0.5))
            found += 1
    return borders[:found].copy()
