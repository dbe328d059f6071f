"""The pictures of results, as (rows, cols, 3) uint8. The PNG files, the reports, notebooks and plots all show these."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from gpurange.geometry.projections import Orthographic
from gpurange.image import RangeImage
from gpurange.report import painting
from gpurange.report.formatting import name_of
from gpurange.report.painting import (
    NO_RETURN,
    PALETTE,
    PASSES,
    WHOLE,
    Colour,
    Window,
    enlarged,
    painted,
    shaded,
    write_caption,
)
from gpurange.report.results import LEAST_BELIEF
from gpurange.synthetic.rendering import render
from gpurange.synthetic.views import view
from gpurange_kernels.runtime.device import to_host
from gpurange_kernels.runtime.language import Array

if TYPE_CHECKING:
    from gpurange.grouping.structure import Structure
    from gpurange.recognition.detection import Detection
    from gpurange.recognition.library import Library
    from gpurange.segmentation.scene import Scene

NEAR_TO_FAR: tuple[Colour, ...] = (255, 240, 160), (250, 170, 80), (215, 95, 110), (130, 80, 170), (60, 80, 150)
LINKS: dict[str, Colour] = {"corner": (255, 150, 40), "continuous": (60, 225, 130), "occlusion": (90, 180, 255)}
UNKNOWN, OUTLINE, JUMP = (240, 240, 240), (255, 255, 255), (255, 70, 70)
_NEUTRAL_GREY = np.array([205, 210, 218])
_TILE_SIDE = 240  # pixels
_MOST_TILES = 100


def scan_picture(image: RangeImage, zoom: int = 1, window: Window = WHOLE, passes: int = PASSES) -> Array:
    """The relief after so many passes of smoothing, coloured from near to far."""
    valid = image.valid[window]
    depth = np.where(valid, to_host(image.samples)[window], 0).astype(np.float32)
    known = depth[valid]
    near, far = np.percentile(known[:: len(known) // 100_000 + 1], (0.5, 99.5)) if len(known) else (0, 1)
    steps = ((depth - near) * (255 / (far - near or 1))).clip(0, 255).astype(np.uint8)
    stops = np.linspace(0, 255, len(NEAR_TO_FAR))
    ramp = np.column_stack([np.interp(np.arange(256), stops, channel) for channel in zip(*NEAR_TO_FAR, strict=True)])
    return enlarged(shaded(image, ramp.astype(np.uint8)[steps], window, passes), zoom)


def smoothed_picture(scene: "Scene") -> Array:
    """Without the background, if there was a scan of it."""
    pixels = scan_picture(scene.image, passes=scene.config.smoothing_passes)
    pixels[~scene.foreground] = NO_RETURN
    return pixels


def jump_picture(scene: "Scene") -> Array:
    pixels = shaded(scene.image, _NEUTRAL_GREY)
    pixels[scene.jumps] = JUMP
    return pixels


def normal_picture(scene: "Scene") -> Array:
    """Red is to the right, green is up and blue is toward the sensor."""
    normals = scene.normals.astype(np.float32) @ (scene.image.pose[:3, :3] * (1, -1, -1)).astype(np.float32)
    return np.where(np.isnan(normals), np.array(NO_RETURN, np.float32), 127.5 + 127.4 * normals).astype(np.uint8)


def face_picture(scene: "Scene", zoom: int = 1) -> Array:
    """Neighbours differ in colour; returns in no face are grey, and no return is black."""
    return region_picture(scene, scene.labels, zoom)


def region_picture(scene: "Scene", labels: Array, zoom: int = 1) -> Array:
    return painted(scene.image, labels, region_colours(labels), zoom)


def region_colours(labels: Array, count: int = 0) -> Array:
    return PALETTE[painting.distinct_colours(labels, count)[1:]]


def object_labels(shape: tuple[int, int], detections: Sequence["Detection"]) -> Array:
    objects = np.zeros(shape, np.int32)
    for index, found in enumerate(detections, 1):
        objects[found.region.window][found.region.mask] = index
    return objects


def object_colours(objects: Array, detections: Sequence["Detection"]) -> Array:
    colours = region_colours(objects, len(detections))
    colours[np.array([found.name is None for found in detections], bool)] = UNKNOWN
    return colours


def detection_picture(
    image: RangeImage, detections: Sequence["Detection"], zoom: int = 1, window: Window = WHOLE
) -> Array:
    """Each object in a colour, or white if unknown, under its name, and with the outline of its posed model."""
    objects = object_labels(image.shape, detections)
    pixels = painted(image, objects, object_colours(objects, detections), zoom, window)
    outlines = np.zeros(image.shape, bool)
    for found in (found for found in detections if found.overlay is not None):
        outlines |= found.outline
    outlines = enlarged(outlines[window], zoom)
    if zoom == 1 and (spread := round(min(outlines.shape) / 1000)):
        outlines = ndimage.binary_dilation(outlines, iterations=spread)
    pixels[ndimage.binary_dilation(outlines)] = NO_RETURN
    pixels[outlines] = OUTLINE
    picture, (top, left) = Image.fromarray(pixels), (side.start or 0 for side in window)
    size = max(min(picture.size) / max(24, 5 * math.sqrt(len(detections))), 12)
    for found in detections:
        rows, cols = found.region.window
        write_caption(
            picture,
            (((cols.start + cols.stop) / 2 - left) * zoom, (rows.start - top) * zoom - 2),
            name_of(found.name),
            "md",
            size,
        )
    return np.asarray(picture)


def close_up(image: RangeImage, box: Sequence[int]) -> Window:
    """A square with some room round [top, left, bottom, right], as far as the image has it."""
    half_side = round(0.65 * max(box[2] - box[0], box[3] - box[1])) + 4
    row, col = (box[0] + box[2]) // 2, (box[1] + box[3]) // 2
    return np.s_[
        max(row - half_side, 0) : min(row + half_side, image.shape[0]),
        max(col - half_side, 0) : min(col + half_side, image.shape[1]),
    ]


def box_picture(image: RangeImage, box: Sequence[int], side: int) -> Array:
    """A close-up of the scan, about `side` pixels long, with all but the box dimmed."""
    window, brightness = close_up(image, box), np.full((*image.shape, 1), 0.6, np.float32)
    brightness[box[0] : box[2] + 1, box[1] : box[3] + 1] = 1
    pixels = (scan_picture(image, 1, window) * brightness[window]).astype(np.uint8)
    return enlarged(pixels, painting.zoom_for(pixels.shape, side))


def belief_picture(structure: "Structure", zoom: int = 1) -> Array:
    """The belief graph over the groups: a node a face, and a link in the colour of each pair's strongest belief.

    A surer link is thicker and more solid. The dot on an occlusion is at the end that is in front.
    """
    scene, table = structure.scene, structure.relation_table
    picture = Image.fromarray((region_picture(scene, structure.labels, zoom) * np.float32(0.58)).astype(np.uint8))
    supersampling = 2 if max(picture.size) < 2000 else 1  # drawn larger and reduced, for smooth lines
    layer = Image.new("RGBA", (picture.width * supersampling, picture.height * supersampling))
    pen, nodes = ImageDraw.Draw(layer), painting.deepest_points(scene.labels) * zoom * supersampling
    unit = max(layer.size) / max(300, 25 * math.sqrt(len(nodes)))
    beliefs = np.column_stack([table[name] for name in LINKS])
    for row in np.argsort(beliefs.max(1)):
        if (belief := beliefs[row].max()) >= LEAST_BELIEF:
            kind, (a, b) = list(LINKS)[beliefs[row].argmax()], table["faces"][row]
            colour = (*LINKS[kind], round(255 * belief))
            pen.line([*nodes[a], *nodes[b]], colour, max(round(unit * belief * (0.5 if kind == "occlusion" else 1)), 1))
            if kind == "occlusion" and (front := table["front"][row]):
                pen.circle(0.8 * nodes[front] + 0.2 * nodes[a + b - front], 0.9 * unit, colour)
    for node in nodes[1:]:
        pen.circle(node, 1.5 * unit, "white", NO_RETURN, max(round(unit / 3), 1))
    picture.paste(layer := layer.reduce(supersampling), mask=layer)
    return np.asarray(picture)


def library_picture(library: "Library") -> Array:
    """The models of the first hundred taught parts, each filling its tile."""
    parts, shape, tiles = library.objects[:_MOST_TILES], (_TILE_SIDE, _TILE_SIDE), []
    for number, known in enumerate(parts):
        model = known.models[0]
        camera = Orthographic(*[1.1 * math.dist(*model.mesh.bounds) / _TILE_SIDE] * 2)
        pose = view(model.mesh, camera, shape, (125, 25, 15) if model.sample is None else (0, 0, 0))
        tiles.append(
            shaded(render(model.mesh, pose, camera, shape, device="cpu").image, PALETTE[number % len(PALETTE)])
        )
    return contact_sheet(tiles, [known.name for known in parts])


def contact_sheet(pictures: Sequence[Array], captions: Sequence[str], across: int | None = None) -> Array:
    """Pictures of one size in rows, each under its caption."""
    (rows, cols), across = pictures[0].shape[:2], across or math.ceil(math.sqrt(len(pictures)))
    sheet = Image.new("RGB", (cols * across, rows * math.ceil(len(pictures) / across)), NO_RETURN)
    for index, (pixels, caption) in enumerate(zip(pictures, captions, strict=True)):
        tile = Image.fromarray(pixels)
        write_caption(tile, (cols / 2, rows / 50), caption, "mt", max(min(rows, cols) / 22, 14))
        sheet.paste(tile, (index % across * cols, index // across * rows))
    return np.asarray(sheet)
