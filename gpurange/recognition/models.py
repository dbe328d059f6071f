"""The geometry of a taught part: what poses are fitted to and verified against."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from gpurange.common.lazy import lazy
from gpurange.geometry.meshes import Mesh
from gpurange.geometry.rasterizer import Rasterizer, frame_about, starts_of
from gpurange.geometry.solids import rigid
from gpurange.recognition.ppf import PairTable
from gpurange.recognition.symmetry import Symmetry
from gpurange_kernels import icp
from gpurange_kernels.model_tables import ModelGeometry, ModelLayout, Surfaces
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import pack_fields

_SPINS = 36
REST = np.dtype(
    [
        ("up", float, 3),  # the floor's normal
        ("middle", float, 3),  # of the footprint, on the floor
        ("size", float, 3),  # height, length and width
    ]
)
"""A way in which a part can lie on a floor."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A whole part, or the side of it that one sample scan shows. Millimetres, measured from `centre`."""

    mesh: Mesh
    centre: Array
    """In the frame of the part's mesh or sample scan."""
    samples: Array
    """(n, 6) float32 points and outward normals, about a cell apart, in random order."""
    grid: Array
    """uint16: the sample nearest to each cell, plus `UNSEEN` where the sample scan could not see."""
    corner: Array
    """The grid's least."""
    cell: float
    error: float
    """How far `mesh` may lie from the part's true surface."""
    sample: int | None = None
    """Which of the part's sample scans it is; None for a whole part."""
    rests: Array = field(default_factory=lambda: np.zeros(0, REST))
    symmetry: Symmetry = field(default_factory=Symmetry)
    exact: Mesh | None = None
    """The CAD mesh before it was simplified, for inspection. Sample scans and libraries from 0.1.0 have none."""

    @lazy
    def radius(self) -> float:
        return float(np.linalg.norm(self.mesh.vertices, axis=1).max())

    @lazy
    def near_symmetries(self) -> Array:
        """(n, 4, 4) motions after which it may look nearly the same: every turn about the principal axis that it is
        roundest about, and the quarter turns of the box that holds it."""
        variances, axes = np.linalg.eigh(np.cov(self.samples[:, :3].T))
        axes = axes.T if variances[0] * variances[2] > variances[1] ** 2 else axes.T[::-1]
        along = self.mesh.vertices @ axes.T
        middle = (along.min(0) + along.max(0)) / 2 @ axes
        spins, quarters = (axes.T @ turns @ axes for turns in (yaws(_SPINS), Rotation.create_group("O").as_matrix()))
        return np.array(
            [*(rigid(turn, np.zeros(3)) for turn in spins), *(rigid(q, middle - q @ middle) for q in quarters)]
        )

    @lazy
    def rest_frames(self) -> Array:
        """(rests, 3, 3): the columns of each are two directions along the floor, and its normal."""
        return np.array([frame_about(up).T for up in self.rests["up"]]).reshape(-1, 3, 3)

    @lazy
    def pairs(self) -> PairTable:
        return PairTable.of(self.samples, self.cell)


class ModelTables:
    """Models on a device, end to end as the kernels take them."""

    def __init__(self, models: Sequence[Model], device: Device) -> None:
        self.models, self.device = models, device
        self.rasterizer = Rasterizer([model.mesh for model in models], device)
        samples, cells = np.array([(len(model.samples), model.grid.size) for model in models]).T
        layout = pack_fields(
            ModelLayout,
            np.int32,
            first_sample=starts_of(samples),
            samples=samples,
            first_cell=starts_of(cells),
            cells=[model.grid.shape for model in models],
        )
        geometry = pack_fields(
            ModelGeometry,
            np.float32,
            corner=[m.corner for m in models],
            cell=[m.cell for m in models],
            radius=[m.radius for m in models],
        )
        self.surfaces = Surfaces(
            layout=device.upload_shared(layout),
            geometry=device.upload_shared(geometry),
            samples=device.upload_shared(np.concatenate([model.samples for model in models])),
            grid=device.upload_shared(np.concatenate([model.grid.ravel() for model in models])),
        )
        self.fewest_samples = int(samples.min())
        self.radii = np.array([model.radius for model in models])
        self.errors = np.array([model.error for model in models])
        self.partial = np.array([model.sample is not None for model in models])

    def align(
        self, models: Array, motions: Array, samples: Array, reaches: Sequence[float], tolerance: float
    ) -> tuple[Array, Array]:
        """Refine (n, 3, 4) motions from scan to model. Also the share of the samples that each then explains."""
        device, count = self.device, max(len(samples) // icp.LANES, 1) * icp.LANES
        samples = np.resize(samples, (count, samples.shape[1])).reshape(-1, icp.LANES, samples.shape[1]).swapaxes(1, 2)
        refined, scores = device.upload(motions.astype(np.float32)), device.empty(len(motions), np.float32)
        points, owners = device.upload(samples), device.upload(models.astype(np.int32))
        steps = device.upload(np.array(reaches, np.float32))
        device.run(icp.align, self.surfaces, points, owners, steps, float(tolerance), refined, scores)
        return device.download(refined), device.download(scores) / count


def yaws(count: int) -> Array:
    """(count, 3, 3) turns about z, evenly spaced from none."""
    return Rotation.from_rotvec(np.arange(count)[:, None] * (0, 0, 2 * np.pi / count)).as_matrix()


def inverted(motions: Array) -> Array:
    """The inverses of rigid (..., 3, 4) motions."""
    turns = np.swapaxes(motions[..., :3, :3], -1, -2)
    return np.concatenate([turns, -turns @ motions[..., :3, 3:]], -1)
