"""Fitting the supports of a batch on the host, from a few thousand pixels of each scan."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.recognition.foreground.background import EmptyScene, compare_with_background, with_background_faces
from gpurange.recognition.foreground.floor import find_floor
from gpurange.recognition.foreground.lower_levels import (
    ON_LOWER_LEVEL,
    ON_MAIN_LEVEL,
    ON_SUNKEN_OBJECT,
    add_lower_levels,
)
from gpurange.recognition.foreground.parameters import ON_SUPPORT, PIXEL_CLEARANCE
from gpurange.recognition.foreground.profiler import Belt
from gpurange.recognition.foreground.regions import Windows
from gpurange.recognition.foreground.robust import count_between
from gpurange.recognition.foreground.samples import SampledBatch, Samples, samples_of
from gpurange.recognition.foreground.steps import widen_steps
from gpurange.recognition.foreground.support import (
    LocalPlane,
    Support,
    Surface,
    allow_for_unmeasured_waves,
    belt_surface,
    heights_over,
    level_still_columns,
    no_surface,
    oversize_faces,
    plane_under,
)
from gpurange.recognition.foreground.tables import (
    SupportTables,
    TableSizes,
    both_fields,
    store_surface,
    stored_surface,
)
from gpurange.segmentation.scene import Scene
from gpurange_kernels.foreground import BackgroundFit, Rows
from gpurange_kernels.runtime import memory
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, columns, width


class ScanFacts(NamedTuple):
    """What is known of a scan before its samples are fitted. Lengths are millimetres."""

    faces: float
    noise: float
    pitch: float
    belt_spread: float
    belt_noise: float
    """See `Motion`. They are NaN under a camera."""


class Outcome(NamedTuple):
    """Of fitting one scan; each is 0 or 1."""

    has_support: int
    shakes: int
    has_oversize_faces: int
    """If so, it may show a bin or a table."""


Facts = Annotated[Array, Axes("frames", ScanFacts)]
Outcomes = Annotated[Array, Axes("frames", Outcome)]
LocalPlanes = Annotated[Array, Axes("windows", LocalPlane)]


class FittedSupports(NamedTuple):
    sampled: SampledBatch
    tables: SupportTables
    flags: Array
    """(frames, sample rows, sample columns): ON_MAIN_LEVEL, ON_LOWER_LEVEL and ON_SUNKEN_OBJECT."""
    rims: Array
    """(frames, cols): see `widen_steps`."""
    numbers: Array
    """The array that the tables are views of."""


def fit_supports(
    scenes: Sequence[Scene], belts: Sequence[Belt], sampled: SampledBatch, empty: EmptyScene, longest: float
) -> tuple[FittedSupports, list[Outcome]]:
    """For each scene its belt if that is a support, or else a floor, or else nothing. A camera's have no `belts`."""
    faces, shape, grid = [len(scene.face_table) for scene in scenes], scenes[0].image.shape, sampled.grids.shape[1:3]
    shapes = TableSizes(len(scenes), shape, grid, max(faces) + 1).shapes()
    numbers = memory.empty(sum(map(math.prod, shapes)), np.float32)
    flags, rims = np.empty((len(scenes), *grid), np.uint8), np.zeros((len(scenes), shape[1]), bool)
    fits = FittedSupports(sampled, SupportTables.within(numbers, shapes), flags, rims, numbers)

    facts, rows = [], None if sampled.central else columns(Rows, fits.tables.rows)
    for f, scene in enumerate(scenes):
        spread = noise = math.nan
        if rows is not None:
            motion, fits.tables.sections[f] = belts[f].motion, belts[f].section
            rows.offset[f], rows.shake[f], spread, noise = motion.offsets, motion.shake, motion.spread, motion.noise
        facts.append(ScanFacts(faces[f], scene.noise.sigma, scene.noise.pitch, spread, noise))
    return fits, [Outcome(*row) for row in _fit_frames(fits, np.array(facts), empty, longest).tolist()]


