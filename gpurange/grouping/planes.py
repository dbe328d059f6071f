"""The plane of each face or group of faces, with its extent and how far it can be trusted."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.contours import Contours
from gpurange.geometry.planes import PlaneFit, plane_of_moments
from gpurange.grouping import parameters
from gpurange.grouping.host_scan import HostScan
from gpurange.grouping.sampling import RobustPlane, covariances, fit_robust_planes, sample_faces
from gpurange.segmentation.scene import Scene
from gpurange.segmentation.tables import PLANE
from gpurange_kernels.noise import slant_factor
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns


@dataclass(frozen=True)
class Planes:
    """Arrays with a row for each face, in millimetres and in the input's frame."""

    pixels: Array
    area: Array
    centroid: Array
    normal: Array
    covariance: Array
    """(n, 3, 3) of its points, once they are projected onto the plane."""
    rms: Array
    """The distance of its points from the plane."""
    surface_rms: Array
    """Their distance from the face's own surface, which may be curved."""
    noise: Array
    """What the sensor's noise would make `rms`."""
    tolerance: Array
    """The relief that means nothing: its noise or roughness, and the level of detail."""
    standard_error: Array
    """Of the plane's position at the centroid."""
    polygon_pixels: Array
    """The area of its polygon in the image."""

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: Any) -> "Planes":
        return Planes(*(getattr(self, field.name)[rows] for field in fields(Planes)))

    def followed_by(self, *others: "Planes") -> "Planes":
        return Planes(*(np.concatenate([getattr(p, field.name) for p in (self, *others)]) for field in fields(Planes)))

    @property
    def flat(self) -> Array:
        """Whether its plane describes it well enough to be extended."""
        return self.rms <= parameters.MAX_FLAT_RMS * self.tolerance

    @lazy
    def precision(self) -> Array:
        """The inverse of `covariance` within the plane."""
        # The covariance is singular along the normal: fill that direction in, invert, and take it out again.
        size = np.trace(self.covariance, axis1=1, axis2=2)[:, None, None] + self.noise[:, None, None] ** 2
        along_normal = _outer(self.normal)
        return np.linalg.inv(self.covariance + size * (along_normal + 1e-6 * np.eye(3))) - along_normal / size

    def offset(self, rows: Array, others: "Planes") -> Array:
        """The rms distance of each of `others` from the plane in that row, over what chance would make it.

        Sensors bend a large plane slightly. A bend, unlike a step, shows in the normals, and the chord between the
        pieces is then square to the normal half way between theirs. So the lesser of the two distances counts.
        """
        normal, apart = self.normal[rows], others.centroid - self.centroid[rows]
        turn = others.normal - normal
        allowed_share = parameters.MAX_BEND / np.linalg.norm(turn, axis=1, keepdims=True).clip(parameters.MAX_BEND)
        half_way = normal + turn * allowed_share / 2

        def mean_square_along(direction: Array) -> Array:
            return np.vecdot(direction, apart) ** 2 + quadratic_form(others.covariance, direction)

        mean_square = np.minimum(mean_square_along(normal), mean_square_along(half_way))
        # As in any regression, a fit's variance grows with the squared Mahalanobis distance from its points.
        leverage = np.clip(quadratic_form(self.precision[rows], apart), 0, parameters.MAX_LEVERAGE)
        variance = others.tolerance**2 + self.standard_error[rows] ** 2 * (1 + leverage)
        return np.sqrt(np.abs(mean_square) / variance)

    def merged(self) -> "Planes":
        """One row for the plane through all of these. Each is weighted by its pixels over its variance."""
        weight = self.pixels / self.tolerance**2
        weight = weight[None] / weight.sum()

        def pooled(errors: Array) -> Array:
            return np.sqrt(weight @ errors**2)

        centroid = weight @ self.centroid
        covariance = np.einsum("gn,nij->gij", weight, self.covariance + _outer(self.centroid - centroid))
        fit = _fit(centroid, covariance, toward=weight @ self.normal)
        return Planes(
            pixels=self.pixels.sum(keepdims=True),
            area=self.area.sum(keepdims=True),
            centroid=centroid,
            normal=fit.normal,
            covariance=_projected(covariance, fit.normal),
            rms=np.hypot(pooled(self.rms), fit.rms),
            surface_rms=pooled(self.surface_rms),
            noise=pooled(self.noise),
            tolerance=pooled(self.tolerance),
            standard_error=pooled(self.standard_error),
            polygon_pixels=self.polygon_pixels.sum(keepdims=True),
        )


class View(NamedTuple):
    """How the sensor sees each of some planes, at its centroid."""

    distance: Array
    cosine: Array
    """Of the angle between the normal and the line of sight."""


