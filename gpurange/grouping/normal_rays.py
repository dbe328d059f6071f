"""Rays cast in the image along the normals of each face's polygon, and what they find (Liscano, section 4.4).

A ray crosses pixels that belong to no face until it finds one. It may then go on behind whatever hides its own
face's plane, to find where that plane comes out again.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.geometry.contours import Contours, Image, PerRing, Pixel, label_at, pixel_beside
from gpurange.grouping.gaps import (
    Direction,
    FacePlane,
    Sensor,
    advanced,
    clearance,
    cosine,
    gap_area,
    measure_gap,
    ray_end,
)
from gpurange.grouping.host_scan import HostScan, depth_at, view_ray_at
from gpurange.grouping.parameters import (
    BORDER_SLACK,
    FREE_SPACE_DEPTH,
    LOOK_BEHIND_EVERY,
    LOOK_BEHIND_STRIDE,
    PARALLEL_COSINE,
    RAY_SPACING,
    SAME_PLANE_COSINE,
    SAME_PLANE_STEP,
    STRIDE_GROWTH,
)
from gpurange_kernels.runtime.device import CPU, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, In, InOut, Out, width


class GapSum(NamedTuple):
    """Its ratio is the harmonic mean of a gap's width, which follows the narrow part of the gap."""

    length: float
    length_over_width: float


class RaySums(NamedTuple):
    """What the rays of one face find of another. Each ray counts for its length of outline, in pixels."""

    source: float
    target: float
    """The labels of the face that casts, and of the face found."""
    gap_area: float
    in_front: float
    behind: float
    """The lengths along which the source is a jump in front of the target, and behind it."""
    aligned: float
    """The length along which their planes meet, each ray weighted by its `Gap.alignment`."""
    seen: GapSum
    """Over the rays that find the target first."""
    meeting: GapSum
    """Over those along which the planes meet."""
    hidden: GapSum
    """Over those that find the target in the source's plane, beyond an occluder."""


class _LastHit(NamedTuple):
    """For a target: the last face whose rays found it, and the row of that pair's sums."""

    source: int
    row: int


_RAY = np.dtype(
    [
        ("face", np.int32),  # its label less 1
        ("row", np.int32),
        ("col", np.int32),
        ("steps", np.int32),  # to the first other face
        ("down", float),
        ("across", float),
        ("length", float),  # the pixels of outline that it stands for
        ("looks_behind", bool),
        ("planes_meet", bool),  # its own and that of the first other face
    ],
    align=True,
)
_USUAL_NEIGHBOURS = 8  # of a face. If there are more, the stage is run again with a larger table.

FacePlanes = Annotated[Array, Axes("faces", FacePlane)]
PairSums = Annotated[Array, Axes("pairs", RaySums)]
_Rays = Annotated[Array, Axes("rays")]
_LastHits = Annotated[Array, Axes("faces", _LastHit)]


def cast_rays(scan: HostScan, contours: Contours, faces: FacePlanes, sensor: Sensor, look_behind: bool) -> PairSums:
    """What each face finds of each other. A pair may have more than one row, to be added up."""
    _, first_ring, face = np.unique(contours.labels, return_index=True, return_inverse=True)
    order = np.argsort(first_ring[face], kind="stable")  # face by face, and down the image, which spares the cache
    most_rays = 2 * len(contours.points) // RAY_SPACING + 1  # rounding gives a side at most twice its share
    rays = CPU.empty(most_rays * _RAY.itemsize, np.uint8).view(_RAY)
    rays = rays[: _march_rays(scan.labels, contours, order, faces, rays)]
    tables = []
    for stage in (_sum_first_hits, _sum_hidden_hits) if look_behind else (_sum_first_hits,):
        sums = np.zeros((_USUAL_NEIGHBOURS * len(faces) + 1, width(RaySums)))
        while (rows := stage(scan, faces, sensor, rays, sums)) > len(sums):
            sums = np.zeros((rows, width(RaySums)))
        tables.append(sums[:rows])
    return np.concatenate(tables)


@host
def _march_rays(
    labels: In[Image], contours: In[Contours], order: In[PerRing], faces: In[FacePlanes], rays: Out[_Rays]
) -> int:
    """Cast from each side of the rings in `order`, keep the rays that find a face, and return their number."""
    points, is_vertex, kept = contours.points, contours.is_vertex, 0
    for ring in order:
        face, first = contours.labels[ring] - 1, contours.starts[ring]
        for last in range(first + 1, contours.starts[ring + 1]):
            if not is_vertex[last]:
                continue
            dx, dy = points[last].x - points[first].x, points[last].y - points[first].y
            length = math.sqrt(dx * dx + dy * dy)
            outward = Direction(down=-dx / length, across=dy / length)
            count = int(length / RAY_SPACING + 0.5)
            for index in range(count):
                middle = first + (2 * index + 1) * (last - first) // (2 * count)  # of this ray's part of the side
                start, ray = pixel_beside(points, middle), rays[kept]
                ray.face, ray.length = face, length / count
                ray.row, ray.col = start
                ray.down, ray.across = outward
                ray.steps = _steps_to_a_face(labels, face + 1, start, outward, faces[face].ray_range)
                kept += ray.steps > 0
            first = last
    return kept


def _steps_to_a_face(labels: Image, own: int, start: Pixel, direction: Direction, ray_range: float) -> int:
    """0 if the ray leaves the image, goes too far or comes back to its own face."""
    steps = label = 0
    while label == 0 and steps < ray_range:
        steps += 1 + steps // STRIDE_GROWTH
        label = label_at(labels, advanced(start, direction, steps))
        label *= label != own or steps > BORDER_SLACK  # the first steps may still be on a ragged border
    return steps * (label > 0 and label != own)


