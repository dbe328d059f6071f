"""The plane of each face or group of faces, with its extent and how far it can be trusted."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.contours import Contours
from gpurange.grouping.sampling import Samples, covariances, refit, sample_faces
from gpurange.grouping.sight import Sight
from gpurange.segmentation.scene import Scene
from gpurange.segmentation.tables import PLANE
from gpurange_kernels.runtime.language import Array

_IMPURE, _LEAST_REFIT, _MAJORITY = 1.3, 2000, 0.7  # rms over noise, pixels, and the share that must fit the new plane
_WARP = 0.1  # the share of the correlated variance that no number of pixels averages away
_FLAT = 2.0
_MOST_LEVERAGE = 30.0
_MOST_BEND = np.radians(2)
_LEAST_FACING = 0.1


@dataclass(frozen=True)
class Planes:
    """Arrays with a row for each face, in millimetres and in the input's frame."""

    pixels: Array
    area: Array
    centroid: Array
    normal: Array
    covariance: Array
    """(n, 3, 3) of its points, once they are laid on the plane."""
    rms: Array
    """The distance of its points from the plane."""
    surface_rms: Array
    """Their distance from the face's own surface, which may be curved."""
    noise: Array
    """What the sensor's noise would make `rms`."""
    tolerance: Array
    """The relief that means nothing: its noise or roughness, and the level of detail."""
    wobble: Array
    """The standard error of the plane at the centroid."""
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
        return self.rms <= _FLAT * self.tolerance

    @lazy
    def precision(self) -> Array:
        """The inverse of `covariance` within the plane."""
        size = np.trace(self.covariance, axis1=1, axis2=2)[:, None, None] + self.noise[:, None, None] ** 2
        across = outer(self.normal)
        return np.linalg.inv(self.covariance + size * (across + 1e-6 * np.eye(3))) - across / size

    def offset(self, rows: Array, others: "Planes") -> Array:
        """The rms distance of each of `others` from the plane in that row, over what chance would make it.

        Sensors bend a large plane slightly. A bend, unlike a step, shows in the normals, and the chord between the
        pieces is then square to the normal half way between theirs.
        """
        normal, apart = self.normal[rows], others.centroid - self.centroid[rows]
        turn = others.normal - normal
        bent = normal + turn * (_MOST_BEND / 2 / np.linalg.norm(turn, axis=1, keepdims=True).clip(_MOST_BEND))
        distance = np.minimum(*(np.vecdot(n, apart) ** 2 + spread(others.covariance, n) for n in (normal, bent)))
        leverage = np.clip(spread(self.precision[rows], apart), 0, _MOST_LEVERAGE)
        return np.sqrt(np.abs(distance) / (others.tolerance**2 + self.wobble[rows] ** 2 * (1 + leverage)))

    def merged(self, group: Array) -> "Planes":
        """One plane for each set of rows that `group` gives the same number, counting from 0."""

        def total(values: Array) -> Array:
            sums = np.zeros((group.max(initial=-1) + 1, *values.shape[1:]), values.dtype)
            np.add.at(sums, group, values)
            return sums

        weight = self.pixels / self.tolerance**2
        weight /= total(weight)[group]
        centroid = total(weight[:, None] * self.centroid)
        scatter = total(weight[:, None, None] * (self.covariance + outer(self.centroid - centroid[group])))
        mean_normal = total(weight[:, None] * self.normal)
        normal, relief = _flattest(scatter, mean_normal)
        rms, surface_rms, noise, tolerance, wobble = (
            np.sqrt(total(weight * values**2))
            for values in (self.rms, self.surface_rms, self.noise, self.tolerance, self.wobble)
        )
        sizes = total(self.pixels), total(self.area)
        errors = np.hypot(rms, relief), surface_rms, noise, tolerance, wobble
        return Planes(*sizes, centroid, normal, _laid_flat(scatter, normal), *errors, total(self.polygon_pixels))


