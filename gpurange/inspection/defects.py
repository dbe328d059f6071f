"""From an image of anomalies to defects, each with its depth, area and place."""

import numpy as np
from scipy import ndimage

from gpurange.geometry.pixel_boxes import Box
from gpurange.geometry.projections import points_on_rays
from gpurange.inspection import parameters
from gpurange.inspection.comparison import Comparison, PlacedPart
from gpurange.inspection.results import Defect
from gpurange.inspection.windows import pixel_steps
from gpurange.recognition.regions import Region
from gpurange_kernels.runtime.language import Array

_LEAST_FACING = 0.2  # a cosine; a pixel on a steeper surface counts as no larger than at this one


def find_defects(part: PlacedPart, comparison: Comparison) -> tuple[Defect, ...]:
    """Failing pixels that lie near each other are one defect, together with its flanks. The worst comes first."""
    failing = comparison.anomaly > 1
    if not failing.any():
        return ()
    groups, _ = ndimage.label(ndimage.maximum_filter(failing, 2 * parameters.DEFECT_REACH + 1))
    groups[comparison.anomaly <= parameters.DEFECT_EDGE] = 0
    boxes = enumerate(ndimage.find_objects(groups), 1)
    defects = [_defect(part, comparison, box, groups[box] == label) for label, box in boxes]
    return tuple(sorted(defects, key=lambda defect: -defect.score))


def _defect(part: PlacedPart, comparison: Comparison, box: Box, mask: Array) -> Defect:
    foreground, image = part.foreground, part.scene.image
    corner = comparison.window[0].start + box[0].start, comparison.window[1].start + box[1].start
    region = Region.around(image.shape, corner, mask)
    deviations = np.nan_to_num(comparison.deviation[box][mask])

    # Excess material is where it was measured, and missing material where it should have been.
    depths = foreground.depth(region.window)[mask]
    if comparison.nominal_depth is not None:
        depths = np.where(deviations > 0, depths, comparison.nominal_depth[box][mask])
    known = np.isfinite(depths)
    if not known.all():  # as where a good part returns and this one does not
        usual = depths[known] if known.any() else foreground.depth(part.region.window)[part.region.mask]
        depths = np.where(known, depths, np.nanmedian(usual))
    points = points_on_rays(foreground.rays[:, *region.window][:, mask], foreground.central, depths)

    # A pixel on a slanting surface covers its footprint over the cosine to the line of sight.
    facing = np.ones(len(depths))
    if comparison.nominal_normal is not None:
        sight = points.mean(1) if foreground.central else np.array([0, 0, 1])
        cosines = np.abs(comparison.nominal_normal[box][mask] @ sight) / np.linalg.norm(sight)
        facing = np.where(cosines > 0, np.maximum(cosines, _LEAST_FACING), 1)
    if comparison.pooled:  # the area is then of what is missing, extra, or at least half as deep as the peak
        shallow = np.abs(comparison.deviation[box][mask]) < np.abs(deviations).max() / 2
        facing = facing[~shallow]
    row_step, col_step = pixel_steps(foreground, part.region.window, float(depths.mean()))
    centroid = image.pose[:3, :3] @ points.mean(1, dtype=float) + image.pose[:3, 3]
    return Defect(
        depth=float(deviations[np.abs(deviations).argmax()]),
        area=float(row_step * col_step * (1 / facing).sum()),
        centroid=tuple(centroid.tolist()),
        score=float(comparison.anomaly[box][mask].max()),
        region=region,
    )
