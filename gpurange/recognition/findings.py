"""From a finished search to Detections: each object's pixels, its pose, or the reason why it has no name."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from gpurange.recognition import parameters
from gpurange.recognition.detection import BestFit, Detection, Overlay
from gpurange.recognition.doubts import is_alone, wrong_size
from gpurange.recognition.explanation import UnweighedEvidence
from gpurange.recognition.measuring import ObjectFaces
from gpurange.recognition.pairing import pair_points
from gpurange.recognition.region_image import FIRST_FACE
from gpurange.recognition.reported_poses import ReportedPose, reported_poses
from gpurange.recognition.sample_points import Points
from gpurange.recognition.search import EXPLAINS, RegionSearch
from gpurange.recognition.second_looks import closeness
from gpurange.recognition.select import Selected, is_plausible, merit
from gpurange.recognition.silhouettes import Region
from gpurange.recognition.verify import Fit
from gpurange_kernels.icp import residual
from gpurange_kernels.model_tables import Surfaces
from gpurange_kernels.poses import Poses, pose_at
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.verify import APART, BULGE, MATCH, ROUGH

_CUT_OFF = "it is cut off by the edge of the scan"
_NO_FIT = "no taught part fits it"
_ON_A_PART = 0.7  # of a region's cells
_GRAZING = 0.25  # of an object's size: so much of it may lie along the edge
_UNCOMPARED_RIM = 2  # cells: a fit's outermost have no outcome, and the last may stop short of the scan's edge
_CRUMBS = 0.05  # of the smallest named object: less than this left over is no further object
_OTHER_POSE = 0.12  # radians, or radii: a pose that differs by more is an alternative
_SCORED_POINTS = 256
_AROUND = np.ones((3, 3), bool)


class _Object(NamedTuple):
    region: Region
    """Its pixels in the scan."""
    cells: tuple[tuple[slice, slice], Array] | None
    """A window and a mask in the region image; None if it is the whole region."""


def poses_of_selected(searches: Sequence[RegionSearch]) -> dict[Fit, ReportedPose]:
    """For a batch's searches at once."""
    fits = {one.fit: search.image for search in searches for one in search.selected}
    posed = [(image, fit.model, fit.pose) for fit, image in fits.items()]
    return dict(zip(fits, reported_poses(posed, searches[0].tables), strict=True)) if fits else {}


def detections_by_region(searches: list[RegionSearch], poses: dict[Fit, ReportedPose]) -> list[list[Detection]]:
    """For the regions of one scan. One that lies on a named part, such as a foot beyond a shadow, joins that part."""
    found = [detections_of(search, poses) for search in searches]
    lone = [i for i, search in enumerate(searches) if len(search.selected) == len(found[i]) == 1 and found[i][0].name]
    for index, piece in enumerate(searches):
        if not piece.selected and (owners := [i for i in lone if _lies_on(piece, searches[i])]):
            part = found[owners[0]][0]
            faces = tuple(sorted({*part.faces, *found[index][0].faces}))
            found[owners[0]], found[index] = (
                [replace(part, region=part.region.union(piece.image.region), faces=faces)],
                [],
            )
    return found


def _lies_on(piece: RegionSearch, owner: RegionSearch) -> bool:
    fit, image = owner.selected[0].fit, piece.image
    if (
        math.dist(
            image.turn.T @ image.points.reshape(3, -1)[:, image.inside.argmax()], owner.image.turn.T @ fit.pose[:, 3]
        )
        > 2 * owner.tables.models[fit.model].radius
    ):
        return False
    pose, points = (
        (image.turn @ owner.image.turn.T @ fit.pose).astype(np.float32),
        image.points[:, image.inside > 0].T.copy(),
    )
    return bool(
        closeness(owner.tables.surfaces, fit.model, pose[None], points, 2 * fit.assessment.tolerance)[0]
        > _ON_A_PART * len(points)
    )


def detections_of(search: RegionSearch, poses: dict[Fit, ReportedPose]) -> list[Detection]:
    """One for each selected fit, and one for each object-sized piece that they leave."""
    image, selected, findings = search.image, search.selected, _Findings(search, poses)
    whole = _Object(image.region, None)
    if not selected:
        return [findings.unknown(whole)]
    least = max(image.fewest_cells, _CRUMBS * min(one.fit.assessment.matched for one in selected))
    if len(selected) == 1 and selected[0].fit.left < least:
        return [findings.of_selected(selected[0], whole)]
    owners, count = _owners(search, least)
    if count == 1:
        return [findings.of_selected(selected[0], whole)]
    by_pixel, (top, left), detections = image.at_pixels(owners) * image.region.mask, image.region.corner, []
    boxes = zip(ndimage.find_objects(by_pixel, count), ndimage.find_objects(owners, count), strict=True)
    for number, (box, window) in enumerate(boxes, 1):
        if box is not None:
            region = Region.around(
                image.region.frame, (top + box[0].start, left + box[1].start), by_pixel[box] == number
            )
            piece = _Object(region, (window, owners[window] == number))
            is_selected = number <= len(selected)
            detections.append(
                findings.of_selected(selected[number - 1], piece) if is_selected else findings.unknown(piece)
            )
    return detections


