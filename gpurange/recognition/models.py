"""The geometry of a taught part: what poses are fitted to and verified against."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from gpurange.common.lazy import lazy
from gpurange.geometry.meshes import Mesh, triangle_areas
from gpurange.geometry.motions import frame_about, rigid
from gpurange.recognition import parameters
from gpurange.recognition.ppf import ModelPairs, pairs_of
from gpurange.recognition.symmetry import Symmetry
from gpurange_kernels.icp import AGREEING
from gpurange_kernels.model_tables import UNSEEN, OrientedPoint
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns

_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_SPINS = 36
_SELF_FIT_SAMPLES = 300
_SIDE_SAMPLES, _MOST_SIDES = 600, 4  # the second is a hexagonal prism's pairs of sides
REST = np.dtype(
    [
        ("up", float, 3),  # the floor's normal
        ("middle", float, 3),  # of the footprint, on the floor
        ("size", float, 3),  # height, length and width
    ]
)
"""A way in which a part can lie on a floor."""


class BoundingBox(NamedTuple):
    pose: Array
    """4 x 4, from a frame at its middle and along its edges to the model's."""
    size: Array


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A whole part, or what some sample scans show of it. Millimetres, measured from `centre`."""

    mesh: Mesh
    centre: Array
    """In the frame of the part's mesh or sample scan."""
    samples: Array
    """A float32 table of `OrientedPoint`: `points` about a cell apart and their outward `normals`, in random order."""
    grid: Array
    """uint16: the sample nearest to each cell, plus `UNSEEN` where no sample scan could see."""
    corner: Array
    """The grid's least."""
    cell: float
    error: float
    """How far `mesh` may lie from the part's true surface."""
    sample: int | None = None
    """Which of the part's sample scans gives its frame; None for a whole part."""
    rests: Array = field(default_factory=lambda: np.zeros(0, REST))
    symmetry: Symmetry = field(default_factory=Symmetry)
    exact: Mesh | None = None
    """The CAD mesh before it was simplified, for inspection. Sample scans and libraries from 0.1.0 have none."""

    @property
    def points(self) -> Array:
        """(n, 3), of its samples."""
        return columns(OrientedPoint, self.samples).point

    @property
    def normals(self) -> Array:
        """(n, 3), of its samples."""
        return columns(OrientedPoint, self.samples).normal

    @lazy
    def radius(self) -> float:
        return float(np.linalg.norm(self.mesh.vertices, axis=1).max())

    @lazy
    def extremes(self) -> Array:
        """(n, 3) vertices that nearly span its convex hull."""
        vertices = self.mesh.vertices.astype(np.float32)
        return vertices[np.unique([np.argmax(vertices @ way) for way in directions(200).astype(np.float32)])]

    @lazy
    def area(self) -> float:
        """Of its surface, in square millimetres."""
        return float(triangle_areas(self.mesh.vertices[self.mesh.triangles]).sum())

    @lazy
    def view_area(self) -> float:
        """Its mean projected area, which for a whole, convex body is a quarter of its surface."""
        return self.area / (4 if self.sample is None else 1.5)

    @lazy
    def symmetries(self) -> Array:
        """(n, 3, 3) its symmetric rotations, with a continuous one taken in steps."""
        if len(axes := self.symmetry.axes) > 1:
            return Rotation.create_group("I").as_matrix()
        frame = frame_about(axes[0]) if len(axes) else np.eye(3)
        spins = frame.T @ yaws(2 * _SPINS if len(axes) else 1) @ frame
        return (self.symmetry.rotations[:, None] @ spins).reshape(-1, 3, 3)

    @lazy
    def near_symmetries(self) -> Array:
        """(n, 4, 4) motions after which it looks nearly the same, but not quite. The first is none at all.

        They are sought among the turns about the principal axis that it is roundest about, and the quarter turns of
        two boxes that hold it. A boss tilts the principal axes, so the second box is square to most of its normals.
        """
        axes = self._principal_axes
        candidates = [rigid(spin, np.zeros(3)) for spin in axes.T @ yaws(_SPINS) @ axes]
        for box in (self._box_along(axes), self.box):
            frame, middle = box.pose[:3, :3], box.pose[:3, 3]
            turns = frame @ Rotation.create_group("O").as_matrix() @ frame.T
            candidates += [rigid(turn, middle - turn @ middle) for turn in turns]
        kept = [np.eye(4)]
        for motion in candidates:
            repeats = np.array(kept)[:, None, :3, :3] @ self.symmetries
            is_new = np.abs(repeats - motion[:3, :3]).max((2, 3)).min() > np.pi / _SPINS
            if is_new and self._fits_itself(motion) >= parameters.NEARLY_SYMMETRIC:
                kept.append(motion)
        return np.array(kept[: 1 if len(self.symmetry.axes) > 1 else None], np.float32)

    @lazy
    def box(self) -> BoundingBox:
        """The smallest of the boxes along the principal axes of its normals, or square to two of its flat sides.

        The first alone would do, but a square prism's normals have no principal axes across it.
        """
        normals = self.normals.astype(float)
        frames = [np.linalg.eigh(normals.T @ normals)[1].T]
        frames += [np.linalg.qr(np.transpose(pair), "complete").Q.T for pair in combinations(self._flat_sides, 2)]
        return min(map(self._box_along, frames), key=lambda box: box.size.prod())

    def _box_along(self, axes: Array) -> BoundingBox:
        axes = axes * np.sign(np.linalg.det(axes))  # right-handed
        along = self.extremes @ axes.T
        return BoundingBox(rigid(axes.T, (along.min(0) + along.max(0)) / 2 @ axes), np.ptp(along, axis=0))

    @lazy
    def fine_spins(self) -> Array:
        """(n, 3, 4) small steps round its axis if it is nearly round, and otherwise none."""
        axes, count = self._principal_axes, 4 * _SPINS * (len(self.near_symmetries) > _SPINS // 2)
        turns = axes.T @ yaws(4 * _SPINS)[:count] @ axes
        return np.pad(turns, ((0, 0), (0, 0), (0, 1))).astype(np.float32)

    @lazy
    def packing_steps(self) -> Array:
        """(n, 3) shifts that put a copy of it flush against it: its width, square to each broad flat side."""
        widths = np.ptp(self.extremes @ self._flat_sides.T, axis=0)
        steps = widths[:, None] * self._flat_sides
        return np.stack([steps, -steps], 1).reshape(-1, 3).astype(np.float32)

    @lazy
    def _flat_sides(self) -> Array:
        """(n, 3) the normals that most of its surface has, the commonest first. Opposite sides count as one."""
        normals, sides = self.normals[:_SIDE_SAMPLES], list[Array]()
        parallel = np.abs(normals @ normals.T) > np.cos(parameters.LEVEL)
        while len(sides) < _MOST_SIDES and (counts := parallel.sum(1)).any():
            side = parallel[best := counts.argmax()].copy()
            normal = np.sign(normals[side] @ normals[best]) @ normals[side]
            sides.append(normal / np.linalg.norm(normal))
            parallel[side] = parallel[:, side] = False
        return np.array(sides, float)

    @property
    def spin_axis(self) -> Array:
        return self._principal_axes[2]

    @lazy
    def _principal_axes(self) -> Array:
        """As rows. The last is the one that it is roundest about."""
        variances, axes = np.linalg.eigh(np.cov(self.points.T))
        return axes.T if variances[0] * variances[2] > variances[1] ** 2 else axes.T[::-1]

    @lazy
    def pairs(self) -> ModelPairs:
        return pairs_of(self.samples, self.area, self.symmetries)

    def _fits_itself(self, motion: Array) -> float:
        """The share of its samples that lie near its surface after a motion."""
        points = self.points[:_SELF_FIT_SAMPLES] @ motion[:3, :3].T + motion[:3, 3]
        normals = self.normals[:_SELF_FIT_SAMPLES] @ motion[:3, :3].T
        cells = np.clip((points + normals * self.cell - self.corner) / self.cell, 0, np.array(self.grid.shape) - 1)
        nearest = self.grid[*cells.astype(int).T] % UNSEEN
        near = np.linalg.norm(self.points[nearest] - points, axis=1) < parameters.POSE_ERROR * self.radius
        return float(np.mean(near & (np.vecdot(self.normals[nearest], normals) > AGREEING)))


def directions(count: int, cosine: float = -1.0) -> Array:
    """Unit vectors spread evenly over those whose z is at least `cosine`."""
    index = np.arange(count)
    z = 1 - (1 - cosine) * (index + 0.5) / count
    across, angles = np.sqrt(1 - z * z), index * _GOLDEN_ANGLE
    return np.stack([across * np.cos(angles), across * np.sin(angles), z], 1)


def yaws(count: int) -> Array:
    """(count, 3, 3) turns about z, evenly spaced from none."""
    return Rotation.from_rotvec(np.arange(count)[:, None] * (0, 0, 2 * np.pi / count)).as_matrix()