def measure_planes(scene: Scene, sight: Sight, contours: Contours, detail: float) -> Planes:
    """A curved face gets the plane that fits it best. A planar one keeps its own, unless it has taken in a strip of
    something else that pulls its plane away from most of its points."""
    table, rotation = scene.face_table, scene.image.pose[:3, :3]
    pixels, curved = table["pixels"].astype(np.int64), table["surface"] != PLANE
    samples = sample_faces(sight, pixels)
    covariance = rotation @ covariances(samples) @ rotation.T
    centroid = np.where(curved[:, None], table["centroid"], table["anchor"])
    normal, rms = table["axis"].copy(), table["rms"].copy()
    normal[curved], rms[curved] = _flattest(covariance[curved], table["normal"][curved])
    distance, facing = viewing(scene, centroid, normal)
    noise = scene.noise.sigma_at(distance) * np.sqrt(facing**2 + scene.noise.slant * (1 - facing**2))
    rows = np.flatnonzero(~curved & (rms > _IMPURE * noise) & (pixels >= _LEAST_REFIT))
    moved, turned, shares = _majority_planes(
        scene, samples, rows, noise / facing / distance**scene.noise.power, centroid
    )
    change = np.sum((moved - centroid[rows]) ** 2, axis=1) + spread(_laid_flat(covariance, normal)[rows], turned)
    better = (shares >= _MAJORITY) & (change > noise[rows] ** 2 / 2)
    centroid[rows[better]], normal[rows[better]] = moved[better], turned[better]
    rough = np.fmax(noise, table["rms"])
    tolerance = np.hypot(rough, detail / 2)
    wobble = np.sqrt(rough**2 * (1 / pixels + _WARP * scene.noise.correlated) + _WARP * (detail / 2) ** 2)
    polygon_pixels = np.bincount(contours.labels, contours.areas, len(table) + 1)[1:]
    errors = np.fmax(rms, table["rms"]), table["rms"], noise, tolerance, wobble
    return Planes(pixels, table["area"], centroid, normal, _laid_flat(covariance, normal), *errors, polygon_pixels)


def _majority_planes(
    scene: Scene, samples: Samples, rows: Array, noise: Array, centroid: Array
) -> tuple[Array, Array, Array]:
    """Their centroids and normals, and the share of each face that lies on them."""
    pose, central = scene.image.pose, scene.image.projection.central
    found = refit(samples, rows, central, scene.noise.power, noise[rows])
    facing, height = (-found[:, :3], 1.0) if central else (-np.c_[found[:, :2], np.ones(len(rows))], -found[:, 2])
    length = np.linalg.norm(facing, axis=1)
    normal = facing @ pose[:3, :3].T / length[:, None]
    above = np.vecdot(normal, centroid[rows] - pose[:3, 3]) + height / length
    return centroid[rows] - above[:, None] * normal, normal, found[:, 3]


def viewing(scene: Scene, centroid: Array, normal: Array) -> tuple[Array, Array]:
    """Each plane's distance from the sensor, and the cosine of the angle at which it is seen."""
    pose = scene.image.pose
    away = centroid - pose[:3, 3]
    distance = np.linalg.norm(away, axis=1)
    line = away / distance[:, None] if scene.image.projection.central else pose[:3, 2]
    return distance, np.clip(np.abs(np.vecdot(normal, line)), _LEAST_FACING, 1)


def levels(scene: Scene, centroid: Array, normal: Array) -> Array:
    """(n, 3) planes whose product with a ray is their nearness there: 1 / depth if central, otherwise -depth."""
    pose = scene.image.pose
    distance, normal = np.vecdot(normal, centroid - pose[:3, 3]), normal @ pose[:3, :3]
    if scene.image.projection.central:
        return normal / np.minimum(distance, -1e-9)[:, None]
    return np.c_[normal[:, :2], -distance] / np.minimum(normal[:, 2:], -1e-9)


def outer(vectors: Array) -> Array:
    return vectors[:, :, None] * vectors[:, None, :]


def spread(matrices: Array, vectors: Array) -> Array:
    return np.einsum("ni,ni->n", np.einsum("nij,nj->ni", matrices, vectors), vectors)


def _flattest(covariance: Array, toward: Array) -> tuple[Array, Array]:
    """The direction of least spread, on the side of `toward`, and the standard deviation along it."""
    # The nudge settles the direction for points that lie on one line.
    nudge = 1e-9 * np.trace(covariance, axis1=1, axis2=2)[:, None, None] * outer(toward)
    values, vectors = np.linalg.eigh(covariance - nudge)
    normal = vectors[:, :, 0]
    return np.where(np.vecdot(normal, toward)[:, None] < 0, -normal, normal), np.sqrt(np.maximum(values[:, 0], 0))


def _laid_flat(covariance: Array, normal: Array) -> Array:
    onto = np.eye(3) - outer(normal)
    return onto @ covariance @ onto