def _owners(search: RegionSearch, least: float) -> tuple[Array, int]:
    """For each cell the number from 1 of its object, the selected ones first, or 0; and how many objects there are."""
    image, fits = search.image, [one.fit for one in search.selected]
    owners = np.zeros(image.faces.shape, np.int32)
    for number, fit in reversed(list(enumerate(fits, 1))):  # rims first, so that a match overrides a neighbour's rim
        owners[fit.window][EXPLAINS[fit.outcomes] | (fit.outcomes == BULGE)] = number
    for number, fit in reversed(list(enumerate(fits, 1))):
        owners[fit.window][(fit.outcomes == MATCH) | (fit.outcomes == ROUGH)] = number
    pieces, count = ndimage.label(_left_over(owners, image.inside), _AROUND)
    sizes = np.bincount(pieces[image.faces >= FIRST_FACE], minlength=count + 1)
    large = (sizes >= least) & (np.arange(count + 1) > 0)
    explained = np.array([fit.explained for fit in fits])
    by_face = np.where(2 * explained.max(0) > image.cells, explained.argmax(0) + 1, 0)
    by_face[:FIRST_FACE] = 0
    numbers = np.where(large, len(fits) + large.cumsum(), 0)
    _fill(owners, pieces, numbers, image.faces, by_face)
    return owners, len(fits) + int(large.sum())


@host
def _left_over(owners: Array, inside: Array) -> Array:
    """The region's cells that have no owner, and the cells outside it next to them, which bridge small gaps."""
    left = np.zeros(owners.shape, np.bool_)
    for y in range(owners.shape[0]):
        for x in range(owners.shape[1]):
            if inside[y, x] and not owners[y, x]:
                left[y, x] = True
                for row in range(max(y - 1, 0), min(y + 2, owners.shape[0])):
                    for col in range(max(x - 1, 0), min(x + 2, owners.shape[1])):
                        left[row, col] |= not inside[row, col]
    return left


@host
def _fill(owners: Array, pieces: Array, numbers: Array, faces: Array, by_face: Array) -> None:
    """Give each piece its number. A crumb goes to the object that has its face, and otherwise to none."""
    for y in range(owners.shape[0]):
        for x in range(owners.shape[1]):
            if not owners[y, x]:
                owners[y, x] = numbers[pieces[y, x]] or by_face[faces[y, x]]


