"""The window of a scan round each part, and stacks of such windows as the kernels take them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpurange.geometry.motions import frame_about, rigid
from gpurange.geometry.pixel_boxes import Box, grown
from gpurange.geometry.rasterizer import Screen, on_image_plane
from gpurange.inspection import parameters
from gpurange.inspection.comparison import PlacedPart
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.regions import mask_in
from gpurange_kernels.nominal import Sampling, Windows
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import MARGIN, Array
from gpurange_kernels.runtime.records import pack

_STACK_PIXELS = 1 << 22  # some hundreds of megabytes of working images


class Window(NamedTuple):
    """The pixels that show an object, or would show its model.

    Its frame is the sensor's, turned toward the object if the projection is one that the rasteriser cannot draw.
    """

    box: Box
    turn: Array
    """From the sensor's frame to this one."""
    screen: Screen
    sampling: Sampling
    rays: Array
    """(3, rows, cols)."""
    depth: Array
    own: Array
    """The object's pixels."""

    @property
    def to_sensor(self) -> Array:
        """4 x 4, from its frame to the sensor's."""
        return rigid(self.turn.T, np.zeros(3))

    @property
    def inside_margin(self) -> Box:
        """Where it lies in an image of a stack."""
        rows, cols = self.depth.shape
        return slice(MARGIN, MARGIN + rows), slice(MARGIN, MARGIN + cols)


def pixel_steps(foreground: Foreground, box: Box, depth: float) -> tuple[float, float]:
    """The millimetres from one row to the next and from one column to the next, at this depth in a box of pixels."""
    rays = foreground.rays[:, *grown(box, 1, foreground.image.shape)]
    rows, cols = rays.shape[1:]
    down = math.dist(rays[:, 0, cols // 2].tolist(), rays[:, -1, cols // 2].tolist()) / max(rows - 1, 1)
    across = math.dist(rays[:, rows // 2, 0].tolist(), rays[:, rows // 2, -1].tolist()) / max(cols - 1, 1)
    reach = depth if foreground.central else 1.0
    return (down or across) * reach, (across or down) * reach


def window_round(part: PlacedPart) -> Window:
    foreground, region, image = part.foreground, part.region, part.scene.image
    vertices = part.pose[:3, :3] @ part.model.mesh.vertices.T + part.pose[:3, 3:]
    if ideal := Screen.of(image.projection, image.shape):
        box = _box_round(ideal.project(vertices), part)
        turn, rays = np.eye(3), foreground.rays[:, *box]
        screen = ideal.cropped(box)
    else:
        turn = frame_about(part.pose[:3, 3]) if foreground.central else np.eye(3)
        box = _box_round(_nearest_pixels(turn @ vertices, turn, part), part)
        rays = np.tensordot(turn.astype(np.float32), foreground.rays[:, *box], 1)
        places = on_image_plane(rays, foreground.central).reshape(2, -1)
        step = np.ptp(places, axis=1).max() / (parameters.FINER_SCREEN * max(rays.shape[1:]))
        screen = Screen.around(foreground.central, places, step)
    return Window(box, turn, screen, _sampling(part, box, turn), rays, foreground.depth(box), mask_in(region, box))


def _sampling(part: PlacedPart, box: Box, turn: Array) -> Sampling:
    foreground, noise, (rows, cols) = part.foreground, part.scene.noise, box
    distance = math.hypot(*part.pose[:3, 3])
    middle_ray = foreground.rays[:, (rows.start + rows.stop) // 2, (cols.start + cols.stop) // 2]
    row_step, col_step = pixel_steps(foreground, box, distance / math.hypot(*middle_ray))
    sigma, support = float(noise.sigma_at(distance)), foreground.support_near(part.region)
    return Sampling(
        central=float(foreground.central),
        rows=rows.stop - rows.start,
        cols=cols.stop - cols.start,
        row_step=row_step,
        col_step=col_step,
        pitch=math.sqrt(row_step * col_step),
        sigma=sigma,
        slant=noise.slant,
        up=(0.0, 0.0, 0.0) if support is None else tuple((turn @ support.normal).tolist()),
        floor=-math.inf if support is None else support.offset + parameters.SUPPORT_SIGMAS * sigma,
    )


def _nearest_pixels(points: Array, turn: Array, part: PlacedPart) -> tuple[Array, Array]:
    """About the rows and columns at which points appear, by the affine map that fits the rays round the object."""
    foreground = part.foreground
    box = grown(part.region.window, parameters.WINDOW_ROOM, foreground.image.shape)
    rows, cols = np.meshgrid(*(np.linspace(side.start, side.stop - 1, 5).astype(int) for side in box))
    places = on_image_plane(turn @ foreground.rays[:, rows.ravel(), cols.ravel()], foreground.central)
    affine = np.linalg.lstsq(np.vstack([places, np.ones(rows.size)]).T, np.stack([rows.ravel(), cols.ravel()], 1))[0]
    found = affine[:2].T @ on_image_plane(points, foreground.central) + affine[2:].T
    return found[0], found[1]


def _box_round(model_pixels: tuple[Array, Array], part: PlacedPart) -> Box:
    rows, cols = (
        slice(min(side.start, math.floor(places.min())), max(side.stop, math.ceil(places.max())))
        for side, places in zip(part.region.window, model_pixels, strict=True)
    )
    return grown((rows, cols), parameters.WINDOW_ROOM, part.region.frame)


def stackable(windows: Sequence[Window]) -> Iterator[list[int]]:
    """The indices of the windows, in groups of like size."""
    group: list[int] = []
    rows = cols = pixels = 0
    for index in sorted(range(len(windows)), key=lambda index: -windows[index].depth.size):
        height, width = (length + 2 * MARGIN for length in windows[index].depth.shape)
        padded = (len(group) + 1) * max(rows, height) * max(cols, width)
        if group and padded > min(parameters.PADDING * (pixels + height * width), _STACK_PIXELS):
            yield group
            group, rows, cols, pixels = [], 0, 0, 0
        group.append(index)
        rows, cols, pixels = max(rows, height), max(cols, width), pixels + height * width
    if group:
        yield group


def upload_stack(windows: Sequence[Window], device: Device) -> Windows:
    rows, cols = (max(lengths) + 2 * MARGIN for lengths in zip(*(w.depth.shape for w in windows), strict=True))
    rays = np.full((len(windows), 3, rows, cols), np.nan, np.float32)
    depth, own = np.full((len(windows), rows, cols), np.nan, np.float32), np.zeros((len(windows), rows, cols), np.uint8)
    for index, window in enumerate(windows):
        place = window.inside_margin
        rays[index, :, *place], depth[index, *place], own[index, *place] = window.rays, window.depth, window.own
    sampling = np.array([pack(window.sampling, np.float32) for window in windows])
    return Windows(*map(device.upload, (sampling, rays, depth, own)))
