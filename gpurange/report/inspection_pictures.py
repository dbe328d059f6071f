"""The deviation of inspected parts from their nominal surface, in colour."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from gpurange.geometry.pixel_boxes import grown
from gpurange.image import RangeImage
from gpurange.inspection.results import Defect, Inspection
from gpurange.report import lettering
from gpurange.report.formatting import name_of
from gpurange.report.painting import NO_RETURN, PASSES, Colour, ramp, relief, shaded
from gpurange.report.pictures import object_labels
from gpurange.report.viewport import Viewport
from gpurange_kernels.runtime.language import Array

MISSING_TO_EXCESS: tuple[Colour, ...] = (20, 70, 215), (110, 175, 250), (240, 244, 240), (255, 165, 95), (215, 25, 35)
GOOD_TO_FAILING: tuple[Colour, ...] = (240, 244, 240), (245, 235, 190), (255, 165, 60), (215, 25, 35), (110, 0, 25)
NOT_COMPARED: Colour = 150, 152, 158
DEFECT_OUTLINE: Colour = 235, 0, 215
_ROUND_NUMBERS = (1, 1.5, 2, 3, 4, 5, 6, 8, 10)
_GREYS = np.array([(73, 76, 83), NOT_COMPARED], np.uint8)  # off a part and on it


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
    """The deviation, on a scale of ± `limit` millimetres."""
    shares = [0.5 + part.window_deviation / (2 * limit) for part in parts]
    return _coloured(image, parts, view, MISSING_TO_EXCESS, shares)


def score_picture(image: RangeImage, parts: Sequence[Inspection], view: Viewport) -> Array:
    """The anomaly, from 0 to 2. Unlike the deviation, it is low where good parts differ too, as on a nut that turns."""
    shares = [
        np.where(np.isfinite(part.window_deviation) | (part.window_anomaly > 0), part.window_anomaly / 2, np.nan)
        for part in parts
    ]
    return _coloured(image, parts, view, GOOD_TO_FAILING, shares)


def _coloured(
    image: RangeImage, parts: Sequence[Inspection], view: Viewport, scale: Sequence[Colour], shares: list[Array]
) -> Array:
    """Each part's window in the colours at these shares of a scale, or grey at NaN, with a line round each defect."""
    brightness = view.sample(relief(image, PASSES).brightness)
    pixels = shaded(image, _GREYS.take(object_labels(parts, view) > 0, 0), view)
    for part, of_window in zip(parts, shares, strict=True):
        place, shown = view.sample_window(part.window, of_window)
        known = np.isfinite(shown)
        # Faint shading shows the part's shape, and leaves the colours close to those of the scale.
        pixels[place][known] = ramp(scale, shown[known]) * (0.6 + 0.4 * brightness[place][known, None])
    for defect in (defect for part in parts for defect in part.defects):
        _outline_defect(pixels, view, defect)
    return pixels


def _outline_defect(pixels: Array, view: Viewport, defect: Defect) -> None:
    """The line runs a little outside the defect, so that even a small one keeps its colour."""
    thickness = max(round(math.sqrt(math.prod(view.shape)) / 300), 2)
    inner, mask = view.sample_window(defect.region.window, defect.region.mask)
    outer = grown(inner, 2 * thickness, view.shape)
    margins = [(part.start - whole.start, whole.stop - part.stop) for part, whole in zip(inner, outer, strict=True)]
    if mask.any():
        distance = ndimage.distance_transform_edt(~np.pad(mask, margins))
        pixels[outer][(distance > thickness) & (distance <= 2 * thickness)] = DEFECT_OUTLINE


def name_and_verdict(part: Inspection) -> str:
    """The verdict "unknown" is reworded, since beside a name it would read as doubt about the name."""
    if part.name is None:
        return name_of(part.name)
    return f"{part.name}: {'not judged' if part.verdict == 'unknown' else part.verdict}"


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
