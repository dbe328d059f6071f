"""The deviation of inspected parts from their nominal surface, in colour."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from gpurange.image import RangeImage
from gpurange.inspection.results import Defect, Inspection
from gpurange.report import lettering
from gpurange.report.formatting import name_of
from gpurange.report.painting import NO_FACE, NO_RETURN, PASSES, Colour, ramp, relief
from gpurange.report.pictures import draw_outline, object_labels
from gpurange.report.viewport import Viewport, grown
from gpurange_kernels.runtime.language import Array

MISSING_TO_EXCESS: tuple[Colour, ...] = (20, 70, 215), (110, 175, 250), (240, 244, 240), (255, 165, 95), (215, 25, 35)
NOT_COMPARED: Colour = 150, 152, 158
DEFECT_OUTLINE: Colour = 255, 235, 0
_ROUND_NUMBERS = (1, 1.5, 2, 3, 4, 5, 6, 8, 10)
_DEFECT_MARGIN = 3  # pixels of the picture between a defect and the line round it


def scale_limit(parts: Sequence[Inspection]) -> float:
    """The millimetres at each end of the colour scale: twice what good surface reaches, as a round number.

    That is the tolerance, or for a part taught from scans the 99th percentile of the pixels that pass.
    """
    reaches = [part.tolerance for part in parts if part.tolerance]
    for part in (part for part in parts if not part.tolerance):
        passing = part.window_deviation[np.isfinite(part.window_deviation) & (part.window_anomaly <= 1)]
        reaches += [float(np.percentile(abs(passing), 99))] if passing.size else []
    limit = 2 * max(reaches, default=0) or 1
    decade = 10.0 ** math.floor(math.log10(limit))
    return min(factor * decade for factor in _ROUND_NUMBERS if factor * decade >= 0.999 * limit)


def scale_ends(limit: float) -> tuple[str, str]:
    return f"missing, -{limit:g} mm", f"+{limit:g} mm, excess"


def deviation_picture(image: RangeImage, parts: Sequence[Inspection], view: Viewport, limit: float) -> Array:
    """The deviation on a scale of ± `limit` millimetres over the grey relief, with a line round each defect."""
    brightness = view.sample(relief(image, PASSES).brightness)
    greys = np.array([np.multiply(NO_FACE, 0.7), NOT_COMPARED], np.uint8)
    pixels = (greys.take(object_labels(parts, view) > 0, 0) * brightness[..., None]).astype(np.uint8)
    pixels[~view.sample(image.valid)] = NO_RETURN
    for part in parts:
        place, deviation = view.sample_window(part.window, part.window_deviation)
        compared = np.isfinite(deviation)
        colours = ramp(MISSING_TO_EXCESS, 0.5 + deviation[compared] / (2 * limit))
        # Faint shading shows the part's shape, and leaves the colours close to those of the scale.
        pixels[place][compared] = colours * (0.6 + 0.4 * brightness[place][compared, None])
    for defect in (defect for part in parts for defect in part.defects):
        _outline_defect(pixels, view, defect)
    return pixels


def _outline_defect(pixels: Array, view: Viewport, defect: Defect) -> None:
    """The line runs a little outside the defect, so that even a small one keeps its colour."""
    inner, mask = view.sample_window(defect.region.window, defect.region.mask)
    outer = grown(inner, _DEFECT_MARGIN + 2, view.shape)
    margins = [
        (inside.start - outside.start, outside.stop - inside.stop) for inside, outside in zip(inner, outer, strict=True)
    ]
    draw_outline(
        pixels, outer, ndimage.binary_dilation(np.pad(mask, margins), iterations=_DEFECT_MARGIN), DEFECT_OUTLINE
    )


def name_and_verdict(part: Inspection) -> str:
    return name_of(part.name) if part.name is None else f"{part.name}: {part.verdict}"


def inspection_picture(image: RangeImage, parts: Sequence[Inspection], view: Viewport, limit: float) -> Array:
    """The `deviation_picture`, with the names and verdicts."""
    names = lettering.place_names(object_labels(parts, view), [name_and_verdict(part) for part in parts])
    return lettering.write_names(deviation_picture(image, parts, view, limit), names)


def with_scale(pixels: Array, limit: float) -> Array:
    """The picture, with its colour scale in a strip below it."""
    cols = pixels.shape[1]
    size = max(min(cols // 24, max(cols // 50, 15)), 6)  # of the lettering, in pixels
    strip = np.full((3 * size, cols, 3), NO_RETURN, np.uint8)
    left, right = cols // 20, cols - cols // 20
    strip[size // 3 : size + size // 4, left:right] = ramp(MISSING_TO_EXCESS, np.linspace(0, 1, right - left))
    picture, (low, high) = Image.fromarray(strip), scale_ends(limit)
    for x, text, anchor in ((left, low, "lm"), (cols / 2, "0", "mm"), (right, high, "rm")):
        lettering.write(picture, (x, 2.1 * size), text, size, anchor)
    return np.vstack([pixels, np.asarray(picture)])
