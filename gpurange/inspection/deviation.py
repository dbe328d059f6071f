"""Comparing scans with CAD models: align each model finely, and map the deviation from it."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurange.geometry.motions import nearest_rotation, rigid
from gpurange.geometry.rasterizer import starts_of
from gpurange.inspection import parameters
from gpurange.inspection.ambiguities import excess_of_neighbours, unexplained_void
from gpurange.inspection.comparison import Comparison, PlacedPart
from gpurange.inspection.nominal import NominalShape, NominalTables
from gpurange.inspection.windows import Window, stackable, upload_stack, window_round
from gpurange_kernels import alignment, deviation, raster
from gpurange_kernels.nominal import NO_TRIANGLE, Nominal, sample_nominal
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns, pack_fields, width

_DEPTH_ROOM = 1.25  # radii of a model: the range of the rasteriser's depths, within which alignment may move it


class AlignedScan(NamedTuple):
    """What gauging needs of a part, in its window's frame."""

    window: Window
    pose: Array
    """4 x 4, from the model's centred frame."""
    nominal_depth: Array
    triangles: Array
    """The triangle of the exact mesh that each pixel would show, or NO_TRIANGLE."""
    constraints: Array
    """The last round of alignment, as a table of `alignment.Constraint` along its first axis."""
    has_settled: bool
    """Whether that round moved the model so little that the rims are still where they were drawn."""


class _Outputs(NamedTuple):
    """Of a stack of windows."""

    poses: Array
    states: Array
    deviation: Array
    anomaly: Array
    nominal: Array
    triangles: Array
    constraints: Array
    gains: Array
    counts: Array


def compare_with_cad(
    parts: Sequence[PlacedPart], tables: NominalTables, tolerance: float | None
) -> list[tuple[Comparison, AlignedScan]]:
    """Without a tolerance, each part is held to the least that its scan's noise can show."""
    # Coarse alignment needs only the simplified mesh, which is quick to draw. The comparison is with the exact one.
    windows, results = [window_round(part) for part in parts], {}
    for group in stackable(windows):
        stack = _Stack([parts[index] for index in group], [windows[index] for index in group], tables)
        stack.draw(exact=False)
        stack.align(parameters.ALIGNMENT)
        stack.draw(exact=True)
        stack.align(parameters.FINAL_ALIGNMENT)
        outputs = _Outputs(*tables.device.download_all(*stack.compare(tolerance)))
        for row, index in enumerate(group):
            own = _Outputs(*(output[row] for output in outputs))
            results[index] = _result(parts[index], windows[index], own, tolerance)
    return [results[index] for index in range(len(parts))]


def views_of(
    meshes: Array, windows: Sequence[Window], poses: Array, radii: Array | float, device: Device
) -> tuple[raster.Views, int]:
    """The rasteriser's views of meshes at (n, 3, 4) poses on the windows' screens, and their pixels in all."""
    rows, cols = np.array([window.screen.shape for window in windows]).T
    sizes, lenses = rows * cols, raster.Lens(*np.array([window.screen.lens for window in windows]).T)
    layout = pack_fields(raster.ViewLayout, np.int32, mesh=meshes, first_pixel=starts_of(sizes), rows=rows, cols=cols)
    near, gain = poses[:, 2, 3] - _DEPTH_ROOM * radii, raster.LEVELS / (2 * _DEPTH_ROOM * radii)
    optics = pack_fields(raster.ViewOptics, np.float32, lens=lenses, near=near, gain=gain)
    return raster.Views(*map(device.upload, (layout, optics, poses.astype(np.float32)))), int(sizes.sum())


