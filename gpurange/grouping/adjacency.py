"""The pairs of neighbouring faces, from what their normal rays find."""

import numpy as np

from gpurange.geometry.contours import Contours
from gpurange.grouping.face_sets import Pairs
from gpurange.grouping.gaps import FacePlane, Sensor
from gpurange.grouping.host_scan import HostScan
from gpurange.grouping.normal_rays import FacePlanes, RaySums, cast_rays
from gpurange.grouping.parameters import MIN_RANGE_COSINE, RAY_RANGE
from gpurange.grouping.planes import Planes, disparity_planes, view_of
from gpurange.segmentation.pairs import distinct_pairs
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns, width


def find_pairs(
    scene: Scene, scan: HostScan, contours: Contours, planes: Planes, detail: float, look_behind: bool
) -> Pairs:
    """Each measure is the mean of the two directions, or that of the one face whose rays found the other."""
    noise = scene.noise
    sensor = Sensor(scan.central, noise.power, noise.pitch / (noise.distance or 1.0), detail)
    faces, directed = _by_pair(cast_rays(scan, contours, _face_planes(scene, planes), sensor, look_behind))
    from_lower, from_higher = (columns(RaySums, sums) for sums in directed)
    total = columns(RaySums, directed.sum(0))
    directions = np.count_nonzero([from_lower.seen.length, from_higher.seen.length], axis=0)

    lower_in_front = from_lower.in_front + from_higher.behind
    higher_in_front = from_higher.in_front + from_lower.behind
    jump = lower_in_front + higher_in_front
    front = np.where(lower_in_front >= higher_in_front, faces[:, 0], faces[:, 1])
    return Pairs(
        planes,
        faces,
        detail,
        seam=total.seen.length / np.maximum(directions, 1),
        meeting=total.aligned / np.maximum(directions, 1),
        jump=jump / np.maximum(directions, 1),
        front=np.where(jump > 0, front, 0),
        gap_area=_ratio(total.gap_area, directions),
        seen_gap=_ratio(total.seen.length, total.seen.length_over_width),
        meeting_gap=_ratio(total.meeting.length, total.meeting.length_over_width),
        hidden_gap=_ratio(total.hidden.length, total.hidden.length_over_width),
    )


def _face_planes(scene: Scene, planes: Planes) -> FacePlanes:
    view, flat = view_of(scene, planes.centroid, planes.normal), planes.flat
    error = np.where(flat, np.fmax(planes.noise, planes.rms), planes.noise)  # a curved face's rms is its shape
    table = np.empty((len(planes), width(FacePlane)))
    faces = columns(FacePlane, table)
    faces.disparity[:] = disparity_planes(scene, planes.centroid, planes.normal)
    faces.normal[:] = planes.normal
    faces.noise[:] = error / view.cosine / view.distance**scene.noise.power
    faces.flat[:] = flat
    faces.ray_range[:] = RAY_RANGE * np.sqrt(planes.pixels / view.cosine.clip(MIN_RANGE_COSINE))
    return table


def _by_pair(found: Array) -> tuple[Array, Array]:
    """The (n, 2) labels of the pairs, and their `RaySums` from the lower label and from the higher: (2, n, ...)."""
    rows = columns(RaySums, found)
    faces, pair = distinct_pairs(np.column_stack([rows.source, rows.target]).astype(np.int64))
    directed = np.zeros((2, len(faces), width(RaySums)))
    destination = (rows.source > rows.target) * len(faces) + pair
    cells = destination[:, None] * width(RaySums) + np.arange(width(RaySums))
    np.add.at(directed.reshape(-1), cells.ravel(), found.ravel())  # it is quick only on flat arrays
    return faces.astype(np.int32), directed


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.full(len(top), np.inf), where=bottom > 0)
