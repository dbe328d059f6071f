"""The support under a camera: a smooth, nearly flat surface, if the scan shows one.

Each large face is grown into a surface. The floor is one that runs out of the view, or else is larger than any part
and has something standing on it or round it. It must be in one piece, which the coplanar tops of like parts are not,
and hide what is beneath it, which the rim of a bin does not.
"""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.foreground.parameters import (
    BLANK_RIM,
    FEWEST_SAMPLES,
    FITTED_SAMPLES,
    GRAZING_COSINE,
    LEAST_FIXTURE_SHARE,
    LEAST_SUPPORT_SHARE,
    LEVEL_COSINE,
    MOST_BOW,
    MOST_FARTHER,
    MOST_ROUNDS,
    MOST_SEEDS,
    ON_SUPPORT,
    PIXEL_CLEARANCE,
    SETTLED,
    STRAY_SHARE,
)
from gpurange.recognition.foreground.relief import Relief, fit_relief
from gpurange.recognition.foreground.robust import count_between, least_squares, quantile
from gpurange.recognition.foreground.samples import Samples, enclosed_by, extents, point_of, spacing_of
from gpurange.recognition.parameters import OVERSIZE
from gpurange_kernels.foreground import Plane
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array, i64
from gpurange_kernels.union_find import find_root, unite
from gpurange_kernels.vectors import dot, minus, plus, times, unit

_MEDIAN_MAGNITUDE = 0.6745  # of a standard normal variable


class Floor(NamedTuple):
    plane: Plane
    bow: Array
    """At each sample, the height of a quadratic surface over the plane."""
    relief: Relief


class Merit(NamedTuple):
    """Of a surface as the floor."""

    runs_out: bool
    """Whether it crosses the view."""
    evidence: float
    """The log likelihood ratio of its samples against scattered ones, so that a close fit beats a sloppy, wider one.
    It is no floor unless this is positive."""
    samples: int