def measure_planes(scene: Scene, scan: HostScan, contours: Contours, detail: float) -> Planes:
    """A curved face gets the plane that fits it best.

    A planar one keeps its own, unless it has taken in a strip of something else that pulls its plane away from most
    of its points.
    """
    table, rotation = scene.face_table, scene.image.pose[:3, :3]
    pixels, curved = table["pixels"].astype(np.int64), table["surface"] != PLANE
    samples = sample_faces(scan, pixels)
    covariance = rotation @ covariances(samples) @ rotation.T
    centroid = np.where(curved[:, None], table["centroid"], table["anchor"])
    normal, rms = table["axis"].copy(), table["rms"].copy()
    fit = _fit(centroid[curved], covariance[curved], toward=table["normal"][curved])
    normal[curved], rms[curved] = fit.normal, fit.rms

    view = view_of(scene, centroid, normal)
    noise = scene.noise.sigma_at(view.distance) * np.sqrt(slant_factor(scene.noise.slant, view.cosine**2))

    # Large, rough planes are fitted again. The new plane is taken if most points lie on it, and it differs enough.
    rows = np.flatnonzero(
        ~curved & (rms > parameters.REFIT_ABOVE_NOISE * noise) & (pixels >= parameters.MIN_REFIT_PIXELS)
    )
    unit_noise = noise / view.cosine / view.distance**scene.noise.power
    robust = columns(RobustPlane, fit_robust_planes(samples, rows, scan.central, scene.noise.power, unit_noise[rows]))
    new_normal, height = _normals_and_heights(scene, robust.disparity, centroid[rows])
    mean_square_change = height**2 + quadratic_form(_projected(covariance[rows], normal[rows]), new_normal)
    better = (robust.inlier_share >= parameters.MIN_INLIER_SHARE) & (mean_square_change > noise[rows] ** 2 / 2)
    centroid[rows[better]] -= (height[:, None] * new_normal)[better]
    normal[rows[better]] = new_normal[better]

    # Independent noise averages out over the pixels. A share of the correlated noise and of the relief does not.
    error, relief = np.fmax(noise, table["rms"]), detail / 2
    warp = parameters.WARP_SHARE * (scene.noise.correlated * error**2 + relief**2)
    return Planes(
        pixels=pixels,
        area=table["area"],
        centroid=centroid,
        normal=normal,
        covariance=_projected(covariance, normal),
        rms=np.fmax(rms, table["rms"]),
        surface_rms=table["rms"],
        noise=noise,
        tolerance=np.hypot(error, relief),
        standard_error=np.sqrt(error**2 / pixels + warp),
        polygon_pixels=np.bincount(contours.labels, contours.areas, len(table) + 1)[1:],
    )


def view_of(scene: Scene, centroid: Array, normal: Array) -> View:
    pose = scene.image.pose
    from_sensor = centroid - pose[:3, 3]
    distance = np.linalg.norm(from_sensor, axis=1)
    line_of_sight = from_sensor / distance[:, None] if scene.image.projection.central else pose[:3, 2]
    return View(distance, np.clip(np.abs(np.vecdot(normal, line_of_sight)), parameters.MIN_VIEW_COSINE, 1))


def pitch_at(scene: Scene, distance: Array) -> Array | float:
    """Millimetres between pixels, at these distances from the sensor."""
    noise = scene.noise
    return noise.pitch * (distance / noise.distance if noise.distance else 1)


def disparity_planes(scene: Scene, centroid: Array, normal: Array) -> Array:
    """(n, 3) planes in the sensor's frame, whose product with a pixel's ray is the plane's disparity at that pixel.

    Disparity here is 1 / depth for a central sensor and -depth for a parallel one: either way it is greater for nearer
    things, and on a plane it is linear in the ray. The plane `n · x = d` is `n / d` or `(nx, ny, -d) / nz`.
    """
    pose = scene.image.pose
    offset, normal = np.vecdot(normal, centroid - pose[:3, 3]), normal @ pose[:3, :3]
    if scene.image.projection.central:
        return normal / np.minimum(offset, -1e-9)[:, None]  # a plane that faces the sensor has d < 0, or nz < 0
    return np.c_[normal[:, :2], -offset] / np.minimum(normal[:, 2:], -1e-9)


def _normals_and_heights(scene: Scene, disparity: Any, points: Array) -> tuple[Array, Array]:
    """The reverse of `disparity_planes`: each plane's normal in the input's frame, and a point's height above it."""
    pose = scene.image.pose
    if scene.image.projection.central:
        scaled_normal, scaled_offset = -disparity, -1.0
    else:
        scaled_normal, scaled_offset = -np.c_[disparity[:, :2], np.ones(len(points))], disparity[:, 2]
    length = np.linalg.norm(scaled_normal, axis=1)
    normal = scaled_normal @ pose[:3, :3].T / length[:, None]
    return normal, np.vecdot(normal, points - pose[:3, 3]) - scaled_offset / length


def quadratic_form(matrices: Array, vectors: Array) -> Array:
    """v' M v for each row. For a covariance and a unit vector, it is the variance in that direction."""
    return np.einsum("ni,ni->n", np.einsum("nij,nj->ni", matrices, vectors), vectors)


def _outer(vectors: Array) -> Array:
    return vectors[:, :, None] * vectors[:, None, :]


def _fit(centroid: Array, covariance: Array, toward: Array) -> PlaneFit:
    """Points on one line fit many planes. A slight bias picks the one whose normal is nearest to `toward`."""
    bias = 1e-9 * np.trace(covariance, axis1=1, axis2=2)[:, None, None] * _outer(toward)
    return plane_of_moments(centroid, covariance - bias, toward)


def _projected(covariance: Array, normal: Array) -> Array:
    """The covariance of the points once they are projected onto their plane."""
    projection = np.eye(3) - _outer(normal)
    return projection @ covariance @ projection
