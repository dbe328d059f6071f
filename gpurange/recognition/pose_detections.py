"""From a finished search to Detections: each object's name and pose, or the reason why it has no name."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from gpurange.common.lazy import lazy
from gpurange.recognition import parameters
from gpurange.recognition.best_fit import best_fit
from gpurange.recognition.candidates import distinct_poses
from gpurange.recognition.derived_hypotheses import closeness
from gpurange.recognition.detection import Detection, Overlay
from gpurange.recognition.explanation import UnweighedEvidence
from gpurange.recognition.geometric_checks import is_alone, is_edge_on, wrong_size
from gpurange.recognition.measuring import ObjectFaces
from gpurange.recognition.pieces import EIGHT_NEIGHBOURS, Piece, pieces_of
from gpurange.recognition.regions import Region
from gpurange.recognition.reported_poses import ReportedPose, reported_poses
from gpurange.recognition.search import RegionSearch
from gpurange.recognition.select import Selected, is_plausible, merit
from gpurange.recognition.verify import Fit
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.verify import APART

_CUT_OFF = "it is cut off by the edge of the scan"
_NO_FIT = "no taught part fits it"
_MOST_KEPT_CELLS = 1 << 16  # a larger object's evidence is weighed at once, so that a Detection stays small
_UNCOMPARED_RIM = 2  # cells: a fit's outermost have no outcome, and the last may stop short of the scan's edge


def poses_of_selected(searches: Sequence[RegionSearch]) -> dict[Fit, ReportedPose]:
    """For a batch's searches at once."""
    fits = {one.fit: search.image for search in searches for one in search.selected}
    posed = [(image, fit.model, fit.pose) for fit, image in fits.items()]
    return dict(zip(fits, reported_poses(posed, searches[0].tables), strict=True)) if fits else {}


def detections_by_region(searches: list[RegionSearch], poses: dict[Fit, ReportedPose]) -> list[list[Detection]]:
    """For the regions of one scan. One that lies on a named part, such as a foot beyond a shadow, joins that part."""
    found = [detections_of(search, poses) for search in searches]
    lone = [i for i, search in enumerate(searches) if len(search.selected) == len(found[i]) == 1 and found[i][0].name]
    unknown = [i for i, search in enumerate(searches) if not search.selected]
    for index, nearby in zip(unknown, _parts_nearby(searches, unknown, lone), strict=True):
        piece = searches[index]
        if owners := [i for i in nearby if _lies_on(piece, searches[i])]:
            part = found[owners[0]][0]
            faces = tuple(sorted({*part.faces, *found[index][0].faces}))
            found[owners[0]], found[index] = (
                [replace(part, region=part.region.union(piece.image.region), faces=faces)],
                [],
            )
    return found


def _parts_nearby(searches: list[RegionSearch], pieces: list[int], parts: list[int]) -> list[list[int]]:
    """For each of the regions `pieces`, those of `parts` whose one fit is within its own diameter of it."""
    if not pieces or not parts:
        return [[] for _ in pieces]
    images, fits = [searches[i].image for i in pieces], [searches[i].selected[0].fit for i in parts]
    places = np.array([image.turn.T @ image.points.reshape(3, -1)[:, image.inside.argmax()] for image in images])
    origins = np.array([searches[i].image.turn.T @ fit.origin for i, fit in zip(parts, fits, strict=True)])
    diameters = [2 * searches[0].tables.models[fit.model].radius for fit in fits]
    return [np.compress(near, parts).tolist() for near in cdist(places, origins) <= diameters]


def _lies_on(piece: RegionSearch, owner: RegionSearch) -> bool:
    fit, image = owner.selected[0].fit, piece.image
    pose = (image.turn @ owner.image.turn.T @ fit.pose).astype(np.float32)
    points = image.points[:, image.inside > 0].T.copy()
    on_model = closeness(owner.tables.surfaces, fit.model, pose[None], points, 2 * fit.assessment.tolerance)
    return bool(on_model[0] > parameters.ALONE * len(points))


def detections_of(search: RegionSearch, poses: dict[Fit, ReportedPose]) -> list[Detection]:
    """One for each selected fit, and one for each object-sized piece that they leave."""
    reporter = _Reporter(search, poses)
    return [
        reporter.unknown(piece) if piece.selected is None else reporter.of_selected(piece.selected, piece)
        for piece in pieces_of(search)
    ]