def find_floor(samples: Samples, central: bool, faces: int, noise: float, longest: float) -> Floor | None:
    """`noise` is the sensor's, and `longest` the size of the largest known part, both in millimetres."""
    sizes, links = _face_sizes(samples, faces), _links(samples, noise)
    returns, best, most = sizes.sum(), None, Merit(False, 0.0, 0)
    for _ in range(MOST_SEEDS):
        seed = int(sizes.argmax())
        is_unbeatable = most.runs_out and 2 * most.samples > returns
        if is_unbeatable or sizes[seed] < max(STRAY_SHARE * returns, FEWEST_SAMPLES // 2):
            break
        sizes[seed] = 0
        floor, heights = _grow(samples, seed, central, faces, noise)
        merit = _merit(floor, heights, samples, links, central, longest)
        if merit.evidence > 0:
            if (merit.runs_out, merit.evidence) > (most.runs_out, most.evidence):
                best, most = floor, merit
            # A face that is mostly on this surface would only grow into it again. This makes its size negative.
            for i in range(heights.shape[0]):
                for j in range(heights.shape[1]):
                    sizes[samples.labels[i, j]] -= 2 * floor.relief.level[i, j]
    return best


def _links(samples: Samples, noise: float) -> Array:
    """(rows, cols, 2): whether the surface goes on without a gap from each sample to the next one down, and across."""
    rows, cols = samples.labels.shape
    links = np.zeros((rows, cols, 2), np.bool_)
    for i in range(rows):
        for j in range(cols):
            for axis in range(2):
                k, m = i + 1 - axis, j + axis
                if k < rows and m < cols and not np.isnan(samples.depths[i, j] + samples.depths[k, m]):
                    alike = samples.labels[i, j] == samples.labels[k, m]
                    links[i, j, axis] = alike or samples.gaps[i, j, axis] < 2 * PIXEL_CLEARANCE * noise
    return links


def _face_sizes(samples: Samples, faces: int) -> Array:
    """The returns of each label. Label 0 is a seed like the others, since a dark table is on no face."""
    sizes = np.zeros(faces + 1, np.int64)
    for i in range(samples.labels.shape[0]):
        for j in range(samples.labels.shape[1]):
            sizes[samples.labels[i, j]] += not np.isnan(samples.depths[i, j])
    return sizes


def _grow(samples: Samples, seed: int, central: bool, faces: int, noise: float) -> tuple[Floor, Array]:
    """The surface that a face is part of, and the samples' heights over its plane and bow."""
    rows, cols = samples.labels.shape
    members, bow = np.empty((rows, cols), np.bool_), np.zeros((rows, cols), np.float32)
    heights, misses = np.empty((rows, cols), np.float32), np.empty(rows * cols, np.float32)
    for i in range(rows):
        for j in range(cols):
            members[i, j] = (samples.labels[i, j] == seed) & (not np.isnan(samples.depths[i, j]))
    plane, spread, growth = Plane((0.0, 0.0, -1.0), 0.0), noise, np.ones((rows, cols), np.float32)
    is_wall, spacing = np.zeros(faces + 1, np.bool_), spacing_of(samples)
    for growing in (False, True):  # first shed the seed's outliers, and then take in the rest of its surface
        for round in range(MOST_ROUNDS):
            chosen = _thinned(members)
            plane = _fit_plane(samples, chosen, central)
            if growing and round == 0:
                is_wall = _walls(samples, plane, seed, faces, spacing)
                if central:
                    growth = _noise_growth(samples, chosen, plane)
            for i in range(rows):
                for j in range(cols):
                    heights[i, j] = dot(point_of(samples, i, j), plane.normal) - plane.offset
            if growing:
                bow = _fit_bow(heights, growth, chosen)
                for i in range(rows):
                    for j in range(cols):
                        heights[i, j] = (heights[i, j] - bow[i, j]) / growth[i, j]
            for n in range(len(chosen)):
                misses[n] = abs(heights[chosen[n, 0], chosen[n, 1]])
            spread = max(noise, quantile(misses[: len(chosen)], 0.5) / _MEDIAN_MAGNITUDE)
            changed, tolerance = 0, np.float32(ON_SUPPORT * spread)
            for i in range(rows):
                for j in range(cols):
                    label = samples.labels[i, j]
                    is_member = (abs(heights[i, j]) < tolerance) & ((label == seed) | (growing & (not is_wall[label])))
                    changed += is_member != members[i, j]
                    members[i, j] = is_member
            if changed <= SETTLED * members.sum():
                break

    relief = fit_relief(heights, samples.labels, is_wall, spread, noise, spacing)
    for i in range(rows):
        for j in range(cols):
            heights[i, j] *= growth[i, j]
            relief.waves[i, j] *= growth[i, j]
            relief.roughness[i, j] *= growth[i, j]
    return Floor(plane, bow, relief), heights


def _walls(samples: Samples, plane: Plane, seed: int, faces: int, spacing: float) -> Array:
    """For each label, whether its face is steep to the plane, and taller than a groove or a wave of the support.

    A table's plane cuts the walls of the room, and the returns along that cut are no part of the table.

    A step's rise over its length is the sine of its slope. The steps between a face's samples are summed with their
    signs, so that their noise cancels. It is steep if the sum down the image is, or the sum across it.
    """
    rows, cols = samples.labels.shape
    rises, lengths = np.zeros((faces + 1, 2)), np.zeros((faces + 1, 2))
    lowest, highest = np.full(faces + 1, np.inf), np.full(faces + 1, -np.inf)
    for i in range(rows):
        for j in range(cols):
            label = samples.labels[i, j]
            if label == seed or label == 0 or np.isnan(samples.depths[i, j]):  # label 0 is no one surface
                continue
            point = point_of(samples, i, j)
            height = dot(point, plane.normal)
            lowest[label], highest[label] = min(lowest[label], height), max(highest[label], height)
            for axis in range(2):
                k, m = i + 1 - axis, j + axis
                if k < rows and m < cols and samples.labels[k, m] == label and not np.isnan(samples.depths[k, m]):
                    step = minus(point_of(samples, k, m), point)
                    rises[label, axis] += dot(step, plane.normal)
                    lengths[label, axis] += np.sqrt(dot(step, step))
    is_wall, level_sine = np.zeros(faces + 1, np.bool_), np.sqrt(1 - LEVEL_COSINE**2)
    most_relief = MOST_BOW * spacing * max(rows, cols)
    for label in range(faces + 1):
        for axis in range(2):
            is_wall[label] |= abs(rises[label, axis]) > level_sine * lengths[label, axis]
        is_wall[label] &= highest[label] - lowest[label] > most_relief
    return is_wall


def _noise_growth(samples: Samples, chosen: Array, plane: Plane) -> Array:
    """By how much a camera's errors on the plane exceed those at the chosen samples: as the square of the depth."""
    usual = 0.0
    growth: Array = np.empty(samples.depths.shape, np.float32)
    for n in range(len(chosen)):
        usual += samples.depths[chosen[n, 0], chosen[n, 1]] / len(chosen)
    for i in range(growth.shape[0]):
        for j in range(growth.shape[1]):
            ray = samples.rays[i, j, 0], samples.rays[i, j, 1], samples.rays[i, j, 2]
            nearness = usual * dot(ray, plane.normal) / plane.offset  # negative beyond the plane's horizon
            growth[i, j] = 1 / min(max(nearness, 1 / MOST_FARTHER), 1.0) ** 2
    return growth


def _thinned(members: Array) -> Array:
    """(n, 2) places of an even share of the members."""
    every = (members.sum() // FITTED_SAMPLES) | 1
    places, seen, count = np.empty((members.size, 2), np.int64), 0, 0
    for i in range(members.shape[0]):
        for j in range(members.shape[1]):
            seen += members[i, j]
            if seen == every:
                places[count, 0], places[count, 1] = i, j
                seen, count = 0, count + 1
    return places[:count]


def _fit_plane(samples: Samples, chosen: Array, central: bool) -> Plane:
    """As a · p = 1 for a central sensor, which it cannot pass through, and otherwise as z = a x + b y + c."""
    terms, targets = np.empty((len(chosen), 3)), np.empty(len(chosen))
    for n in range(len(chosen)):
        x, y, z = point_of(samples, chosen[n, 0], chosen[n, 1])
        terms[n, 0], terms[n, 1] = x, y
        terms[n, 2], targets[n] = (z, 1.0) if central else (1.0, z)
    fitted = least_squares(terms, targets)
    a, b, c = fitted[0], fitted[1], fitted[2]
    normal, offset = ((-a, -b, -c), -1.0) if central else ((a, b, -1.0), -c)
    length = np.sqrt(dot(normal, normal))
    return Plane(times(normal, 1 / length), offset / length)


def _fit_bow(heights: Array, growth: Array, chosen: Array) -> Array:
    """The quadratic in a sample's row and column that fits the chosen heights, at every sample."""
    terms, targets = np.empty((len(chosen), 6)), np.empty(len(chosen))
    for n in range(len(chosen)):
        i, j = chosen[n, 0], chosen[n, 1]
        terms[n, 0], terms[n, 1], terms[n, 2], terms[n, 3], terms[n, 4], terms[n, 5] = 1, i, j, i * i, i * j, j * j
        targets[n] = heights[i, j] / growth[i, j]
        for k in range(6):
            terms[n, k] /= growth[i, j]
    c, bow = least_squares(terms, targets), np.empty(heights.shape, np.float32)
    for i in range(heights.shape[0]):
        for j in range(heights.shape[1]):
            bow[i, j] = c[0] + i * (c[1] + c[3] * i) + j * (c[2] + c[4] * i + c[5] * j)
    return bow


def _merit(floor: Floor, heights: Array, samples: Samples, links: Array, central: bool, longest: float) -> Merit:
    relief = floor.relief
    piece = _largest_piece(relief, heights, links)
    enclosed, groups = enclosed_by(piece), np.full(piece.shape, -1)
    count, covered, carried, beneath = 0, 0, 0, 0
    departure, roughness, middle = 0.0, 0.0, (0.0, 0.0, 0.0)
    for i in range(piece.shape[0]):
        for j in range(piece.shape[1]):
            if piece[i, j]:
                count, groups[i, j], middle = count + 1, 0, plus(middle, point_of(samples, i, j))
                departure += (floor.bow[i, j] + relief.waves[i, j]) ** 2
                roughness += relief.roughness[i, j]
            elif enclosed[i, j]:
                covered += 1
                carried += relief.standing[samples.labels[i, j]]
                beneath += _is_beneath(relief, heights, i, j) and samples.labels[i, j] > 0
    extent = extents(samples, groups, 1)[0]
    is_flat = np.sqrt(departure / count) < MOST_BOW * extent
    is_facing = -dot(floor.plane.normal, unit(middle) if central else (0.0, 0.0, 1.0)) > GRAZING_COSINE
    is_opaque = beneath <= LEAST_SUPPORT_SHARE * count
    if not (count >= FEWEST_SAMPLES // 2 and is_flat and is_facing and is_opaque):
        return Merit(False, 0.0, 0)

    runs_out = _runs_out(piece)
    if not runs_out:
        if not (extent > OVERSIZE * longest and count + carried > LEAST_SUPPORT_SHARE * piece.size):
            return Merit(False, 0.0, 0)
        # On a black belt, a loaded surface that is smaller than a fixture is the base of an object.
        is_on_black_belt = 2 * count_between(samples.depths.ravel(), -np.inf, np.inf) < piece.size
        is_table = carried > 0 and (count + covered >= LEAST_FIXTURE_SHARE * piece.size or not is_on_black_belt)
        if not (is_table or _is_bottom_of_a_bin(piece, relief, samples.labels)):
            return Merit(False, 0.0, 0)
    return Merit(runs_out, count * np.log(2 * MOST_BOW * extent / (roughness / count)), count)


def _is_bottom_of_a_bin(piece: Array, relief: Relief, labels: Array) -> bool:
    """Whether it lies between faces that stand on it, and with those is as large as a fixture.

    Where it runs out of the view, the frame's edge stands in for a wall, and half that size will do.
    """
    rows, cols = piece.shape
    walls, is_cut_off = np.empty((rows, cols), np.bool_), False
    for i in range(rows):
        for j in range(cols):
            runs_out_here = piece[i, j] and (i in (0, rows - 1) or j in (0, cols - 1))
            walls[i, j] = relief.standing[labels[i, j]] or runs_out_here
            is_cut_off |= runs_out_here
    between_walls, outside, area = enclosed_by(walls), 0, 0
    for i in range(rows):
        for j in range(cols):
            is_in_bin = between_walls[i, j] or walls[i, j]
            outside += piece[i, j] and not is_in_bin
            area += is_in_bin
    least_area = LEAST_FIXTURE_SHARE * piece.size / (2 if is_cut_off else 1)
    return bool(outside < LEAST_SUPPORT_SHARE * piece.sum() and area >= least_area)


@borrowing
def _is_beneath(relief: Relief, heights: Array, i: int, j: int) -> bool:
    return bool(heights[i, j] - relief.waves[i, j] < -PIXEL_CLEARANCE * relief.roughness[i, j])


def _largest_piece(relief: Relief, heights: Array, links: Array) -> Array:
    """The most level samples that are linked, directly or through what stands on them."""
    rows, cols = heights.shape
    usable, runs, count = np.empty((rows, cols), np.bool_), np.empty((rows, cols), np.int32), 0
    for i in range(rows):  # number the runs of linked samples along each row
        for j in range(cols):
            usable[i, j] = not _is_beneath(relief, heights, i, j)
            count += not (j > 0 and usable[i, j] and usable[i, j - 1] and links[i, j - 1, 1])
            runs[i, j] = count - 1
    parents = np.arange(count)
    for i in range(1, rows):
        joined = -1, -1
        for j in range(cols):
            pair = i64(runs[i - 1, j]), i64(runs[i, j])
            if pair != joined and usable[i - 1, j] and usable[i, j] and links[i - 1, j, 0]:
                unite(parents, pair[0], pair[1])
                joined = pair
    for run in range(count):
        parents[run] = find_root(parents, run)
    sizes, piece = np.zeros(count, np.int64), np.empty((rows, cols), np.bool_)
    for i in range(rows):
        for j in range(cols):
            sizes[parents[runs[i, j]]] += relief.level[i, j]
    largest = sizes.argmax()
    for i in range(rows):
        for j in range(cols):
            piece[i, j] = relief.level[i, j] and parents[runs[i, j]] == largest
    return piece


def _runs_out(piece: Array) -> bool:
    """Whether it crosses the view from one side to the other, and is broader than a bar.

    A large part touches the sides only with its corners, so a fifth of each side must be covered. A surface that takes
    up nearly half of the view, as a round table does, need only reach them.
    """
    rows, cols = piece.shape
    down, across = int(np.ceil(BLANK_RIM * rows)), int(np.ceil(BLANK_RIM * cols))
    top, bottom = _coverage(piece, 0, down, 0, cols)[1], _coverage(piece, rows - down, rows, 0, cols)[1]
    left, right = _coverage(piece, 0, rows, 0, across)[0], _coverage(piece, 0, rows, cols - across, cols)[0]
    share, (tall, wide) = piece.sum() / piece.size, _coverage(piece, 0, rows, 0, cols)
    crosses = max(min(top, bottom), min(left, right)) > (0.0 if share > 0.45 else 0.2)
    is_broad = min(tall, wide) > 0.5 or share > 0.25
    return bool(crosses and is_broad)


def _coverage(piece: Array, top: int, bottom: int, left: int, right: int) -> tuple[float, float]:
    """The shares of a window's rows, and of its columns, in which the piece has a sample."""
    in_row, in_column = np.zeros(piece.shape[0], np.bool_), np.zeros(piece.shape[1], np.bool_)
    for i in range(top, bottom):
        for j in range(left, right):
            in_row[i] |= piece[i, j]
            in_column[j] |= piece[i, j]
    return in_row.sum() / (bottom - top), in_column.sum() / (right - left)
