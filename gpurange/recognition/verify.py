"""Stage 5: refine the candidates finely, rasterise them, and compare each with the scan cell by cell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.hypotheses import ProposalTable, tabulate
from gpurange.recognition.mismatch import OVERFLOW, Assessment, ScanQuality, assess
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.pairing import pair_points
from gpurange.recognition.ragged import Ragged, rows_of
from gpurange.recognition.region_image import FIRST_FACE, RegionTables, image_in
from gpurange.recognition.sample_points import Points, SamplePoints, SampleTable
from gpurange_kernels import icp, raster, verify
from gpurange_kernels.hypotheses import RegionGeometry, RegionImages, RegionLayout, SamplePoint
from gpurange_kernels.icp import AGREEING, residual
from gpurange_kernels.model_tables import Surfaces
from gpurange_kernels.poses import Pose, Poses, point_to_sensor, pose_at
from gpurange_kernels.raster import LEVELS, Lens, ViewLayout, ViewOptics, project
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, width
from gpurange_kernels.vectors import dot, minus
from gpurange_kernels.verify import APART, BULGE, EDGE, HIDDEN, MATCH, ROUGH, WITHIN, Window, Windows

_OUTLYING_SAMPLES = 256
_POINTS = parameters.FINE_ICP.points


class Requests(NamedTuple):
    """The candidates that are to be verified: a row for each."""

    regions: Array
    models: Array
    poses: Poses
    takes_penetrating: Array
    """Whether it is also refined on any points that penetrate it; see `_points_near`."""


@dataclass(eq=False)
class Fit:
    """A model at a pose, and what the cells of a region image say of it."""

    model: int
    pose: Array
    """3 x 4, from the model to the region image's frame."""
    origin: list[float]
    points: Points
    """The sample points on or near it."""
    window: tuple[slice, slice]
    outcomes: Array
    """For each cell of the window."""
    tallies: Array
    """(faces, outcomes and OVERFLOW) cells. HIDDEN includes BULGE."""
    cells: Array
    """One in four of those that match, as rising places in the flattened region image."""
    explained: Array
    """The cells of each face that it accounts for."""
    area: int
    """The sum of those."""
    left: int
    """The cells on the region's faces that it does not account for."""
    assessment: Assessment
    measurements: Sequence[float] = ()
    """Its `FitGeometry`, once that has been asked for."""


class _Tile(NamedTuple):
    top: int
    left: int
    rows: int
    cols: int


_Optics = Annotated[Array, Axes("views", ViewOptics)]
_Layouts = Annotated[Array, Axes("views", ViewLayout)]
_Assessments = Annotated[Array, Axes("views", Assessment)]


class _Plan(NamedTuple):
    """How each candidate is refined and drawn."""

    points: Ragged
    """The sample points that it is refined on."""
    layout: _Layouts
    optics: _Optics
    windows: Windows
    pixels: int
    """Of all the views."""
    most_rows: int


class _Comparison(NamedTuple):
    """The fields of `Fit`, for each candidate."""

    tallies: Ragged
    cells: Ragged
    explained: Ragged
    areas: Array
    left: Array
    assessments: _Assessments


def verify_candidates(
    requests: Requests, regions: RegionTables, on_device: RegionImages, samples: SampleTable, tables: ModelTables
) -> list[Fit]:
    """A Fit for each request. `on_device` are the same regions."""
    if not len(requests.models):
        return []
    device, surfaces = tables.device, tables.device_surfaces
    plan = _plan(tables.surfaces, tables.extremes, regions, samples, requests)
    count = len(requests.models)
    one_each = Ragged(requests.models, np.arange(count + 1))
    proposals = ProposalTable(requests.regions, np.zeros(count, bool), plan.points, one_each, requests.poses)
    searches, table, _ = tabulate(proposals, device)
    device.run(icp.align, surfaces, on_device, searches, parameters.FINE_ICP, table)

    views = raster.Views(device.upload(plan.layout), device.upload(plan.optics), table.poses)
    levels, _ = tables.rasterizer.draw_views(requests.models, views, plan.pixels)
    outcomes, windows = device.full(plan.pixels, APART, np.uint8), device.upload(plan.windows)
    device.run(verify.compare_depths, surfaces, on_device, views, windows, levels, plan.most_rows, outcomes)

    outcomes, poses = map(np.copy, device.download_all(outcomes, table.poses))
    return _fits(plan, poses, outcomes, _compare(tables.surfaces, regions, plan, poses, outcomes))


