"""Checks on a fit as a whole: a model may agree with the scan cell by cell, and still be the wrong one."""

import math

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.fit_geometry import FitGeometry, geometry_of
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.models import Model
from gpurange.recognition.region_image import RegionImage
from gpurange.recognition.verify import Fit
from gpurange_kernels.verify import APART, WITHIN


def failed_check(image: RegionImage, tables: ModelTables, fit: Fit) -> str | None:
    """What is wrong with its size, its height or how well the scan fixes its pose, as a clause about the object."""
    model, assessment = tables.models[fit.model], fit.assessment
    found = geometry_of(image, tables, fit)
    if size := _wrong_size(found, model, assessment.tolerance):
        return size
    if not math.isnan(lift := found.lift):
        if not lift:
            return None
        if not _may_be_held(lift, image, fit):
            stack = f", as a stack of {found.copies_beneath + 1:.0f} does" if found.copies_beneath else ""
            return f"it stands {abs(lift):.3g} mm {'higher' if lift > 0 else 'lower'} than that part would{stack}"
    elif (depth := _depth_in_support(image, model, fit)) > 2 * assessment.tolerance:
        return f"that part would reach {depth:.3g} mm into the support"
    if assessment.blurred > parameters.CLEAR_BLUR and is_edge_on(image, tables, fit):
        return "only a narrow strip of it shows, which does not fix its pose"
    if is_alone(image, fit):
        return None
    if found.hold < parameters.LEAST_HOLD:
        return "what shows of it would fit anywhere along that part"
    sharp = assessment.blurred <= parameters.SHARP_BLUR
    length = math.sqrt(12 * max(found.long, 0.0))  # the variance along a strip is L² / 12
    spans_it = length >= parameters.WELL_SEEN * 2 * model.radius
    is_outlined = assessment.visible >= parameters.WELL_SEEN and (sharp or spans_it)
    if not is_outlined and is_flat_patch(image, tables, fit):
        return "only a flat patch of it shows, which many things have"
    return None


def is_held_by_chance(image: RegionImage, tables: ModelTables, fit: Fit, mismatch: float) -> bool:
    """Whether, in clutter, too few of its points fix its place, given how many contradict it.

    A stretch of a cone fits a cylinder of about its girth anywhere along it. Only the few points at the ends say where
    the part is, so they are no evidence for it unless they outnumber those that disagree.

    A fit that lies on the support has its height to show too, which is enough unless it is a plane that nothing holds.
    That may be a part in the middle of a packed layer, or a patch of any level face, so it must be sure.
    """
    found = geometry_of(image, tables, fit)
    if found.lift == 0:
        is_loose = _is_flat(found) and found.hold < parameters.LEAST_HOLD and not fit.assessment.is_sure(mismatch)
    else:
        is_loose = found.hold < mismatch * len(fit.points)
    return is_loose and not is_alone(image, fit)


def is_edge_on(image: RegionImage, tables: ModelTables, fit: Fit) -> bool:
    """Whether the posed model turns little of itself to the sensor, as a washer that stands on its rim does."""
    whole_image = fit.area * image.cell**2 / fit.assessment.visible
    return whole_image < parameters.FACING * tables.models[fit.model].view_area


def is_flat_patch(image: RegionImage, tables: ModelTables, fit: Fit) -> bool:
    """Whether its match is one plane among other things, with no height over the support to confirm the rest."""
    found = geometry_of(image, tables, fit)
    return _is_flat(found) and found.lift != 0 and not is_alone(image, fit)


def _is_flat(found: FitGeometry) -> bool:
    return found.thin < parameters.FLAT**2 * found.wide


def is_ruled_out(image: RegionImage, tables: ModelTables, rival: Fit, fit: Fit) -> bool:
    """Whether a fit's rival is measurably the wrong size for the object, or too tall for it.

    An object that is larger even than a larger rival is no more likely to be the fit's part, so that rival stays.
    """
    found = geometry_of(image, tables, rival)
    outgrows_both = found.scale_error > 0 and tables.models[rival.model].radius > tables.models[fit.model].radius
    return found.lift < 0 or (wrong_size(image, tables, rival) is not None and not outgrows_both)


def wrong_size(image: RegionImage, tables: ModelTables, fit: Fit) -> str | None:
    """A clause that says so, if the object is measurably larger or smaller than the model."""
    return _wrong_size(geometry_of(image, tables, fit), tables.models[fit.model], fit.assessment.tolerance)


def _wrong_size(found: FitGeometry, model: Model, tolerance: float) -> str | None:
    explicable = max(parameters.SIZE_ERROR, tolerance / 2 / model.radius) + 3 * found.scale_sigma
    if abs(found.scale_error) <= explicable:
        return None
    return "it is larger" if found.scale_error > 0 else "it is smaller"


def is_alone(image: RegionImage, fit: Fit) -> bool:
    """Whether it is most of its region, so that the outline is its own."""
    return fit.area >= parameters.ALONE * image.area


def _depth_in_support(image: RegionImage, model: Model, fit: Fit) -> float:
    """How far the posed model reaches under the support, beyond that surface's own roughness."""
    if (support := image.support) is None:
        return 0.0
    lowest = (model.extremes @ (support.normal @ fit.pose[:, :3])).min() + support.normal @ fit.pose[:, 3]
    return float(support.offset - lowest - 2 * support.roughness)


def _may_be_held(lift: float, image: RegionImage, fit: Fit) -> bool:
    """Whether something in view could hold it up, or the sensor looks so far under it that more of it would show."""
    assert image.support is not None
    if lift > 0 and image.is_crowd:
        return True
    normal, tolerance = image.support.normal, fit.assessment.tolerance
    sight, half_angle = np.eye(3)[2], 0.0
    if image.screen.central:  # it looks under the near edge, which it sees more squarely than the middle
        distance = np.linalg.norm(fit.pose[:, 3])
        sight, half_angle = fit.pose[:, 3] / distance, math.sqrt(fit.area) * image.cell / 2 / distance
    if lift * (np.linalg.norm(np.cross(sight, normal)) - half_angle) > 4 * image.cell + tolerance:
        return True
    beside = ((fit.outcomes == APART) | (fit.outcomes == WITHIN)) & (image.inside[fit.window] > 0)
    heights = normal @ image.points[:, *fit.window][:, beside] - image.support.offset
    return bool(np.count_nonzero((heights > lift / 2) & (heights < lift + tolerance)) >= parameters.FEWEST_CELLS)