class _Findings:
    def __init__(self, search: RegionSearch, poses: dict[Fit, ReportedPose]) -> None:
        self.search, self.image, self.library, self.selector = search, search.image, search.library, search.selector
        self.poses = poses

    def of_selected(self, selected: Selected, piece: _Object) -> Detection:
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
            overlay=Overlay(model.mesh, self.poses[fit].in_sensor, image.projection),
        )

    def unknown(self, piece: _Object) -> Detection:
        region, samples, touching, cells = (
            piece.region,
            self.search.samples,
            piece.cells is not None,
            self.image.inside > 0,
        )
        if piece.cells is not None:
            window, mask = piece.cells
            cells = np.zeros_like(cells)
            cells[window] = mask
        cells = cells.ravel()
        least = np.count_nonzero(cells) / 16  # a quarter of it, since a fit lists one cell in four
        near = [fit for fit in self.selector.fits if len(fit.cells) >= least and cells[fit.cells].sum() >= least]
        fit = max(near, key=merit, default=None)
        reason, mismatch = _NO_FIT, None
        if fit is not None:
            others = sum((one.fit.explained for one in self.search.selected), np.zeros_like(fit.explained))
            mismatch = self.selector.given(fit, others).mismatch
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
        best = self._best_fit(samples.points[cells[samples.cells]][:_SCORED_POINTS]) if comparable else None
        return self._detection(
            piece, None if fit is None else self._part(fit), reason, mismatch=mismatch, best_fit=best
        )

    def _detection(self, piece: _Object, part: int | None, reason: str | None, **fields: Any) -> Detection:
        scene, library = self.image.foreground.scene, self.library
        boundaries = scene.boundary_table if library.merges_faces else None
        faces = ObjectFaces.of(self.image, piece.cells)
        later: Any = UnweighedEvidence(library, part, reason is None, scene.face_table, boundaries, faces)
        return Detection(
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
        if along and along > _GRAZING * math.sqrt(region.mask.sum()):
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
        above_foot = region.mask & (heights > parameters.FOOT * np.nanmax(heights[region.mask]))
        return not foreground.on_edge(region._replace(mask=above_foot))

    def _reaches_edge(self, fit: Fit) -> bool:
        """Whether the posed model does, perhaps behind another object. In a train of parts, only the last one may."""
        image = self.image
        if not image.foreground.on_edge(image.region):
            return False
        drawn = np.zeros(image.faces.shape, bool)
        drawn[fit.window] = fit.outcomes != APART
        drawn = ndimage.binary_dilation(drawn, _AROUND, iterations=_UNCOMPARED_RIM)
        return image.foreground.on_edge(image.region._replace(mask=image.at_pixels(drawn))) > 0

    def _failure(self, fit: Fit, mismatch: float) -> str:
        nearest, limit = f"{_NO_FIT}: the nearest is {self._name(fit)}", fit.assessment.limit
        if fit.assessment.seen >= parameters.WELL_SEEN and (size := wrong_size(self.image, self.search.tables, fit)):
            return f"{nearest}, but {size}"
        if mismatch <= limit and fit.assessment.mismatch() > fit.assessment.violation_limit:
            mismatch, limit = fit.assessment.mismatch(), fit.assessment.violation_limit
        if mismatch > limit:
            return f"{nearest}, but {mismatch:.1%} of its pixels disagree, where the noise allows {limit:.1%}"
        if is_plausible(fit, self.image) and (doubt := self.selector.doubt(fit)):
            return f"{nearest}, but {doubt}"
        return f"too little of it is seen clearly to be sure that it is {self._name(fit)}"

    def _alternatives(self, fit: Fit, equals: list[Fit]) -> tuple[Array, ...]:
        model, distinct = self.search.tables.models[fit.model], [fit]
        for other in (other for other in equals if other.model == fit.model):
            turns = (
                np.einsum("ij,sij->s", one.pose[:, :3].T @ other.pose[:, :3], model.symmetries) for one in distinct
            )
            shifts = (np.linalg.norm(one.pose[:, 3] - other.pose[:, 3]) / model.radius for one in distinct)
            if all(max(3 - t.max(), s * s) > _OTHER_POSE**2 for t, s in zip(turns, shifts, strict=True)):
                distinct.append(other)
        posed = [(self.image, other.model, other.pose) for other in distinct[1:]]
        return tuple(pose.of_mesh for pose in reported_poses(posed, self.search.tables))

    def _best_fit(self, points: Points) -> BestFit | None:
        """Of all the hypotheses that the search kept, the one that most of an object's points lie on."""
        search, tables = self.search, self.search.tables
        fits, rounds = self.selector.fits, search.candidates
        if not fits or not len(points):
            return None
        models = np.concatenate([[fit.model for fit in fits], *(some.models[some.scores >= 0] for some in rounds)])
        poses = np.concatenate([[fit.pose for fit in fits], *(some.poses[some.scores >= 0] for some in rounds)])
        shares = _shares_on(tables.surfaces, models, poses, points, self.image.tolerance)
        best = int(np.argmax(shares + 0.02 * (np.arange(len(shares)) < len(fits))))  # a verified pose is more exact
        parts, model = self.library.owners[models], tables.models[models[best]]
        rivals = np.where(parts == parts[best], 0, shares)
        return BestFit(
            name=self.library.names[parts[best]],
            pose=reported_poses([(self.image, models[best], poses[best])], tables)[0].of_mesh,
            sample=model.sample,
            share=float(shares[best]),
            runner_up=self.library.names[parts[rivals.argmax()]] if rivals.any() else None,
            runner_up_share=float(rivals.max()),
        )


@host
def _shares_on(surfaces: Surfaces, models: Array, poses: Poses, points: Points, tolerance: float) -> Array:
    """For each posed model, the share of the surface points that lie within the tolerance of it."""
    shares = np.zeros(len(models))
    on_surface: Points = points[np.flatnonzero(points.on_outline == 0), :]
    for h in range(len(models)):
        geometry = surfaces.geometry[models[h]]
        _, pairs = pair_points(surfaces, models[h], pose_at(poses, h), on_surface, tolerance)
        for i in range(len(pairs)):
            off = residual(pairs[i].scan, pairs[i].model, False, geometry.cell)
            shares[h] += off.pulls and off.distance < math.hypot(tolerance, geometry.error)
    return shares / max(len(on_surface), 1)