class _Reporter:
    def __init__(self, search: RegionSearch, poses: dict[Fit, ReportedPose]) -> None:
        self.search, self.image, self.library, self.selector = search, search.image, search.library, search.selector
        self.poses = poses

    def of_selected(self, selected: Selected, piece: Piece) -> Detection:
        fit, region, equals = selected.fit, piece.region, self.selector.equals(selected)
        larger = None if selected.is_sure and is_alone(self.image, fit) else self.selector.larger_account(fit)
        rivals = [other for other in (*equals, larger) if other is not None and self._part(other) != self._part(fit)]
        if reason := self._objection(fit, rivals, region):
            return self._detection(piece, self._part(fit), reason, mismatch=selected.mismatch)
        model, image = self.search.tables.models[fit.model], self.image.foreground.image
        return self._detection(
            piece,
            self._part(fit),
            None,
            mismatch=selected.mismatch,
            pose=self.poses[fit].of_mesh,
            symmetry=model.symmetry,
            sample=model.sample,
            visible=fit.assessment.visible * (1 - fit.assessment.beyond * bool(self.image.foreground.on_edge(region))),
            alternatives=self._alternatives(fit, equals) if equals else (),
            edge_on=is_edge_on(self.image, self.search.tables, fit),
            overlay=Overlay(model.mesh, self.poses[fit].in_sensor, image.projection),
        )

    def unknown(self, piece: Piece) -> Detection:
        region, samples, cells = piece.region, self.search.samples, self.image.inside > 0
        touching, fits = piece.cells is not None, self.selector.fits
        if piece.cells is not None:
            window, mask = piece.cells
            cells = np.zeros_like(cells)
            cells[window], fits = mask, self.selector.fits_meeting(window)
        cells = cells.ravel()
        least = np.count_nonzero(cells) / 16  # a quarter of it, since a fit lists one cell in four
        near = [fit for fit in fits if len(fit.cells) >= least and np.count_nonzero(cells.take(fit.cells)) >= least]
        fit = max(near, key=merit, default=None)
        reason, mismatch = _NO_FIT, None
        if fit is not None:
            mismatch = self.selector.given(fit, self._explained).mismatch
            reason = self._failure(fit, mismatch)
            touching |= (
                is_plausible(fit, self.image) and mismatch > fit.assessment.limit and not is_alone(self.image, fit)
            )
        if self.image.foreground.on_edge(region):
            reason = f"{_CUT_OFF}; {reason}"
        elif touching:
            reason += "; it may be touching or hidden by another object"
        # A scrap of something buried could be of any part.
        comparable = reason.startswith(_NO_FIT) and (fit is not None or not touching)
        best = best_fit(self.search, samples.points[cells[samples.cells]]) if comparable else None
        return self._detection(
            piece, None if fit is None else self._part(fit), reason, mismatch=mismatch, best_fit=best
        )

    @lazy
    def _explained(self) -> Array:
        """The cells of each face that the selected fits account for."""
        return sum((one.fit.explained for one in self.search.selected), np.zeros_like(self.image.cells))

    def _detection(self, piece: Piece, part: int | None, reason: str | None, **fields: Any) -> Detection:
        scene, library = self.image.foreground.scene, self.library
        boundaries = scene.boundary_table if library.merges_faces else None
        faces = ObjectFaces.of(self.image, piece.cells)
        later: Any = UnweighedEvidence(library, part, reason is None, scene.face_table, boundaries, faces)
        found = Detection(
            name=self.library.names[part] if part is not None and reason is None else None,
            reason=reason,
            runner_up=later,
            similarity=later,
            evidence=later,
            faces=later,
            region=piece.region,
            image=self.image.foreground.image,
            **fields,
        )
        if faces.faces.size > _MOST_KEPT_CELLS:
            _ = found.evidence
        return found

    def _part(self, fit: Fit) -> int:
        return self.library.owners.item(fit.model)

    def _name(self, fit: Fit) -> str:
        return self.library.names[self._part(fit)]

    def _objection(self, fit: Fit, rivals: list[Fit], region: Region) -> str | None:
        name, along = self._name(fit), self.image.foreground.on_edge(region)
        if along and self._is_cut_only_at_its_foot(region):
            along = 0
        elif (cut := fit.assessment.beyond) > fit.assessment.limit and (along or self._reaches_edge(fit)):
            return f"{_CUT_OFF}: what is seen fits {name}, of which {cut:.0%} would be outside"
        if along and along > parameters.GRAZING * math.sqrt(region.mask.sum()):
            return f"{_CUT_OFF}: what is seen fits {name}, but it may go on beyond the edge"
        if rivals:
            return f"it is ambiguous: from this side {name} and {self._name(rivals[0])} fit equally well"
        return None

    def _is_cut_only_at_its_foot(self, region: Region) -> bool:
        """Whether all of it on the edge of the view is near the support, where it has to end anyway."""
        foreground = self.image.foreground
        if (support := foreground.support_near(region)) is None:
            return False
        heights = np.tensordot(support.normal, foreground.points(region.window), 1) - support.offset
        above_foot = region.mask & (heights > parameters.GRAZING * np.nanmax(heights[region.mask]))
        return not foreground.on_edge(region._replace(mask=above_foot))

    def _reaches_edge(self, fit: Fit) -> bool:
        """Whether the posed model does, perhaps behind another object. In a train of parts, only the last one may."""
        image = self.image
        if not image.foreground.on_edge(image.region):
            return False
        drawn = np.zeros(image.faces.shape, bool)
        drawn[fit.window] = fit.outcomes != APART
        drawn = ndimage.binary_dilation(drawn, EIGHT_NEIGHBOURS, iterations=_UNCOMPARED_RIM)
        return image.foreground.on_edge(image.region._replace(mask=image.at_pixels(drawn))) > 0

    def _failure(self, fit: Fit, mismatch: float) -> str:
        nearest, limit = f"{_NO_FIT}: the nearest is {self._name(fit)}", fit.assessment.limit
        if fit.assessment.seen >= parameters.WELL_SEEN and (size := wrong_size(self.image, self.search.tables, fit)):
            return f"{nearest}, but {size}"
        if mismatch <= limit and fit.assessment.mismatch() > fit.assessment.violation_limit:
            mismatch, limit = fit.assessment.mismatch(), fit.assessment.violation_limit
        if mismatch > limit:
            return f"{nearest}, but {mismatch:.1%} of its pixels disagree, where the noise allows {limit:.1%}"
        if is_plausible(fit, self.image) and (failed := self.selector.failed_check(fit)):
            return f"{nearest}, but {failed}"
        return f"too little of it is seen clearly to be sure that it is {self._name(fit)}"

    def _alternatives(self, fit: Fit, equals: list[Fit]) -> tuple[Array, ...]:
        tables, poses = self.search.tables, [fit.pose, *(other.pose for other in equals if other.model == fit.model)]
        distinct = distinct_poses(tables, fit.model, poses, parameters.POSE_ERROR)
        posed = [(self.image, fit.model, pose) for pose in distinct[1:]]
        return tuple(pose.of_mesh for pose in reported_poses(posed, tables))
