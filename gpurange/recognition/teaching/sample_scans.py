"""What one sample scan shows of a part: its surface, and the space in front of that, which is known to be empty."""

import numpy as np
from scipy import ndimage

from gpurange.common.lazy import lazy
from gpurange.errors import InputError
from gpurange.geometry.meshes import Mesh
from gpurange.geometry.motions import rigid
from gpurange.recognition.footprints import Footprint
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.parameters import ROUND
from gpurange.recognition.region_image import FIRST_FACE, RegionImage, RegionTables
from gpurange.recognition.regions import Region
from gpurange.recognition.sample_points import Points, find_sample_points
from gpurange.recognition.teaching import parameters
from gpurange.variation.part_scan import MARGIN, PartScan
from gpurange_kernels.hypotheses import SamplePoint
from gpurange_kernels.icp import AGREEING
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns


def sample_region_image(foreground: Foreground, index: int) -> RegionImage:
    """That of the largest object, where possible one that the frame does not cut."""
    regions = sorted(foreground.regions, key=lambda region: -np.count_nonzero(region.mask))
    whole = [r for r in regions if not r.at_edge and 10 * r.mask.sum() > regions[0].mask.sum()]
    region_image = RegionImage.of(foreground, (whole or regions)[0]) if regions else None
    if region_image is None or region_image.cells[FIRST_FACE:].sum() < parameters.LEAST_CELLS:
        raise InputError(
            f"no object stands out from the background in scan {index}; give a scan that shows the whole part"
        )
    return region_image


def part_scan(foreground: Foreground, region: Region) -> PartScan:
    """An object at the scan's full resolution, as it is compared with good scans. It keeps no hold on the frame."""
    rows, cols = (
        slice(max(side.start - MARGIN, 0), min(side.stop + MARGIN, length))
        for side, length in zip(region.window, region.frame, strict=True)
    )
    depth, (top, left), (height, breadth) = foreground.depth((rows, cols)).copy(), region.corner, region.mask.shape
    inside = np.zeros(depth.shape, bool)
    inside[top - rows.start :, left - cols.start :][:height, :breadth] = region.mask
    rays = foreground.rays[:, rows, cols].copy()
    return PartScan((rows, cols), rays, foreground.central, depth, inside & ~np.isnan(depth))


class SampleView:
    """Its points are in the frame of its region image's screen."""

    def __init__(self, index: int, image: RegionImage) -> None:
        self.index, self.image = index, image

    @lazy
    def to_input(self) -> Array:
        """4 x 4, to the frame of the scan's input."""
        return self.image.foreground.image.pose @ rigid(self.image.turn.T, (0, 0, 0))

    @lazy
    def mesh(self) -> Mesh:
        return _surface(self.image)

    @lazy
    def sight(self) -> Array:
        """The direction in which the sensor looked at the part."""
        middle = self.mesh.vertices.mean(0)
        return middle / np.linalg.norm(middle) if self.image.screen.central else np.eye(3)[2]

    @lazy
    def surface_points(self) -> Points:
        """Some hundreds with their normals, of which any first few are a fair sample."""
        return self._sample_points[columns(SamplePoint, self._sample_points).on_outline == 0]

    @lazy
    def wall_samples(self) -> Array:
        """(n, 6) points and normals of the walls that its outline implies, where only those can fix its pose.

        That is on a support, if its own surface could slide: the least eigenvalue of the mean of n n' is then small.
        """
        facing = columns(SamplePoint, self.surface_points).normal
        if self.image.support is None or np.linalg.eigvalsh(facing.T @ facing)[0] >= parameters.FREE_TO_SLIDE * len(
            facing
        ):
            return np.zeros((0, 6))
        floor = np.append(self.image.support.normal, self.image.support.offset)
        _, length, width = Footprint.of(self.mesh.vertices, floor).size
        if length < ROUND * width:  # then gaps between the samples would outweigh a notch that fixes its spin
            return np.zeros((0, 6))
        outline = self._sample_points[columns(SamplePoint, self._sample_points).on_outline > 0]
        points, normals = columns(SamplePoint, outline).point, columns(SamplePoint, outline).normal
        upright = np.abs(normals @ self.image.support.normal) < AGREEING
        points, normals = points[upright], normals[upright]
        along = np.cross(normals, self.image.support.normal) * self.image.cell
        return np.concatenate([np.hstack([points + step * along, normals]) for step in (-1, 0, 1)])

    @lazy
    def _sample_points(self) -> Points:
        return find_sample_points([self.image], RegionTables.of([self.image])).points

    @lazy
    def spread_points(self) -> Array:
        """(n, 3): about a thousand, evenly over its image."""
        return self.mesh.vertices[:: len(self.mesh.vertices) // 1000 + 1]

    @lazy
    def _front(self) -> Array:
        """The least depth at which anything of the part can be, in and round each cell. A gap may hide some of it."""
        image, inside = self.image, self.image.faces > 0
        gaps = np.isnan(image.depth) & (ndimage.binary_fill_holes(inside) | image.foreground.has_background)
        nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
        depth = np.where(inside | gaps, image.depth[*nearest], np.inf)
        return ndimage.minimum_filter(depth, 2 * parameters.LOST_RIM + 1)

    def _at(self, values: Array, points: Array) -> Array:
        rows, cols = (
            np.clip(np.rint(place), 0, length - 1).astype(int)
            for place, length in zip(self.image.screen.project(points.T), values.shape, strict=True)
        )
        return values[rows, cols]

    def clearance(self, points: Array, reach: float = 0.0) -> Array:
        """How far (n, 3) points lie in front of all that the part may be, within `reach` millimetres to each side."""
        further = int(reach / self.image.cell + 1) - parameters.LOST_RIM
        front = ndimage.minimum_filter(self._front, 2 * further + 1) if further > 0 else self._front
        return self._at(front, points) - points[:, 2]

    def rules_out(self, points: Array, tolerance: float) -> Array:
        """Whether (n, 3) points lie in space that the sensor saw through, or under the support."""
        empty, support = self.clearance(points) > tolerance, self.image.support
        return empty if support is None else empty | (points @ support.normal < support.offset - 2 * tolerance)


def _surface(region_image: RegionImage) -> Mesh:
    """Two triangles for each square of cells, wound to face the sensor, over points that are smoothed within faces."""
    on_face, points = region_image.faces >= FIRST_FACE, region_image.points.astype(float)
    patchy = ~on_face & (ndimage.uniform_filter(on_face.astype(float), 3) > 0.6)  # specks take a neighbour's point
    nearest = ndimage.distance_transform_edt(~on_face, return_distances=False, return_indices=True)
    points = np.where(patchy, region_image.screen.points(points[2][*nearest]), np.where(on_face, points, np.nan))
    mean = ndimage.uniform_filter(np.nan_to_num(points), (1, 3, 3))
    within = (ndimage.minimum_filter(region_image.faces, 3) == ndimage.maximum_filter(region_image.faces, 3)) & on_face
    vertices = np.where(within, mean, points).reshape(3, -1).T
    index = np.arange(len(vertices)).reshape(on_face.shape)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
    triangles = np.concatenate([np.stack(corners, 2).reshape(-1, 3) for corners in ((a, b, c), (c, b, d))])
    edges = np.linalg.norm(vertices[triangles] - vertices[np.roll(triangles, 1, 1)], axis=2)
    triangles = triangles[(edges < np.hypot(np.sqrt(2), parameters.STEEPEST_SLOPE) * region_image.cell).all(1)]
    return Mesh(vertices, triangles if region_image.screen.fx * region_image.screen.fy > 0 else triangles[:, ::-1])