@host
def _fit_frames(fits: FittedSupports, facts: Facts, empty: EmptyScene, longest: float) -> Outcomes:
    """Fill the tables. For a profiler's scans they already hold the belts' sections and rows."""
    tables = fits.tables
    outcomes: Outcomes = np.zeros((len(facts), width(Outcome)), np.int64)
    for f in range(len(facts)):
        scan, faces = facts[f], int(facts[f].faces)
        samples, surface = _choose_support(fits, f, scan, empty, longest)
        heights, is_raised = heights_over(surface, samples.strides, samples)
        for i in range(heights.shape[0]):
            for j in range(heights.shape[1]):
                fits.flags[f, i, j] = ON_MAIN_LEVEL * surface.relief.level[i, j]
        shakes = count_between(surface.shake, 0.0, 0.0) < len(surface.shake)
        travel = surface.offsets.max() - surface.offsets.min() if shakes else 0.0
        match = compare_with_background(samples, fits.sampled.central, empty, scan.noise, travel)
        tables.frames[f].background = match
        samples, all_faces = with_background_faces(samples, faces, empty, match)
        # A scan of the empty scene tells by itself what is new on a lower level, even a part that fills its pocket.
        is_sunken_object = add_lower_levels(
            surface, samples, heights, all_faces, longest, empty.labels.size > 0, fits.flags[f]
        )

        store_surface(surface, tables, f)
        tables.frames[f].pitch = scan.pitch
        tables.clearances[f] = PIXEL_CLEARANCE
        for label in range(faces + 1):
            if is_sunken_object[label]:
                tables.clearances[f, label] = -np.inf
            elif surface.relief.standing[label]:
                tables.clearances[f, label] = -ON_SUPPORT  # so its foot, and the troughs of its noise, are raised too

        oversize = oversize_faces(samples, is_raised, all_faces, longest)
        outcomes[f] = Outcome(_supported_columns(surface.section) > 0, shakes, bool(oversize.any()))
    return outcomes


def _choose_support(
    fits: FittedSupports, f: int, scan: ScanFacts, empty: EmptyScene, longest: float
) -> tuple[Samples, Surface]:
    """A belt that has most of the scan's columns is taken at once. A narrower one may be only a rail beside a floor."""
    tables = fits.tables
    shape = tables.rows.shape[2], tables.sections.shape[1]
    if fits.sampled.central or _supported_columns(tables.sections[f]) == 0:
        return _as_floor(fits.sampled, f, shape, scan, empty, longest)

    offsets, shake = both_fields(tables.rows[f].copy())
    samples = samples_of(fits.sampled, f, shake)
    section = widen_steps(tables.sections[f], ON_SUPPORT * scan.belt_spread, fits.rims[f])
    is_levelled = level_still_columns(samples, section, offsets, shake, ON_SUPPORT * scan.belt_spread)
    belt = belt_surface(samples, section, offsets, shake, int(scan.faces), scan.belt_spread, scan.belt_noise)
    allow_for_unmeasured_waves(belt.relief, samples, is_levelled, fits.rims[f], scan.belt_spread)
    is_belt = not _is_a_strip_of_a_face(belt, samples)
    if is_belt and _is_most_of(belt, samples):
        return samples, belt
    still_samples, floor = _as_floor(fits.sampled, f, shape, scan, empty, longest)
    if is_belt and 2 * belt.relief.level.sum() >= floor.relief.level.sum():
        return samples, belt
    fits.rims[f] = False
    return still_samples, floor


def _supported_columns(section: Array) -> int:
    return count_between(section, -np.inf, np.inf)


def _is_most_of(belt: Surface, samples: Samples) -> bool:
    """Whether most of the returns are in columns that have a support."""
    returns, supported = 0, 0
    for i in range(samples.depths.shape[0]):
        for j in range(samples.depths.shape[1]):
            if not np.isnan(samples.depths[i, j]):
                returns += 1
                supported += not np.isnan(belt.section[samples.cols[i, j]])
    return 2 * supported > returns


