"""What `segment` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.common.presentation import Tabular
from gpurange.geometry.surfaces import Cone, Cylinder, Plane, Sphere, Surface
from gpurange.image import RangeImage
from gpurange.segmentation import scene_stages, tables
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.noise import Noise
from gpurange_kernels.runtime import memory
from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.runtime.language import Array, Vector


@dataclass(frozen=True)
class Face:
    """One smooth piece of surface, in the input's frame. It ends at a jump, a crease or a change of curvature.

    Attributes
    ----------
    label : int
        Its value in `Scene.labels`.
    sense : str
        "planar", "convex" or "concave".
    surface : Plane, Cylinder, Sphere, Cone or None
        The primitive that it lies on; None for a free-form face.
    pixels : int
    area : float
        In mm².
    rms : float
        The root mean square distance of all its points to `surface`, in mm; for a free-form face, to local planes.
    centroid : (x, y, z)
        In mm.
    normal : (x, y, z)
        The mean unit normal, toward the sensor.
    form : float
        Peak to valley about the same surface, in mm, with the noise filtered out: a plane's flatness.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> roof = np.tile(-0.5 * abs(np.arange(80) - 39.5), (60, 1))
    >>> scene = gr.segment(gr.RangeImage.from_height(roof, pitch=(1, 1), scale=1))
    >>> face = scene.faces[0]
    >>> face.sense, face.pixels, round(face.normal[2], 2)
    ('planar', 2400, 0.89)
    """

    label: int
    sense: str
    surface: Surface | None
    pixels: int
    area: float
    rms: float
    centroid: Vector
    normal: Vector
    form: float = 0.0

    def __repr__(self) -> str:
        shape = "free-form" if self.surface is None else type(self.surface).__name__.lower()
        shape = shape if self.sense == "planar" else f"{self.sense} {shape}"
        shape += f" of radius {self.surface.radius:.4g} mm" if isinstance(self.surface, Cylinder | Sphere) else ""
        area = f"{self.area:.0f}" if self.area >= 100 else f"{self.area:.3g}"
        return f"<Face {self.label}: {shape}, {self.pixels} pixels, {area} mm², rms {self.rms:.2g} mm>"


@dataclass(frozen=True)
class Boundary:
    """Where two faces touch in the image. A pair has a jump, a crease or smooth boundary, or one of each.

    Attributes
    ----------
    faces : (int, int)
        Their labels, the lower first.
    kind : str
        "jump", "crease" or "smooth".
    pixels : int
        Its length, in pairs of pixels that face each other.
    angle : float or None
        Degrees between the normals on either side: positive where convex, negative where concave, None at a jump.
    gap : float
        The greatest step across a jump, in mm; otherwise 0.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> roof = np.tile(-0.5 * abs(np.arange(80) - 39.5), (60, 1))
    >>> scene = gr.segment(gr.RangeImage.from_height(roof, pitch=(1, 1), scale=1))
    >>> scene.boundaries
    (<Boundary (1, 2): crease, +53.1°, 60 pixels>,)
    """

    faces: tuple[int, int]
    kind: str
    pixels: int
    angle: float | None
    gap: float

    def __repr__(self) -> str:
        extent = f"{self.gap:.4g} mm" if self.angle is None else f"{self.angle:+z.1f}°"
        return f"<Boundary {self.faces}: {self.kind}, {extent}, {self.pixels} pixels>"


class Scene(Tabular):
    """The faces of a range image and the boundaries between them, as `segment` returns them.

    Attributes
    ----------
    image : RangeImage
    labels : (rows, cols) int32 array
        0 is no face, and label `n` is `faces[n - 1]`.
    faces : tuple of Face
    boundaries : tuple of Boundary
    face_table, boundary_table : structured array
        The same, as NumPy records.
    noise : Noise

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> roof = np.tile(-0.5 * abs(np.arange(80) - 39.5), (60, 1))
    >>> scene = gr.segment(gr.RangeImage.from_height(roof, pitch=(1, 1), scale=1))
    >>> scene
    <Scene 80 x 60: 2 faces, 1 boundaries>
    """

    def __init__(self, faces: Array, make_boundaries: Callable[[], Array], frames: Frames, index: int) -> None:
        self.image: RangeImage = frames.images[index]
        self.config = frames.config
        self.face_table: Array = faces
        self._make_boundaries = make_boundaries
        self._frames, self._index = frames, index
        self._device, self._background = frames.device, frames.background
        self._compact_labels: Array | None = None
        """If it was detached before its labels were read."""

    @lazy
    def labels(self) -> Array:
        if self._compact_labels is None:
            return self._frames.host_labels[self._index]
        return memory.copy(self._compact_labels, np.int32)

    def __repr__(self) -> str:
        rows, cols = self.image.shape
        return f"<Scene {cols} x {rows}: {len(self.face_table)} faces, {len(self.boundary_table)} boundaries>"

    @lazy
    def boundary_table(self) -> Array:
        return self._make_boundaries()

    @lazy
    def faces(self) -> tuple[Face, ...]:
        return tuple(_face(row) for row in self.face_table)

    @lazy
    def boundaries(self) -> tuple[Boundary, ...]:
        return tuple(
            Boundary(tuple(faces.tolist()), tables.KINDS[kind], pixels, None if kind == tables.JUMP else angle, gap)
            for faces, kind, pixels, angle, gap in self.boundary_table.tolist()
        )

    @lazy
    def noise(self) -> Noise:
        return self._frames.noise_of(self._index)

    @lazy
    def foreground(self) -> Array:
        """(rows, cols) bool: the returns, less the background if `segment` had a scan of it."""
        return ~np.isnan(self._stage(self._frames.depth))

    @lazy
    def smoothed(self) -> Array:
        """(rows, cols) z after smoothing, in the input's frame: a camera's depth, a height map's height; or NaN."""
        return self.image.points_at(self.stage_images.smoothed)[..., 2].copy()

    @lazy
    def jumps(self) -> Array:
        """(rows, cols) bool: the pixels on either side of a jump edge."""
        return self.stage_images.jumps

    @lazy
    def normals(self) -> Array:
        """(rows, cols, 3) unit vectors toward the sensor, in the input's frame; NaN where no plane can be fitted."""
        return np.moveaxis(self.stage_images.normals, 0, 2) @ self.image.pose[:3, :3].T

    @property
    def background(self) -> RangeImage | None:
        """The scan of the empty scene that `segment` was given."""
        return self._background

    def detach(self) -> None:
        """Let go of the working images of its batch, before keeping many scenes. What needs one computes it again."""
        self.__dict__ = self._without_batch()

    def __getstate__(self) -> dict[str, Any]:
        """For pickle, as between processes. What the copy computes later, it computes on the CPU."""
        return self._without_batch() | {"_device": CPU}

    def _without_batch(self) -> dict[str, Any]:
        """Its attributes, with the results that they would fetch from the batch in place of the batch."""
        state = vars(self) | {"noise": self.noise, "boundary_table": self.boundary_table, "_index": 0}
        if "labels" in state:  # the user may have edited them
            state["labels"], state["_compact_labels"] = memory.copy(self.labels), None
        elif self._compact_labels is None:
            state["_compact_labels"] = memory.copy(self._frames.compact_labels[self._index])
        return {name: value for name, value in state.items() if name not in ("_frames", "_make_boundaries")}

    @lazy
    def _frames(self) -> Frames:
        """Of a detached scene."""
        return Frames([self.image], self.config, self._device, self._background)

    @property
    def stage_images(self) -> scene_stages.Stages:
        """`smoothed`, `jumps` and `normals` in the sensor's frame, computed anew each time."""
        local = self.config.clustering == "local"
        return (scene_stages.LocalStages if local else scene_stages.Stages)(self._frames, self._index, self)

    def _stage(self, images: Array) -> Array:
        return self._frames.crop(self._frames.device.download(images[self._index]))


def _face(row: np.void) -> Face:
    label, sense, kind, pixels, area, rms, *vectors, size, form = row.item()
    centroid, normal, anchor, axis = (tuple(np.asarray(vector).tolist()) for vector in vectors)
    surfaces: dict[int, Surface] = {
        tables.PLANE: Plane(anchor, axis),
        tables.SPHERE: Sphere(anchor, size),
        tables.CYLINDER: Cylinder(anchor, axis, size),
        tables.CONE: Cone(anchor, axis, size),
    }
    return Face(label, tables.SENSES[sense], surfaces.get(kind), pixels, area, rms, centroid, normal, form)