@host
def _sum_first_hits(
    scan: In[HostScan], faces: In[FacePlanes], sensor: Sensor, rays: InOut[_Rays], sums: InOut[PairSums]
) -> int:
    """Add up what each ray finds first, and mark those that are to go on. Returns the rows that `sums` needs."""
    labels, depth, view_rays = scan.labels, scan.depth, scan.view_rays
    last_hits, rows = np.full((len(faces), width(_LastHit)), -1), 0
    for index in range(len(rays)):
        ray = rays[index]
        start, direction = Pixel(ray.row, ray.col), Direction(ray.down, ray.across)
        end = advanced(start, direction, ray.steps)
        target = labels[end.row, end.col] - 1
        own, other = faces[ray.face], faces[target]
        on_own = ray_end(depth, view_rays, start, direction, -BORDER_SLACK)
        on_other = ray_end(depth, view_rays, end, direction, BORDER_SLACK)
        gap = measure_gap(sensor, own, other, on_own, on_other, ray.steps)

        row, rows = _row_of_pair(sums, last_hits, rows, ray.face, target)
        sums[row].gap_area += ray.length * gap_area(sensor, own, on_own, gap.width)
        sums[row].seen = _with_ray(sums[row].seen, ray.length, gap.width)
        ray.planes_meet = abs(gap.step) <= 1
        if ray.planes_meet:
            sums[row].meeting = _with_ray(sums[row].meeting, ray.length, gap.width)
            sums[row].aligned += ray.length * gap.alignment
        elif gap.step > 0:
            sums[row].in_front += ray.length
        else:
            sums[row].behind += ray.length
        may_be_hidden = gap.step < -1 or (ray.planes_meet and cosine(own, other) < PARALLEL_COSINE)
        ray.looks_behind = may_be_hidden and own.flat > 0 and index % LOOK_BEHIND_EVERY == 0
    return rows


@host
def _sum_hidden_hits(
    scan: In[HostScan], faces: In[FacePlanes], sensor: Sensor, rays: In[_Rays], sums: InOut[PairSums]
) -> int:
    """Follow rays while their plane is hidden, to a face that continues it or meets it out of sight.

    Returns the rows that `sums` needs.
    """
    labels, depth, view_rays = scan.labels, scan.depth, scan.view_rays
    last_hits, rows = np.full((len(faces), width(_LastHit)), -1), 0
    for index in range(len(rays)):
        ray = rays[index]
        if not ray.looks_behind:
            continue
        start, direction = Pixel(ray.row, ray.col), Direction(ray.down, ray.across)
        own, on_own = faces[ray.face], ray_end(depth, view_rays, start, direction, -BORDER_SLACK)
        steps, length, has_met_a_plane = ray.steps, ray.length * LOOK_BEHIND_EVERY, ray.planes_meet
        label = label_at(labels, advanced(start, direction, steps))
        while steps < own.ray_range:
            steps += LOOK_BEHIND_STRIDE
            here, previous_label = advanced(start, direction, steps), label
            label = label_at(labels, here)
            if label == previous_label:
                continue
            occluder = advanced(start, direction, steps - LOOK_BEHIND_STRIDE)
            occluder_depth, view_ray = depth_at(depth, occluder), view_ray_at(view_rays, occluder)
            seen_through = clearance(sensor, own, occluder_depth, view_ray) < -FREE_SPACE_DEPTH
            if label < 0 or label == ray.face + 1 or seen_through:
                break
            if label == 0 or faces[label - 1].flat == 0:
                continue

            other, on_other = faces[label - 1], ray_end(depth, view_rays, here, direction, BORDER_SLACK)
            gap = measure_gap(sensor, own, other, on_own, on_other, steps)
            if cosine(own, other) > SAME_PLANE_COSINE:
                if abs(gap.step) <= SAME_PLANE_STEP:
                    row, rows = _row_of_pair(sums, last_hits, rows, ray.face, label - 1)
                    sums[row].hidden = _with_ray(sums[row].hidden, length, gap.width)
                if gap.step >= -1:  # it is not in front, so the plane is hidden no longer
                    break
            elif gap.step == 0 and not has_met_a_plane and clearance(sensor, other, occluder_depth, view_ray) > 1:
                # The planes cross behind an occluder that hides both: a hidden corner.
                row, rows = _row_of_pair(sums, last_hits, rows, ray.face, label - 1)
                sums[row].meeting = _with_ray(sums[row].meeting, length, gap.width)
                sums[row].aligned += length * gap.alignment
            has_met_a_plane |= gap.step == 0
    return rows


def _row_of_pair(sums: PairSums, last_hits: _LastHits, rows: int, source: int, target: int) -> tuple[int, int]:
    """A pair's row, and the rows now in use. Past the table's end they are only counted.

    One face casts all its rays before the next, so a pair is new unless this source was the last to find its target.
    """
    last = last_hits[target]
    is_new = last.source != source
    row = min(last.row + is_new * (rows - last.row), len(sums) - 1)
    last_hits[target] = _LastHit(source, row)
    sums[row].source, sums[row].target = source + 1, target + 1
    return row, rows + is_new


def _with_ray(total: GapSum, length: float, gap_width: float) -> GapSum:
    return GapSum(total.length + length, total.length_over_width + length / (gap_width + 1e-12))
