"""Pose hypotheses for like parts that are packed side by side in rows and columns.

Their tops make one face, in which the seams are too narrow to give outline points, so neither voting nor ICP can find
an inner part. But the rectangle round that face is a whole number of parts long and wide, which places them all.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from gpurange.recognition import parameters
from gpurange.recognition.hypotheses import Proposal
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.models import Model
from gpurange.recognition.region_image import FIRST_FACE, RegionImage
from gpurange.recognition.sample_points import SamplePoints
from gpurange.recognition.stacks import is_walled_in
from gpurange.recognition.verify import Fit, is_on_model
from gpurange_kernels.hypotheses import SamplePoint
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns
from gpurange_kernels.vectors import perpendicular

_HALF_TURN = np.diag([-1.0, -1.0, 1.0])


class _Top(NamedTuple):
    """A level face. Lengths are millimetres."""

    axes: Array
    """(3, 3): the rows are the sides of the smallest rectangle round it, and the support's normal."""
    places: Array
    """(2, cells), along the first two."""
    level: float
    """Along the third."""


def layer_poses(
    region: int, image: RegionImage, samples: SamplePoints, tables: ModelTables, longest: float
) -> list[Proposal]:
    """A search for each place in each layer that would fill a level face. `longest` is the largest part's diameter."""
    if image.support is None or not image.is_crowd:
        return []
    proposals, least_length = [], parameters.OVERSIZE * longest
    for faces in _levels(image, least_length):
        first = _top(image, faces[:1])
        if np.hypot(*np.ptp(first.places, axis=1)) <= least_length:  # the top of one part, which voting finds
            continue
        # Wide seams may part a layer into several faces; but other things may be as high as one that is a whole layer.
        together = _fillings(region, image, samples, tables, _top(image, faces)) if len(faces) > 1 else []
        proposals += together or _fillings(region, image, samples, tables, first)
    return proposals


def without_neighbours(tables: ModelTables, fit: Fit) -> Array:
    """A fit's sample points, less those of its neighbours' walls, which would pass for a larger part's."""
    own = is_on_model(tables.surfaces, fit.model, fit.pose[None], fit.points, 2 * fit.assessment.tolerance)
    return fit.points[own] if own.any() else fit.points


def _levels(image: RegionImage, least_length: float) -> Iterator[Array]:
    """For each height at which a level face may be longer than this: that face, and then the others as high."""
    assert image.support is not None
    windows = ndimage.find_objects(image.faces, len(image.cells) - 1)
    lengths = np.array([0, *(np.hypot(*image.faces[window].shape) if window else 0 for window in windows)]) * image.cell
    if not (lengths[FIRST_FACE:] > least_length).any():
        return
    means, squares = _height_sums(image.faces, image.points, image.support.normal, len(lengths)) / image.cells.clip(1)
    is_left = (squares - means**2 < image.tolerance**2) & (image.cells >= image.fewest_cells)
    is_left[:FIRST_FACE] = False
    longest_first = np.argsort(-lengths, kind="stable")
    for face in longest_first[lengths[longest_first] > least_length]:
        if is_left[face]:
            as_high = is_left & (np.abs(means - means[face]) < image.tolerance)
            is_left &= ~as_high
            yield longest_first[as_high[longest_first]]


@host
def _height_sums(faces: Array, points: Array, up: Array, count: int) -> Array:
    """(2, count): for each face, the sum of its cells' heights and of their squares."""
    sums = np.zeros((2, count))
    for y in range(faces.shape[0]):
        for x in range(faces.shape[1]):
            if faces[y, x] >= FIRST_FACE:
                height = up[0] * points[0, y, x] + up[1] * points[1, y, x] + up[2] * points[2, y, x]
                sums[0, faces[y, x]] += height
                sums[1, faces[y, x]] += height * height
    return sums


def _top(image: RegionImage, faces: Array) -> _Top:
    assert image.support is not None
    is_chosen = np.zeros(len(image.cells), bool)
    is_chosen[faces] = True
    cells = np.flatnonzero(is_chosen.take(image.faces))
    points = image.points.reshape(3, -1).take(cells, axis=1).astype(float)
    ends_a_run = (np.diff(cells, prepend=-2) != 1) | (np.diff(cells, append=-2) != 1)  # only those can be on the hull
    ends_a_run[:3] = True  # Qhull needs three, and a face may be a single run
    axes = _rectangle_axes(points[:, ends_a_run], image.support.normal)
    return _Top(axes, axes[:2] @ points, float((axes[2] @ points).mean()))


