"""Why a model that agrees with the pixels may still be the wrong one: what they leave open."""

import math

import numpy as np

from gpurange.recognition.models import Model, ModelTables
from gpurange.recognition.region_image import RegionImage
from gpurange.recognition.verify import Fit, Verification
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.verify import APART, MATCH, ROUGH

_LEVEL = math.radians(4)  # from a way of lying
_OFF_THE_SUPPORT = 1.25  # tolerances
_FEWEST_BENEATH = 20  # cells
_FLAT = 0.2  # the thickness of some points over their width
_ALONE = 0.8  # of the region
_CLEAR_OUTLINE, _FULL_VIEW = 1000, 0.8  # cells, and the share of the model
_POOR_FIT, _COARSE = 0.4, 0.1  # of the limit on mismatch; and the share that is blurred
_OTHER_SIZE, _BETTER = 1.08, 1.08  # ratios: of lengths, and of the samples that are explained
_POINTS, _SAMPLED, _REACHES = 500, 4000, (0.06, 0.04, 0.02, 0.01, 0.0, 0.0)


def doubt(view: RegionImage, model: Model, fit: Fit, verification: Verification, outcomes: Array) -> str | None:
    """What is wrong with a fit that passes, as a clause about the object. `outcomes` are the fit's, on the host."""
    if (lift := _lift(view, model, fit)) is not None:
        if abs(lift) <= _OFF_THE_SUPPORT * fit.tolerance:
            return None
        if lift := _unexplained(lift, view, fit, outcomes):
            return f"it stands {abs(lift):.3g} mm {'higher' if lift > 0 else 'lower'} than that part would"
    if is_alone(view, fit) or not _is_flat(view.points[:, (outcomes == MATCH) | (outcomes == ROUGH)]):
        return None
    clear = fit.matched >= _CLEAR_OUTLINE and verification.visible >= _FULL_VIEW
    return None if clear else "only a flat patch of it shows, which many things have"


def other_size(
    view: RegionImage, tables: ModelTables, fit: Fit, verification: Verification, faces: Array
) -> str | None:
    """Whether these faces fit a "larger" or "smaller" model clearly better.

    In a coarse scan each pixel of a part that is a tenth too large can be within the tolerance, but not all together.
    """
    if verification.mismatch <= _POOR_FIT * verification.limit or verification.blurred <= _COARSE:
        return None
    samples, point_faces = view.sample_points(_POINTS if is_alone(view, fit) else _SAMPLED)
    if not len(samples := samples[faces[point_faces]][:_POINTS]):
        return None
    middle, scores = samples[:, :3].mean(0), {}
    for word, size in ((None, 1.0), ("larger", _OTHER_SIZE), ("smaller", 1 / _OTHER_SIZE)):
        resized = np.hstack([(samples[:, :3] - middle) / size + middle, samples[:, 3:]])
        score = tables.align(np.array([fit.model]), fit.motion[None], resized, _REACHES, fit.tolerance)[1][0]
        scores[word] = score / _BETTER if word else score
    return max(scores, key=scores.__getitem__)


def is_alone(view: RegionImage, fit: Fit) -> bool:
    """Whether it is most of its region, so that the outline is its own."""
    return bool(fit.explained.sum() >= _ALONE * view.cells.sum())


def _lift(view: RegionImage, model: Model, fit: Fit) -> float | None:
    """How far above the floor the model is, if it is turned as it would lie there.

    From above, this is all that tells a part from a thicker or thinner one with the same top.
    """
    if view.floor is None or not len(model.rests):
        return None
    up = fit.motion[:, :3] @ view.floor[:3]
    angles = model.symmetry.angles(up, model.rests["up"])
    if (angle := angles.min()) > _LEVEL:
        return None
    rest = model.rests[angles.argmin()]
    lift = rest["up"] @ rest["middle"] - up @ fit.motion[:, 3] - view.floor[3]
    return math.copysign(max(abs(lift) - model.radius * angle, 0), lift)


def _unexplained(lift: float, view: RegionImage, fit: Fit, outcomes: Array) -> float:
    """The lift over the floor just round it, which may be warped; 0 if that is small or something may hold it up."""
    if view.ground is None:
        return 0.0
    heights, level, uneven = view.ground
    lift, heights = lift - level, heights[outcomes == APART] - level
    beneath = (heights > max(lift / 2, fit.tolerance)) & (heights < lift + fit.tolerance)
    held = np.count_nonzero(beneath) >= _FEWEST_BENEATH
    return 0.0 if held or abs(lift) <= _OFF_THE_SUPPORT * fit.tolerance + uneven else float(lift)


def _is_flat(points: Array) -> bool:
    thickness, width, _ = np.linalg.eigvalsh(np.cov(points))
    return bool(thickness < _FLAT**2 * width)