class _Stack:
    """Windows of like size on the device, with their models' poses. Nothing here waits for a GPU."""

    def __init__(self, parts: Sequence[PlacedPart], windows: Sequence[Window], tables: NominalTables) -> None:
        self.tables, self.device, self.models = tables, tables.device, [part.model for part in parts]
        device = self.device
        self.windows = upload_stack(windows, device)
        self._windows, self._radii = windows, np.array([model.radius for model in self.models])
        self._first_poses = np.array([window.turn @ part.pose[:3] for part, window in zip(parts, windows, strict=True)])
        self.poses = device.upload(self._first_poses.astype(np.float32))
        spreads = [window.sampling.sigma + window.sampling.pitch / 2 for window in windows]
        self.states = device.upload(
            pack_fields(alignment.FitState, np.float32, radius=self._radii, spread=spreads, moved=0)
        )
        self.nominal = self._images(Nominal, np.nan)
        self.triangles = device.full(self.windows.depth.shape, NO_TRIANGLE, np.int32)

    def _images(self, record: type, margin: float) -> Array:
        count, rows, cols = self.windows.depth.shape
        return self.device.full((count, width(record), rows, cols), margin, np.float32)

    def draw(self, *, exact: bool) -> None:
        """Find the triangle that each pixel would show."""
        meshes = self.tables.mesh_rows(self.models, exact=exact)
        views, pixels = views_of(meshes, self._windows, self._first_poses, self._radii, self.device)
        self.views = views._replace(poses=self.poses)
        self.drawing = self.tables.rasterizer.draw_views(meshes, self.views, pixels, identify=True)

    def _sample_nominal(self) -> None:
        levels, hits = self.drawing
        facets = self.tables.facets
        self.device.run(sample_nominal, self.windows, self.views, levels, hits, facets, self.nominal, self.triangles)

    def align(self, schedules: Sequence[alignment.Schedule]) -> None:
        device, shape = self.device, (len(self.models), width(alignment.Constraint), alignment.CONSTRAINTS)
        self._sample_nominal()
        self.constraints = device.full(shape, 0, np.float32)
        device.run(alignment.gather_constraints, self.windows, self.nominal, self.poses, self.constraints)
        for schedule in schedules:
            device.run(alignment.fit_poses, self.windows.sampling, schedule, self.states, self.constraints, self.poses)

    def compare(self, tolerance: float | None) -> _Outputs:
        device, windows, count = self.device, self.windows, len(self.models)
        self._sample_nominal()
        distances = self._images(deviation.Distance, np.nan)
        device.run(deviation.measure_distances, windows, self.nominal, distances)
        device.run(deviation.measure_rims, windows, self.nominal, distances)
        filtered = self._filter(distances)

        errors = [NominalShape.of(model).error for model in self.models]
        held = {"tolerance": tolerance or 0.0, "sigmas": _sigmas(tolerance), "mesh_error": errors}
        limits = device.upload(pack_fields(deviation.Limits, np.float32, **held))
        deviations, anomalies = (device.full(windows.depth.shape, 0, np.float32) for _ in range(2))
        device.run(deviation.score_pixels, windows, self.nominal, filtered, limits, deviations, anomalies)
        counts = device.full((count, width(deviation.Counts)), 0, np.int32)
        device.run(deviation.count_coverage, windows, self.nominal, deviations, counts)
        images = deviations, anomalies, self.nominal, self.triangles
        return _Outputs(self.poses, self.states, *images, self.constraints, filtered.gains, counts)

    def _filter(self, distances: Array) -> deviation.Filtered:
        """Average the noise out, and measure how much of it is left."""
        device, count = self.device, len(self.models)
        clean = self._images(deviation.Distance, 0)
        terms, along_rows, sums = (self._images(deviation.Weighted, 0) for _ in range(3))
        device.run(deviation.remove_spikes, distances, clean, terms)
        device.run(deviation.filter_along, terms, 0, 1, along_rows)
        device.run(deviation.filter_along, along_rows, 1, 0, sums)
        histograms, gains = device.full((count, 2, deviation.BINS), 0, np.int32), device.empty(count, np.float32)
        device.run(deviation.count_differences, sums, histograms)
        device.run(deviation.estimate_gains, histograms, device.upload(_bin_middles()), gains)
        return deviation.Filtered(clean, terms, sums, gains)


@functools.cache
def _bin_middles() -> Array:
    """Of the histograms of `count_differences`, whose bins divide each octave into four equal parts."""
    octave, quarter = np.divmod(np.arange(deviation.BINS), 4)
    return (2.0 ** (deviation.FIRST_OCTAVE + octave) * (1 + (quarter + 0.5) / 4)).astype(np.float32)


def _sigmas(tolerance: float | None) -> float:
    return parameters.DEFAULT_SIGMAS if tolerance is None else parameters.LEAST_SIGMAS


def _result(
    part: PlacedPart, window: Window, outputs: _Outputs, tolerance: float | None
) -> tuple[Comparison, AlignedScan]:
    inside, counts = window.inside_margin, deviation.Counts(*outputs.counts.tolist())
    pose = rigid(nearest_rotation(outputs.poses[:, :3]), outputs.poses[:, 3])  # the steps were in float32
    nominal = columns(Nominal, np.moveaxis(outputs.nominal[:, *inside], 0, 2))
    deviations, anomaly = outputs.deviation[inside].copy(), outputs.anomaly[inside].copy()
    if (foreign := excess_of_neighbours(part, window, deviations, anomaly)) is not None:
        deviations[foreign], anomaly[foreign] = np.nan, 0

    # The least deviation that stands out from what the filter leaves of the noise.
    least = _sigmas(tolerance) * window.sampling.sigma * math.sqrt(outputs.gains.item())
    objection = None
    if tolerance is not None and tolerance < least:
        objection = f"the scan's noise hides deviations below {least:.2g} mm, and the tolerance is {tolerance:g} mm"
    elif area := unexplained_void(window, nominal.depth, nominal.normal):
        objection = f"about {area:.0f} mm² of it give no returns, and on so dark a support a hole would look the same"
    comparison = Comparison(
        window=window.box,
        anomaly=anomaly,
        deviation=deviations,
        coverage=counts.compared / max(counts.expected, 1),
        pose=window.to_sensor @ pose,
        objection=objection,
        tolerance=max(tolerance or 0.0, least) + NominalShape.of(part.model).error,
        nominal_depth=nominal.depth,
        nominal_normal=nominal.normal if np.array_equal(window.turn, np.eye(3)) else nominal.normal @ window.turn,
    )
    has_settled = alignment.FitState(*outputs.states.tolist()).moved < parameters.SETTLED * window.sampling.pitch
    scan = AlignedScan(window, pose, nominal.depth, outputs.triangles[inside], outputs.constraints, has_settled)
    return comparison, scan