def _is_a_strip_of_a_face(belt: Surface, samples: Samples) -> bool:
    """Whether most of the face that it chiefly lies on is off it, as with a lone rounded object that fills the view."""
    level, whole = np.zeros(len(belt.relief.standing), np.int64), np.zeros(len(belt.relief.standing), np.int64)
    for i in range(samples.labels.shape[0]):
        for j in range(samples.labels.shape[1]):
            whole[samples.labels[i, j]] += 1
            level[samples.labels[i, j]] += belt.relief.level[i, j]
    face = level.argmax()
    return bool(face > 0 and 2 * level[face] < whole[face])


def _as_floor(
    sampled: SampledBatch, f: int, shape: tuple[int, int], scan: ScanFacts, empty: EmptyScene, longest: float
) -> tuple[Samples, Surface]:
    still = np.zeros(shape[0], np.float32)
    samples, faces = samples_of(sampled, f, still), int(scan.faces)
    match = compare_with_background(samples, sampled.central, empty, scan.noise, 0.0)
    seeded, all_faces = with_background_faces(samples, faces, empty, match)
    floor = find_floor(seeded, sampled.central, all_faces, scan.noise, longest)
    if floor is None:
        return samples, no_surface(samples, shape, faces, scan.noise)
    for i in range(floor.bow.shape[0]):
        for j in range(floor.bow.shape[1]):
            floor.relief.waves[i, j] += floor.bow[i, j]
    return samples, Surface(floor.plane, np.zeros(shape[1], np.float32), still, still, floor.relief)


def supports_under(fits: FittedSupports, windows: Windows) -> list[Support | None]:
    """The plane of the support in and about each window, if any. The windows are in the order of their frames."""
    return [
        None if math.isnan(roughness) else Support(np.array([x, y, z]), offset, roughness)
        for x, y, z, offset, roughness in _planes_under(fits, windows).tolist()
    ]


@host
def _planes_under(fits: FittedSupports, windows: Windows) -> LocalPlanes:
    planes: LocalPlanes = np.empty((len(windows), width(LocalPlane)))
    n, (down, across) = 0, fits.sampled.strides
    while n < len(windows):
        f = windows[n].frame
        main = stored_surface(fits.tables, f, _flagged(fits.flags[f], ON_MAIN_LEVEL))
        lower = stored_surface(fits.tables, f, _flagged(fits.flags[f], ON_LOWER_LEVEL))
        samples = samples_of(fits.sampled, f, main.shake)
        while n < len(windows) and windows[n].frame == f:
            _, top, row_stop, left, col_stop = windows[n]
            within = fits.flags[f, top // down : row_stop // down + 1, left // across : col_stop // across + 1].copy()
            is_sunken = _flagged(within, ON_SUNKEN_OBJECT).sum() > _flagged(within, ON_MAIN_LEVEL).sum()
            planes[n] = plane_under(lower if is_sunken else main, samples, (top, row_stop, left, col_stop))
            n += 1
    return planes


def _flagged(flags: Array, flag: int) -> Array:
    flagged = np.empty(flags.shape, np.bool_)
    for i in range(flags.shape[0]):
        for j in range(flags.shape[1]):
            flagged[i, j] = flags[i, j] & flag != 0
    return flagged


@host
def oversize_among(
    fits: FittedSupports, dense: SampledBatch, f: int, empty: EmptyScene, longest: float
) -> tuple[Samples, Array]:
    """One frame's samples from a finer grid, and `oversize_faces` by those. They include the background's faces."""
    surface = stored_surface(fits.tables, f, _flagged(fits.flags[f], ON_MAIN_LEVEL))
    shift, tolerance, distance, travel = fits.tables.frames[f].background
    match = BackgroundFit(np.float64(shift), np.float64(tolerance), np.float64(distance), np.float64(travel))
    samples, faces = samples_of(dense, f, surface.shake), fits.tables.clearances.shape[1] - 1
    samples, faces = with_background_faces(samples, faces, empty, match)
    _, is_raised = heights_over(surface, fits.sampled.strides, samples)
    return samples, oversize_faces(samples, is_raised, faces, longest)
