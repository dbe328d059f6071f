"""Inspection, as a fixed sequence of stages over a whole batch of scans.

1. Recognition names and poses the objects. One that it refuses, but that mostly fits a part, is that part, damaged.
2. Comparison scores each pixel of a part: against its CAD model, or against good scans of it.
3. Failing pixels are grouped into defects.
4. Gauging measures the dimensions that the checks ask for.
5. The verdict follows from the defects, the measurements and how much of the part was seen.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpurange.common.arrays import positive
from gpurange.common.devices import resolve_device
from gpurange.config import Config
from gpurange.errors import InputError
from gpurange.geometry.motions import rigid
from gpurange.image import RangeImage
from gpurange.inspection import parameters
from gpurange.inspection.ambiguities import is_under_unknown
from gpurange.inspection.checks import read_checks
from gpurange.inspection.comparison import Comparison, PlacedPart
from gpurange.inspection.defects import find_defects
from gpurange.inspection.deviation import AlignedScan, compare_with_cad
from gpurange.inspection.gauging import gauge
from gpurange.inspection.nominal import NominalTables
from gpurange.inspection.other_poses import other_poses
from gpurange.inspection.placing import subjects_of, visible_share
from gpurange.inspection.results import FAIL, PASS, UNKNOWN, Defect, Inspection, Measurement
from gpurange.inspection.variation import compare_with_samples, prepare_good_scans
from gpurange.recognition.detection import Detection, Detections, Overlay
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.library import Library
from gpurange.recognition.pipeline import foreground_batches, recognize_foregrounds
from gpurange.recognition.regions import Region
from gpurange.segmentation.scene import Scene

_Measured = tuple[Comparison, dict[str, Measurement]]


def inspect(
    scan: RangeImage | Scene,
    library: Library,
    *,
    tolerance: float | None = None,
    checks: str | os.PathLike[str] | None = None,
    config: Config | None = None,
    device: str = "auto",
    background: RangeImage | None = None,
    region: ArrayLike | None = None,
) -> Detections:
    """Find the parts in a scan, and pass or fail each.

    Parameters
    ----------
    scan
        A range image, or a Scene that `segment` made of one.
    library
        The parts, from `teach` or `Library.load`.
    tolerance
        Millimetres by which a part that was taught from CAD may deviate from it. By default, the least that the scan's
        noise can show. A part that was taught from good scans is held to how they vary.
    checks
        A TOML file of dimensions to gauge on parts that were taught from CAD.
    config, device, background, region
        As for `recognize`.

    Returns
    -------
    Detections
        One `Inspection` for each object. Lengths are millimetres, in the scan's frame.

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> wedge = examples.solid("wedge")
    >>> (part,) = gr.inspect(examples.scan(wedge, seed=1).image, gr.teach({"wedge": wedge}))
    >>> part.name, part.verdict, part.defects
    ('wedge', 'pass', ())
    """
    options: dict[str, Any] = {"config": config, "device": device, "background": background, "region": region}
    return inspect_all([scan], library, tolerance=tolerance, checks=checks, **options)[0]


def inspect_all(
    scans: Iterable[RangeImage | Scene],
    library: Library,
    *,
    tolerance: float | None = None,
    checks: str | os.PathLike[str] | None = None,
    config: Config | None = None,
    device: str = "auto",
    background: RangeImage | None = None,
    region: ArrayLike | None = None,
) -> list[Detections]:
    """`inspect` each scan, in batches. The results are the same as one at a time.

    Parameters
    ----------
    scans
        Range images or Scenes, of any sizes.
    library, tolerance, checks, config, device, background, region
        As for `inspect`.

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> wedge = examples.solid("wedge")
    >>> images = [examples.scan(wedge, seed=seed).image for seed in (1, 2)]
    >>> [parts[0].verdict for parts in gr.inspect_all(images, gr.teach({"wedge": wedge}))]
    ['pass', 'pass']
    """
    inspector = Inspector(library, tolerance=tolerance, checks=checks, device=device)
    return inspector.inspect_all(scans, config=config, background=background, region=region)


class Inspector:
    """A library with its tolerance and checks, read and prepared once for any number of scans and threads."""

    def __init__(
        self,
        library: Library,
        *,
        tolerance: float | None = None,
        checks: str | os.PathLike[str] | None = None,
        device: str = "auto",
    ) -> None:
        if not isinstance(library, Library):
            raise InputError(f"the library must be a Library, not {type(library).__name__}; read it with Library.load")
        if not library.taught:
            raise InputError("a file of rules has no shapes to inspect against; teach the parts from CAD or good scans")
        self.library, self.device = library, resolve_device(device)
        self.tolerance = None if tolerance is None else positive(tolerance, "the tolerance")
        self.checks = {} if checks is None else read_checks(checks, library)

    def prepare(self) -> None:
        """Build what the first part that is held to good scans would otherwise wait for."""
        for known in self.library.objects:
            if known.good_scans is not None:
                prepare_good_scans(known.good_scans, self.device)

    def inspect_all(
        self,
        scans: Iterable[RangeImage | Scene],
        *,
        config: Config | None = None,
        background: RangeImage | None = None,
        region: ArrayLike | None = None,
    ) -> list[Detections]:
        """Stages 1 to 5."""
        if isinstance(scans, RangeImage | Scene):
            raise InputError("inspect_all takes a list of scans; for one, use inspect")
        results = []
        for foregrounds in foreground_batches(scans, self.library, config, self.device, background, region):
            results += self.inspect(foregrounds, recognize_foregrounds(foregrounds, self.library, self.device))
        return results

    def inspect(self, foregrounds: Sequence[Foreground], detections: Sequence[Detections]) -> list[Detections]:
        """Stages 2 to 5, for what recognition found in each of some scans."""
        by_scan = [subjects_of(*scan, self.library) for scan in zip(detections, foregrounds, strict=True)]
        parts = [part for subjects in by_scan for _, part in subjects if part is not None]
        of_cad = iter(self._against_cad([part for part in parts if part.model.sample is None]))
        of_samples = iter(self._against_samples([part for part in parts if part.model.sample is not None]))

        def inspection(found: Detection, part: PlacedPart | None, unknowns: list[Region]) -> Inspection:
            if part is None:
                return Inspection(**_fields_of(found))
            comparison, measurements = next(of_cad if part.model.sample is None else of_samples)
            if part.model.sample is None and is_under_unknown(part, comparison, unknowns):
                comparison = comparison._replace(objection="an unknown object lies on it, and may be a piece of it")
            return _judged(found, part, comparison, measurements)

        results = []
        for foreground, subjects in zip(foregrounds, by_scan, strict=True):
            unknowns = [found.region for found, part in subjects if part is None]
            inspections = [inspection(*subject, unknowns) for subject in subjects]
            # A damaged part has only now been named, and named parts come first.
            results.append(Detections(foreground.image, sorted(inspections, key=lambda one: one.name is None)))
        return results

    def _against_cad(self, parts: list[PlacedPart]) -> list[_Measured]:
        """A part that would fail is tried in the poses that look nearly alike, and judged in the one that fits best."""
        if not parts:
            return []
        tables = NominalTables.of(self.library, self.device)
        compared = compare_with_cad(parts, tables, self.tolerance)
        results = [self._gauged(part, *one) for part, one in zip(parts, compared, strict=True)]

        retried, retries = [], []
        for index, (part, (comparison, scan)) in enumerate(zip(parts, compared, strict=True)):
            if comparison.anomaly.max() > 1 or any(one.verdict == FAIL for one in results[index][1].values()):
                poses = other_poses(part.model, scan, tables)
                if not scan.has_settled:  # alignment was still moving it, so go on from where it got to
                    poses.append(comparison.pose)
                for pose in poses:
                    retried.append(index)
                    retries.append(part._replace(pose=pose))
        for index, (comparison, scan) in zip(retried, compare_with_cad(retries, tables, self.tolerance), strict=True):
            if np.square(comparison.anomaly).sum() < np.square(results[index][0].anomaly).sum():
                results[index] = self._gauged(parts[index], comparison, scan)
        return results

    def _gauged(self, part: PlacedPart, comparison: Comparison, scan: AlignedScan) -> _Measured:
        return comparison, gauge(self.checks.get(part.known.name, ()), scan, comparison)

    def _against_samples(self, parts: list[PlacedPart]) -> list[_Measured]:
        return [(comparison, {}) for comparison in compare_with_samples(parts, self.device)]


def _fields_of(found: Detection) -> dict[str, Any]:
    return {field.name: getattr(found, field.name) for field in fields(Detection)}


def _judged(
    found: Detection, part: PlacedPart, comparison: Comparison, measurements: dict[str, Measurement]
) -> Inspection:
    defects, image, model = find_defects(part, comparison), part.scene.image, part.model
    verdict, reason = _verdict(found, comparison, defects, measurements)
    placement = {
        "name": part.known.name,
        "reason": reason,
        "runner_up": None if found.runner_up == part.known.name else found.runner_up,
        "pose": image.pose @ comparison.pose @ rigid(np.eye(3), -model.centre),
        "symmetry": model.symmetry,
        "sample": model.sample,
        "visible": visible_share(part, comparison) if found.visible is None else found.visible,
        "overlay": Overlay(model.mesh, comparison.pose, image.projection),
    }
    return Inspection(
        **_fields_of(found) | placement,
        verdict=verdict,
        score=float(comparison.anomaly.max()),
        coverage=comparison.coverage,
        tolerance=comparison.tolerance,
        defects=defects,
        measurements=measurements,
        window=comparison.window,
        window_anomaly=comparison.anomaly,
        window_deviation=comparison.deviation,
    )


def _verdict(
    found: Detection, comparison: Comparison, defects: tuple[Defect, ...], measurements: dict[str, Measurement]
) -> tuple[str, str | None]:
    """Any fault fails a part, however little of it is seen. With none, any doubt keeps it from passing."""
    faults = [str(measurement) for measurement in measurements.values() if measurement.verdict == FAIL]
    if defects:
        faults.append(f"{'a defect' if len(defects) == 1 else f'{len(defects)} defects, the worst'} of {defects[0]}")
    if found.name is None and not faults:
        faults.append(f"recognition refuses it ({found.reason})")
    if faults:
        return FAIL, "; ".join(faults)

    doubts = [str(measurement) for measurement in measurements.values() if measurement.verdict == UNKNOWN]
    if comparison.objection:
        doubts.append(comparison.objection)
    elif comparison.coverage < parameters.LEAST_COVERAGE:
        doubts.append(f"only {comparison.coverage:.0%} of the side that faces the sensor is seen")
    return (UNKNOWN, "; ".join(doubts)) if doubts else (PASS, None)
