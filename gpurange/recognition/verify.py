"""Stage 5: refine the candidates finely, rasterise them, and compare each with the scan cell by cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.geometry.rasterizer import starts_of
from gpurange.recognition import parameters
from gpurange.recognition.hypotheses import Proposal, tabulate
from gpurange.recognition.mismatch import OVERFLOW, Assessment, assess
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.region_image import FIRST_FACE, RegionImage
from gpurange.recognition.sample_points import Points, SamplePoints
from gpurange_kernels import icp, raster, verify
from gpurange_kernels.hypotheses import RegionImages
from gpurange_kernels.icp import AGREEING, paired, residual
from gpurange_kernels.model_tables import Surfaces
from gpurange_kernels.poses import Poses, point_to_sensor, pose_at
from gpurange_kernels.raster import LEVELS, Lens, ViewOptics, project
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, columns, pack_fields, width
from gpurange_kernels.vectors import dot, minus
from gpurange_kernels.verify import APART, BULGE, EDGE, HIDDEN, MATCH, OUTCOMES, ROUGH, WITHIN

_NEAR = 0.1  # radii, on top of two tolerances: the points that a candidate may still move onto
_MARGIN, _PARTIAL_MARGIN = 0.05, 0.5  # radii round a model's image: for its last moves, and for its untaught sides
_OUTLYING_SAMPLES = 256
_POINTS = parameters.FINE_ICP.points


class Request(NamedTuple):
    """The candidates of one region that are to be verified."""

    region: int
    image: RegionImage
    samples: SamplePoints
    models: Array
    poses: Array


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
    """One in four of those that match, as places in the flattened region image."""
    explained: Array
    """The cells of each face that it accounts for."""
    assessment: Assessment


class _Tile(NamedTuple):
    top: int
    left: int
    rows: int
    cols: int


_Tiles = Annotated[Array, Axes("views", _Tile)]
_Optics = Annotated[Array, Axes("views", ViewOptics)]


def verify_candidates(requests: Sequence[Request], regions: RegionImages, tables: ModelTables) -> list[list[Fit]]:
    """The fits of each request."""
    if not any(len(request.models) for request in requests):
        return [[] for _ in requests]
    device, proposals, layouts = tables.device, [], []
    for request in requests:
        image, models, poses = request.image, request.models, request.poses
        for i in range(len(models)):
            points = points_near(tables.surfaces, models[i], poses[i : i + 1], request.samples, image.tolerance)
            proposals.append(Proposal(request.region, points, models[i : i + 1], poses[i : i + 1]))
        lens, shape = image.screen.lens, image.screen.shape
        layouts.append(_lay_out(tables.surfaces, tables.extremes, models, poses, lens, shape, image.cell))
    searches, table, _ = tabulate(proposals, device)
    device.run(icp.align, tables.device_surfaces, regions, searches, parameters.FINE_ICP, table)

    tiles, optics = map(np.concatenate, zip(*layouts, strict=True))
    tile, models = columns(_Tile, tiles), np.concatenate([request.models for request in requests])
    sizes = tile.rows * tile.cols
    firsts, pixels = starts_of(sizes), int(sizes.sum())
    layout = pack_fields(raster.ViewLayout, np.int32, mesh=models, first_pixel=firsts, rows=tile.rows, cols=tile.cols)
    windows = pack_fields(verify.Window, np.int32, region=[p.region for p in proposals], top=tile.top, left=tile.left)
    views = raster.Views(device.upload(layout), device.upload(optics), table.poses)
    levels, _ = tables.rasterizer.draw_views(models, views, pixels)
    outcomes, tallest = device.full(pixels, APART, np.uint8), int(tile.rows.max())
    surfaces = tables.device_surfaces
    device.run(verify.compare_depths, surfaces, regions, views, device.upload(windows), levels, tallest, outcomes)

    outcomes, poses = map(np.copy, device.download_all(outcomes, table.poses))
    rows = iter(zip(proposals, poses, map(_Tile._make, tiles.tolist()), firsts.tolist(), strict=True))
    fits = []
    for request in requests:
        own = [next(rows) for _ in request.models]
        fits.append([_fit(request.image, *row, outcomes, tables) for row in own])
    return fits


def _fit(
    image: RegionImage, proposal: Proposal, pose: Array, tile: _Tile, first: int, buffer: Array, tables: ModelTables
) -> Fit:
    model = int(proposal.models[0])
    outcomes = buffer[first : first + tile.rows * tile.cols].reshape(tile.rows, tile.cols)
    tallies, cells = _tally(outcomes, image.faces, tile, len(image.cells))
    beyond = _share_beyond(tables.surfaces, model, pose[None], image.screen.lens, image.bounds)
    explained, assessment = assess(tallies, image, tables.models[model], beyond)
    window = slice(tile.top, tile.top + tile.rows), slice(tile.left, tile.left + tile.cols)
    return Fit(
        model, pose, pose[:, 3].tolist(), proposal.points, window, outcomes, tallies, cells, explained, assessment
    )


@host
def points_near(surfaces: Surfaces, model: int, poses: Poses, samples: SamplePoints, tolerance: float) -> Array:
    """The first sample points near a model at the one pose, less a neighbour's. There is at least one."""
    points: Points = samples.points
    geometry, pose, coarse = surfaces.geometry[model], pose_at(poses, 0), model + len(surfaces.layout) // 2
    reach, faces = 2 * tolerance + _NEAR * geometry.radius, samples.face_count
    near, count = np.zeros(_POINTS + _POINTS // 2, np.int64), 0
    on_face, on_model = np.zeros(faces, np.int64), np.zeros(faces, np.int64)
    for i in range(len(points)):
        offset = minus(points[i].point, pose.origin)
        on_face[samples.faces[i]] += 1
        if dot(offset, offset) < (geometry.radius + reach) ** 2:
            scan, known = paired(surfaces, coarse, pose, points[i])
            offset = minus(scan.point, known.point)
            if dot(offset, offset) < reach * reach:
                on_model[samples.faces[i]] += dot(scan.normal, known.normal) >= AGREEING
                near[count], count = i, count + 1
                if count == len(near):
                    break
    is_own = (2 * on_model >= on_face) | (8 * on_model >= count)
    own = near[:count][is_own[samples.faces[near[:count]]]]
    return points[own[:_POINTS] if len(own) else near[:1], :]


@host
def is_on_model(surfaces: Surfaces, model: int, poses: Poses, points: Points, tolerance: float) -> Array:
    """Whether each point lies within the tolerance of a model at the one pose, and faces the same way."""
    geometry, pose, on_model = surfaces.geometry[model], pose_at(poses, 0), np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        offset = minus(points[i].point, pose.origin)
        if dot(offset, offset) < (geometry.radius + tolerance) ** 2:
            scan, known = paired(surfaces, model, pose, points[i])
            off = residual(scan, known, points[i].on_outline > 0, geometry.cell)
            on_model[i] = off.worth == 1 and off.distance**2 < tolerance**2 + geometry.error**2
    return on_model


@host
def _lay_out(
    surfaces: Surfaces, extremes: Array, models: Array, poses: Poses, lens: Lens, shape: tuple[int, int], cell: float
) -> tuple[Array, Array]:
    """For each posed model, the part of the region image that holds it, and the optics that draw it there."""
    tiles: _Tiles = np.empty((len(models), width(_Tile)), np.int64)
    optics: _Optics = np.empty((len(models), width(ViewOptics)), np.float32)
    for h in range(len(models)):
        pose, radius = pose_at(poses, h), surfaces.geometry[models[h]].radius
        left, right, top, bottom = 1e6, -1e6, 1e6, -1e6
        for i in range(extremes.shape[1]):
            place = project(lens, point_to_sensor(pose, extremes[models[h], i]))
            left, right = min(left, place.col), max(right, place.col)
            top, bottom = min(top, place.row), max(bottom, place.row)
        margin = 4 + (_PARTIAL_MARGIN if surfaces.layout[models[h]].partial else _MARGIN) * radius / cell
        first_row, first_col = (
            int(min(max(top - margin, 0), shape[0] - 1)),
            int(min(max(left - margin, 0), shape[1] - 1)),
        )
        rows = int(min(max(bottom + margin, first_row), shape[0] - 1)) + 1 - first_row
        cols = int(min(max(right + margin, first_col), shape[1] - 1)) + 1 - first_col
        tiles[h] = _Tile(first_row, first_col, rows, cols)
        shifted = Lens(lens.fx, lens.fy, lens.cx - first_col, lens.cy - first_row, lens.central)
        optics[h] = ViewOptics(shifted, pose.origin[2] - 2 * radius, LEVELS / (4 * radius))
    return tiles, optics


@host
def _tally(outcomes: Array, faces: Array, tile: _Tile, count: int) -> tuple[Array, Array]:
    tallies = np.zeros((count, OUTCOMES + 1), np.int64)
    cells, matched = np.empty((tile.rows // 2 + 1) * (tile.cols // 2 + 1), np.int32), 0
    for y in range(1, tile.rows - 1):
        line, on = outcomes[y], faces[tile.top + y, tile.left :]
        start = 1
        for x in range(2, tile.cols):  # by runs of like cells
            if line[x] != line[start] or on[x] != on[start] or x == tile.cols - 1:
                tallies[on[start], line[start]] += x - start
                if (line[start] == APART or line[start] == WITHIN) and on[start] >= FIRST_FACE:
                    for k in range(start, x):
                        beside = line[k - 1] == EDGE or line[k + 1] == EDGE
                        tallies[on[start], OVERFLOW] += (
                            beside or outcomes[y - 1, k] == EDGE or outcomes[y + 1, k] == EDGE
                        )
                start = x
        if (tile.top + y) % 2 == 0:
            for x in range(tile.left % 2, tile.cols, 2):
                cells[matched] = (tile.top + y) * faces.shape[1] + tile.left + x
                matched += line[x] == MATCH or line[x] == ROUGH
    for face in range(count):
        tallies[face, HIDDEN] += tallies[face, BULGE]
    return tallies, cells[:matched].copy()


@host
def _share_beyond(surfaces: Surfaces, model: int, poses: Poses, lens: Lens, bounds: tuple[int, int, int, int]) -> float:
    """Of a posed model, outside the box that holds the region."""
    layout, pose, outside = surfaces.layout[model], pose_at(poses, 0), 0
    top, left, bottom, right = bounds
    count = min(layout.samples, _OUTLYING_SAMPLES)
    for i in range(layout.first_sample, layout.first_sample + count):
        place = project(lens, point_to_sensor(pose, surfaces.samples[i].point))
        outside += not (top - 2 <= place.row <= bottom + 2 and left - 2 <= place.col <= right + 2)
    return outside / count