def _fits(plan: _Plan, poses: Poses, outcomes: Array, found: _Comparison) -> list[Fit]:
    tallies, cells, explained = found.tallies.split(), found.cells.split(), found.explained.split()
    origins, windows, areas, left = (a.tolist() for a in (poses[:, :, 3], plan.windows, found.areas, found.left))
    points, assessments, fits = plan.points.split(), found.assessments.tolist(), []
    for i, (model, first, rows, cols) in enumerate(plan.layout.tolist()):
        window = Window._make(windows[i])
        fit = Fit(
            model=model,
            pose=poses[i],
            origin=origins[i],
            points=points[i],
            window=(slice(window.top, window.top + rows), slice(window.left, window.left + cols)),
            outcomes=outcomes[first : first + rows * cols].reshape(rows, cols),
            tallies=tallies[i],
            cells=cells[i],
            explained=explained[i],
            area=areas[i],
            left=left[i],
            assessment=Assessment._make(assessments[i]),
        )
        fits.append(fit)
    return fits


@host
def _plan(
    surfaces: Surfaces, extremes: Array, regions: RegionTables, samples: SampleTable, requests: Requests
) -> _Plan:
    count, pixels, most_rows = len(requests.models), 0, 0
    points: Points = np.empty((count * _POINTS, width(SamplePoint)), np.float32)
    layouts: _Layouts = np.empty((count, width(ViewLayout)), np.int32)
    optics: _Optics = np.empty((count, width(ViewOptics)), np.float32)
    windows: Windows = np.empty((count, width(Window)), np.int32)
    starts = np.zeros(count + 1, np.int64)
    for h in range(count):
        region, model, pose = requests.regions[h], requests.models[h], pose_at(requests.poses, h)
        geometry, run = regions.geometry[region], slice(samples.starts[region], samples.starts[region + 1])
        faces = len(rows_of(regions.face_cells, region))
        own = SamplePoints(samples.points[run, :], samples.faces[run], samples.cells[run], faces)
        near = _points_near(surfaces, model, pose, own, geometry.tolerance, requests.takes_penetrating[h])
        for i in range(len(near)):
            points[starts[h] + i] = own.points[near[i]]
        starts[h + 1] = starts[h] + len(near)

        tile, lens = _tile(surfaces, extremes[model], model, pose, regions.layout[region], geometry), geometry.lens
        layouts[h], windows[h] = ViewLayout(model, pixels, tile.rows, tile.cols), Window(region, tile.top, tile.left)
        shifted = Lens(lens.fx, lens.fy, lens.cx - tile.left, lens.cy - tile.top, lens.central)
        radius = surfaces.geometry[model].radius
        optics[h] = ViewOptics(shifted, pose.origin[2] - 2 * radius, LEVELS / (4 * radius))
        pixels, most_rows = pixels + tile.rows * tile.cols, max(most_rows, tile.rows)
    return _Plan(Ragged(points, starts), layouts, optics, windows, pixels, most_rows)


