"""Neighbours across gaps: rays cast in the image along the normals of each face's polygon, and what they find.

A ray crosses pixels that belong to no face until it finds one. It may then go on behind whatever hides its own
face's plane, to find where that plane comes out again.
"""

import math

import numpy as np

from gpurange.geometry.contours import Contours, label_at, pixel_beside
from gpurange.grouping.gaps import (
    ALIKE,
    FLAT,
    PARALLEL,
    REACH,
    SLACK,
    Heading,
    Pixel,
    Sensor,
    clearance,
    compare,
    cosine,
    face_at,
    gap_area,
    moved,
    probe,
)
from gpurange.grouping.sight import Sight, depth_at, ray_at
from gpurange_kernels.runtime.device import CPU, host
from gpurange_kernels.runtime.language import Array

# Columns of what the rays of one face find of another. Each ray counts for its length of outline, in pixels.
FROM, TO, GAP_AREA, IN_FRONT, BEHIND, ALONG, SEEN, SEEN_NEAR, MET, MET_NEAR, HIDDEN, HIDDEN_NEAR, COLUMNS = range(13)

_SPACING = 4  # pixels between rays
_LOOK_EVERY, _LOOK_STEP = 2, 4  # which rays go on behind things, and their stride
_RAY = np.dtype(
    [
        ("face", np.int32),  # a row, not a label
        ("row", np.int32),
        ("col", np.int32),
        ("steps", np.int32),  # to the first face
        ("down", float),
        ("across", float),
        ("share", float),
        ("goes_on", bool),
        ("cornered", bool),
    ],
    align=True,
)


def cast_rays(sight: Sight, contours: Contours, faces: Array, sensor: Sensor, look_behind: bool) -> Array:
    """The table of what each face finds of each other. A pair may have more than one row, to be added up."""
    _, first_ring, face = np.unique(contours.labels, return_index=True, return_inverse=True)
    order = np.argsort(first_ring[face], kind="stable")  # face by face, and down the image, which spares the cache
    most = 2 * len(contours.points) // _SPACING + 1  # rounding gives a side at most twice its share
    rays = CPU.empty(most * _RAY.itemsize, np.uint8).view(_RAY)
    rays = rays[: _aim(sight.labels, contours, order, faces, rays)]
    tables = []
    for stage in (_measure, _look_behind) if look_behind else (_measure,):
        found = np.zeros((8 * len(faces) + 1, COLUMNS))
        while (rows := stage(sight, faces, sensor, rays, found)) > len(found):
            found = np.zeros((rows, COLUMNS))
        tables.append(found[:rows])
    return np.concatenate(tables)


@host
def _aim(labels: Array, contours: Contours, order: Array, faces: Array, rays: Array) -> int:
    """Keep the rays that find a face, from the rings in `order`, and return their number."""
    points, vertex, kept = contours.points, contours.is_vertex, 0
    for ring in order:
        face, first = contours.labels[ring] - 1, contours.starts[ring]
        for last in range(first + 1, contours.starts[ring + 1]):
            if not vertex[last]:
                continue
            dx, dy = points[last, 0] - points[first, 0], points[last, 1] - points[first, 1]
            length = math.sqrt(dx * dx + dy * dy)
            count, heading = int(length / _SPACING + 0.5), (-dx / length, dy / length)
            for index in range(count):
                at, ray = first + (2 * index + 1) * (last - first) // (2 * count), rays[kept]
                start = pixel_beside(points, at)
                ray.face, ray.share, (ray.row, ray.col), (ray.down, ray.across) = face, length / count, start, heading
                ray.steps = _steps_to_a_face(labels, face + 1, start, heading, faces[face, REACH])
                kept += ray.steps > 0
            first = last
    return kept


def _steps_to_a_face(labels: Array, own: int, start: Pixel, heading: Heading, reach: float) -> int:
    """0 if the ray leaves the image, goes too far or comes back to its own face."""
    steps = label = 0
    while label == 0 and steps < reach:
        steps += 1 + steps // 16
        label = label_at(labels, moved(start, heading, steps))
        label *= label != own or steps > SLACK
    return steps * (label > 0 and label != own)