def _fillings(region: int, image: RegionImage, samples: SamplePoints, tables: ModelTables, top: _Top) -> list[Proposal]:
    """Of the rectangle round a top, by each resting pose that is as high as it is or, in a bin, lower."""
    assert image.support is not None
    proposals, rests = [], tables.rests
    for rest, lift in enumerate((top.level - image.support.offset - rests.heights).tolist()):
        if abs(lift) < 2 * image.tolerance or (lift > 0 and is_walled_in(image, lift)):
            model = rests.models.item(rest)
            for turn, size in _square_turns(tables.models[model], rests.frames[rest, 2]):
                middles = _middles(top, size, image)
                proposals += _proposals(region, samples, top, model, tables.models[model], turn, size, middles)
    return proposals


def _rectangle_axes(points: Array, up: Array) -> Array:
    """The smallest rectangle round (3, n) points has a side along an edge of their convex hull."""
    first = np.array(perpendicular(tuple(up.tolist())))
    plane = np.array([first, np.cross(up, first)])
    hull = ConvexHull((plane @ points).T, qhull_options="QJ")  # joggled, since the points may be in a line
    corners, across = hull.points[hull.vertices], hull.equations[:, :2]
    along = across[:, ::-1] * (1, -1)
    side = along[(np.ptp(corners @ across.T, axis=0) * np.ptp(corners @ along.T, axis=0)).argmin()] @ plane
    return np.array([side, np.cross(up, side), up])


def _square_turns(model: Model, up: Array) -> Iterator[tuple[Array, Array]]:
    """The two rotations, a quarter turn apart, that take `up` to z and set the model's bounding box square to x and y;
    each with the size of the box then. There are none if the box does not lie on a side."""
    edges, size = model.box.pose[:3, :3].T, model.box.size
    upright = int(np.abs(edges @ up).argmax())
    if abs(edges[upright] @ up) > np.cos(parameters.LEVEL):
        z = edges[upright] * np.sign(edges[upright] @ up)
        for x, y in itertools.permutations(k for k in range(3) if k != upright):
            yield np.array([edges[x], np.cross(z, edges[x]), z]), size[[x, y, upright]]


def _middles(top: _Top, size: Array, image: RegionImage) -> Array:
    """(n, 2): those of the boxes of this size that fill the face. A place from which a part was picked is left out.

    There are none unless most places are full. In a heap, unrelated parts lie at one height, and some fit any lattice.
    """
    xs, ys = (_row(top.places[axis], size[axis], image) for axis in range(2))
    if not 1 < len(xs) * len(ys) <= parameters.MOST_IN_A_LAYER:
        return np.zeros((0, 2))
    cols, rows = (np.searchsorted((row[1:] + row[:-1]) / 2, top.places[axis]) for axis, row in enumerate((xs, ys)))
    cells = np.bincount(cols * len(ys) + rows, minlength=len(xs) * len(ys))
    is_full = 2 * cells > cells.max()
    return np.array(list(itertools.product(xs, ys)))[is_full & (2 * is_full.sum() > len(cells))]


def _row(places: Array, width: float, image: RegionImage) -> Array:
    """The middles of evenly spaced parts that span these places, or none.

    The parts must be flush, or else the scan must show the seams between them. Otherwise a plain slab would be taken
    for whichever parts nearly fill it.
    """
    start, length = places.min(), np.ptp(places)
    error = image.tolerance + image.cell
    count = int((length + error) / width)
    slack = length - count * width
    if count < 2:
        return np.array([start + length / 2] if count and slack < error else [])
    seam = slack / (count - 1)
    if slack > error:
        from_seam = np.abs((places - start - width / 2) % (width + seam) - (width + seam) / 2)
        in_seams, beside = np.histogram(from_seam, (0, seam / 2, seam))[0]
        if 2 * in_seams >= beside:  # a slab has as many in each
            return np.zeros(0)
    return start + width / 2 + (width + seam) * np.arange(count)


def _proposals(
    region: int, samples: SamplePoints, top: _Top, index: int, model: Model, turn: Array, size: Array, middles: Array
) -> list[Proposal]:
    """For each place, the model either way round with its top on the face, and the sample points over its box."""
    rotations = top.axes.T @ np.array([turn, _HALF_TURN @ turn])
    places, proposals = columns(SamplePoint, samples.points).point @ top.axes[:2].T, []
    for middle in middles:
        box_middle = np.append(middle, top.level - size[2] / 2) @ top.axes
        poses = np.dstack([rotations, box_middle - rotations @ model.box.pose[:3, 3]])
        if len(near := samples.points[(np.abs(places - middle) < size[:2] / 2).all(1)]):
            proposals.append(Proposal(region, near, np.full(2, index), poses, detailed=True))
    return proposals