def _points_near(
    surfaces: Surfaces, model: int, pose: Pose, samples: SamplePoints, tolerance: float, takes_penetrating: bool
) -> Array:
    """Which are the first sample points near a posed model, less a neighbour's. There is at least one.

    A face is the model's if most of it lies on the model, or much of the model on it. Another that only brushes the
    model, as a bin's wall does, would drag the pose and the scale toward itself.

    But one face may span two objects, and the pose then ignores the model's share of it. If the sensor just saw through
    a fit, the next try `takes_penetrating` points whatever their face. A first try does not, since the ramps of blurred
    edges penetrate a model too, and would seem to hold it in place on a larger object.
    """
    points: Points = samples.points
    geometry, coarse = surfaces.geometry[model], model + len(surfaces.layout) // 2
    reach, faces = 2 * tolerance + parameters.POSE_ERROR * geometry.radius, samples.face_count
    in_sphere, pairs = pair_points(surfaces, coarse, pose, points, reach)
    near, count, searched = np.zeros(_POINTS + _POINTS // 2, np.int64), 0, len(points)
    penetrates = np.zeros(len(near), np.bool_)
    on_face, on_model = np.zeros(faces, np.int64), np.zeros(faces, np.int64)
    for i in range(len(pairs)):
        scan, known = pairs[i]
        offset = minus(scan.point, known.point)
        if dot(offset, offset) < reach * reach:
            agrees = dot(scan.normal, known.normal) >= AGREEING
            on_model[samples.faces[in_sphere[i]]] += agrees
            if takes_penetrating and agrees and dot(offset, known.normal) < -tolerance:
                penetrates[count] = not residual(scan, known, False, geometry.cell).is_beside
            near[count], count = in_sphere[i], count + 1
            if count == len(near):
                searched = in_sphere[i] + 1
                break
    for face in samples.faces[:searched]:
        on_face[face] += 1
    kept = 0
    for i in range(count):
        face = samples.faces[near[i]]
        is_own = 2 * on_model[face] >= on_face[face] or on_model[face] >= parameters.OWN_FACE * count
        if (is_own or penetrates[i]) and kept < _POINTS:
            near[kept], kept = near[i], kept + 1
    return near[: max(kept, 1)]


@borrowing
def _tile(
    surfaces: Surfaces, extremes: Array, model: int, pose: Pose, image: RegionLayout, geometry: RegionGeometry
) -> _Tile:
    """The part of a region image that holds a posed model."""
    left, right, top, bottom = 1e6, -1e6, 1e6, -1e6
    for i in range(len(extremes)):
        place = project(geometry.lens, point_to_sensor(pose, (extremes[i, 0], extremes[i, 1], extremes[i, 2])))
        left, right = min(left, place.col), max(right, place.col)
        top, bottom = min(top, place.row), max(bottom, place.row)
    share = parameters.PARTIAL_VIEW_MARGIN if surfaces.layout[model].partial else parameters.FINE_ICP.first_reach
    margin = 4 + share * surfaces.geometry[model].radius / geometry.cell
    first_row = int(min(max(top - margin, 0), image.rows - 1))
    first_col = int(min(max(left - margin, 0), image.cols - 1))
    rows = int(min(max(bottom + margin, first_row), image.rows - 1)) + 1 - first_row
    cols = int(min(max(right + margin, first_col), image.cols - 1)) + 1 - first_col
    return _Tile(first_row, first_col, rows, cols)


@host
def _compare(surfaces: Surfaces, regions: RegionTables, plan: _Plan, poses: Poses, outcomes: Array) -> _Comparison:
    count, room = len(poses), 0
    first_faces, first_cells = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    for h in range(count):
        first_faces[h + 1] = first_faces[h] + len(rows_of(regions.face_cells, plan.windows[h].region))
        room += (plan.layout[h].rows // 2 + 1) * (plan.layout[h].cols // 2 + 1)
    tallies = Ragged(np.zeros((first_faces[count], OVERFLOW + 1), np.int64), first_faces)
    explained, cells = np.empty(first_faces[count], np.int64), np.empty(room, np.int32)
    areas, left = np.zeros(count, np.int64), np.zeros(count, np.int64)
    assessments: _Assessments = np.empty((count, width(Assessment)))
    for h in range(count):
        view, window = plan.layout[h], plan.windows[h]
        geometry, facts = regions.geometry[window.region], regions.facts[window.region]
        faces = image_in(regions.faces, regions.layout[window.region])
        face_cells, own_tallies = rows_of(regions.face_cells, window.region), rows_of(tallies, h)
        seen = image_in(outcomes, RegionLayout(view.first_pixel, view.rows, view.cols))
        tile = _Tile(window.top, window.left, view.rows, view.cols)
        first_cells[h + 1] = first_cells[h] + _tally(seen, faces, tile, own_tallies, cells[first_cells[h] :])

        quality = ScanQuality(geometry.cell, facts.spoilt_rim, 0.0 if facts.has_background else parameters.EMPTY_GAP)
        tolerance = math.hypot(geometry.tolerance, surfaces.geometry[view.mesh].error)
        beyond = _share_beyond(surfaces, view.mesh, pose_at(poses, h), geometry.lens, facts.bounds)
        is_partial = surfaces.layout[view.mesh].partial > 0
        by_face, assessments[h] = assess(own_tallies, face_cells, quality, tolerance, is_partial, beyond)
        for face in range(len(face_cells)):
            explained[first_faces[h] + face] = by_face[face]
            areas[h] += by_face[face]
            left[h] += face_cells[face] - by_face[face] if face >= FIRST_FACE else 0
    return _Comparison(tallies, Ragged(cells, first_cells), Ragged(explained, first_faces), areas, left, assessments)


def _tally(outcomes: Array, faces: Array, tile: _Tile, tallies: Array, cells: Array) -> int:
    """Add up `Fit.tallies`, write `Fit.cells`, and return how many of those there are."""
    matched = 0
    for y in range(1, tile.rows - 1):
        line, on = outcomes[y], faces[tile.top + y, tile.left :]
        start = 1
        for x in range(2, tile.cols):  # by runs of like cells
            if line[x] != line[start] or on[x] != on[start] or x == tile.cols - 1:
                tallies[on[start], line[start]] += x - start
                if (line[start] == APART or line[start] == WITHIN) and on[start] >= FIRST_FACE:
                    for k in range(start, x):
                        for beside in (line[k - 1], line[k + 1], outcomes[y - 1, k], outcomes[y + 1, k]):
                            if beside in (EDGE, BULGE, HIDDEN):  # the last two where it covers a wall of the model
                                tallies[on[start], OVERFLOW] += 1
                                break
                start = x
        if (tile.top + y) % 2 == 0:
            for x in range(tile.left % 2, tile.cols, 2):
                cells[matched] = (tile.top + y) * faces.shape[1] + tile.left + x
                matched += line[x] == MATCH or line[x] == ROUGH
    for face in range(len(tallies)):
        tallies[face, HIDDEN] += tallies[face, BULGE]
    return matched


@borrowing
def _share_beyond(surfaces: Surfaces, model: int, pose: Pose, lens: Lens, bounds: tuple[float, ...]) -> float:
    """Of a posed model, outside the box that holds the region."""
    layout, outside = surfaces.layout[model], 0
    top, left, bottom, right = bounds
    count = min(layout.samples, _OUTLYING_SAMPLES)
    for i in range(layout.first_sample, layout.first_sample + count):
        place = project(lens, point_to_sensor(pose, surfaces.samples[i].point))
        outside += not (top - 2 <= place.row <= bottom + 2 and left - 2 <= place.col <= right + 2)
    return outside / count


@host
def is_on_model(surfaces: Surfaces, model: int, poses: Poses, points: Points, tolerance: float) -> Array:
    """Whether each point lies within the tolerance of a model at the one pose, and faces the same way."""
    geometry, on_model = surfaces.geometry[model], np.zeros(len(points), np.bool_)
    near, pairs = pair_points(surfaces, model, pose_at(poses, 0), points, tolerance)
    for i in range(len(near)):
        off = residual(pairs[i].scan, pairs[i].model, points[near[i]].on_outline > 0, geometry.cell)
        on_model[near[i]] = off.worth == 1 and off.distance**2 < tolerance**2 + geometry.error**2
    return on_model