@host
def _measure(sight: Sight, faces: Array, sensor: Sensor, rays: Array, found: Array) -> int:
    """Add up what each ray finds first. Like `_look_behind`, it returns the rows that `found` has to have."""
    labels, depth, lines, _ = sight
    row_of, rows = np.full((len(faces), 2), -1), 0
    for index in range(len(rays)):
        ray = rays[index]
        start, heading = Pixel(ray.row, ray.col), (ray.down, ray.across)
        end = moved(start, heading, ray.steps)
        other = labels[end.row, end.col] - 1
        a, b, p = face_at(faces, ray.face), face_at(faces, other), probe(depth, lines, start, heading, -SLACK)
        step, width, along = compare(sensor, a, b, p, probe(depth, lines, end, heading, SLACK), ray.steps)
        row, rows = _row(found, row_of, rows, ray.face, other)
        found[row, GAP_AREA] += ray.share * gap_area(sensor, a, p, width)
        _tally(found, row, SEEN, ray.share, width)
        ray.cornered = abs(step) <= 1
        if ray.cornered:
            _tally(found, row, MET, ray.share, width)
            found[row, ALONG] += ray.share * along
        else:
            found[row, IN_FRONT if step > 0 else BEHIND] += ray.share
        hidden = step < -1 or (ray.cornered and cosine(a, b) < PARALLEL)
        ray.goes_on = hidden and faces[ray.face, FLAT] > 0 and index % _LOOK_EVERY == 0
    return rows


@host
def _look_behind(sight: Sight, faces: Array, sensor: Sensor, rays: Array, found: Array) -> int:
    """Follow rays while their plane is hidden, to a face that continues it or meets it out of sight."""
    labels, depth, lines, _ = sight
    row_of, rows = np.full((len(faces), 2), -1), 0
    for index in range(len(rays)):
        ray = rays[index]
        if not ray.goes_on:
            continue
        start, heading, steps, share = (
            Pixel(ray.row, ray.col),
            (ray.down, ray.across),
            ray.steps,
            ray.share * _LOOK_EVERY,
        )
        a, p, cornered = face_at(faces, ray.face), probe(depth, lines, start, heading, -SLACK), ray.cornered
        label = label_at(labels, moved(start, heading, steps))
        while steps < faces[ray.face, REACH]:
            steps += _LOOK_STEP
            here, last = moved(start, heading, steps), label
            label = label_at(labels, here)
            if label == last:
                continue
            y, x = moved(start, heading, steps - _LOOK_STEP)
            z, line = depth_at(depth, y, x), ray_at(lines, y, x)
            if label < 0 or label == ray.face + 1 or clearance(sensor, a, z, line) < -2:
                break
            if label == 0 or faces[label - 1, FLAT] == 0:
                continue
            b = face_at(faces, label - 1)
            step, width, along = compare(sensor, a, b, p, probe(depth, lines, here, heading, SLACK), steps)
            alike = cosine(a, b) > ALIKE
            if abs(step) <= 3 if alike else step == 0 and not cornered and clearance(sensor, b, z, line) > 1:
                row, rows = _row(found, row_of, rows, ray.face, label - 1)
                _tally(found, row, HIDDEN if alike else MET, share, width)
                found[row, ALONG] += 0.0 if alike else share * along
            if alike and step >= -1:
                break
            cornered |= step == 0
    return rows


def _row(found: Array, row_of: Array, rows: int, a: int, b: int) -> tuple[int, int]:
    """A pair's row, and the rows now in use. One face casts all its rays before the next, so `row_of` need only hold,
    for each face, the last that found it and their row."""
    new = row_of[b, 0] != a
    row = min(row_of[b, 1] + new * (rows - row_of[b, 1]), len(found) - 1)
    row_of[b, 0], row_of[b, 1], found[row, FROM], found[row, TO] = a, row, a + 1, b + 1
    return row, rows + new


def _tally(found: Array, row: int, column: int, share: float, width: float) -> None:
    """Widths are summed as reciprocals, so that their mean follows the narrow part of a gap."""
    found[row, column] += share
    found[row, column + 1] += share / (width + 1e-12)
