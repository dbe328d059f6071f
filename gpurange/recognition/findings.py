"""From the selection on a region to Detections, with the reason for each that has no name."""

import math
from typing import Any

import numpy as np

from gpurange.geometry.solids import rigid
from gpurange.recognition.detection import Detection, Overlay
from gpurange.recognition.doubts import is_alone, other_size
from gpurange.recognition.evidence import evidence_for, weigh
from gpurange.recognition.library import Library
from gpurange.recognition.measuring import nearest_labels
from gpurange.recognition.models import inverted
from gpurange.recognition.region_image import FIRST_FACE, RegionImage
from gpurange.recognition.representation import Representation
from gpurange.recognition.select import Selected, Selection
from gpurange.recognition.silhouettes import Region
from gpurange.recognition.verify import Fit
from gpurange_kernels.runtime.language import Array

_CUT_OFF = "it is cut off by the edge of the scan"
_GRAZING = 0.25  # of an object's size: so much of it may lie along the edge


class Findings:
    def __init__(self, view: RegionImage, library: Library, selection: Selection) -> None:
        self.view, self.library, self.selection = view, library, selection

    def of_whole(self, settled: list[Selected], seen: Representation, similarities: Array) -> list[Detection]:
        """The region is one object."""
        faces = np.arange(len(self.view.cells)) >= FIRST_FACE
        return [self._detection(settled[0] if settled else None, faces, self.view.region, seen, similarities)]

    def of_parts(self, settled: list[Selected], seen: Representation) -> list[Detection]:
        """One for each selected, and one for each group of faces that is left."""
        view, region = self.view, self.view.region
        groups = self.selection.verifier.unclaimed([selected.fit for selected in settled])
        owners = np.where(groups, groups + len(settled), 0)[view.faces]
        for number, selected in reversed(list(enumerate(settled, 1))):
            owners[self.selection.cells(selected.fit)] = number
        owners = nearest_labels(owners)
        by_pixel = np.zeros(region.mask.shape, int)
        by_pixel[region.mask] = owners[view.cells_of_region()]
        detections = []
        for number, owner in enumerate([*settled, *[None] * int(groups.max())], 1):
            faces = 2 * np.bincount(view.faces[owners == number], minlength=len(groups)) > view.cells
            if owner is not None:
                faces |= self.selection.verifier.own_faces(owner.fit)
            faces[:FIRST_FACE] = False
            if (mask := by_pixel == number).any():
                own, share = seen.without(view.labels[~faces]), Region.around(region.frame, region.corner, mask)
                detections.append(
                    self._detection(owner, faces, share, own, weigh(own, self.library).similarities, True)
                )
        return detections

    def _detection(
        self,
        selected: Selected | None,
        faces: Array,
        region: Region,
        seen: Representation,
        scores: Array,
        touching: bool = False,
    ) -> Detection:
        library, fit = self.library, selected.fit if selected else self.selection.nearest(faces)
        part = int(scores.argmax() if fit is None else library.owners[fit.model])
        reason = self._objection(selected, region) if selected else self._failure(fit, region, touching)
        others = [library.names[i] for i in np.argsort(-scores, kind="stable")[:2] if i != part]
        verification = selected.verification if selected else fit and self.selection.verifier(fit)
        return Detection(
            name=None if reason else library.names[part],
            reason=reason,
            runner_up=library.names[part] if reason else next(iter(others), None),
            similarity=float(scores[part]),
            evidence=evidence_for(part, seen, library),
            faces=tuple(filter(None, self.view.labels[faces].tolist())),
            region=region,
            mismatch=verification.mismatch if verification else None,
            **({} if reason or fit is None else self._placement(fit)),
        )

    def _name(self, fit: Fit) -> str:
        return self.library.names[self.library.owners[fit.model]]

    def _objection(self, selected: Selected, region: Region) -> str | None:
        foreground, name = self.view.foreground, self._name(selected.fit)
        if (cut := selected.fit.beyond) > selected.verification.limit and foreground.on_edge(self.view.region):
            return f"{_CUT_OFF}: what is seen fits {name}, of which {cut:.0%} would be outside"
        along = foreground.on_edge(region)
        if along and along > _GRAZING * math.sqrt(region.mask.sum()) and is_alone(self.view, selected.fit):
            return f"{_CUT_OFF}: what is seen fits {name}, but it may go on beyond the edge"
        own = self.selection.verifier.own_faces(selected.fit)
        if size := other_size(self.view, self.selection.tables, selected.fit, selected.verification, own):
            return f"no taught part fits it: the nearest is {name}, but it is {size}"
        if selected.rivals:
            both = f"{name} and {self._name(selected.rivals[0])}"
            return f"it is ambiguous: from this side {both} fit equally well"
        return None

    def _failure(self, fit: Fit | None, region: Region, touching: bool) -> str:
        reason = "no taught part fits it"
        if fit is not None:
            verified, name = self.selection.verifier(fit), self._name(fit)
            if verified.mismatch > verified.limit:
                reason += f": the nearest is {name}, but {verified}"
            elif fit in self.selection.doubts:
                reason += f": the nearest is {name}, but {self.selection.doubts[fit]}"
            else:
                reason = f"too little of it is seen clearly to be sure that it is {name}"
        if self.view.foreground.on_edge(region):
            return f"{_CUT_OFF}; {reason}"
        touching = touching or self.selection.any_plausible
        touching = touching or (fit is not None and bool(self.selection.verifier.unclaimed([fit]).any()))
        return f"{reason}; it may be touching or hidden by another object" if touching else reason

    def _placement(self, fit: Fit) -> dict[str, Any]:
        model, image = self.selection.tables.models[fit.model], self.view.foreground.image
        found = self.view.turn.T @ inverted(fit.motion.astype(float))
        left, _, right = np.linalg.svd(found[:, :3])  # exactly a rotation, after many steps in float32
        centred = image.pose @ rigid(left @ right, found[:, 3])
        centred[:3, :3] = model.symmetry.canonical(centred[:3, :3])
        overlay = Overlay(model.mesh, np.linalg.inv(image.pose) @ centred, image.projection)
        pose = centred @ rigid(np.eye(3), -model.centre)
        return {"pose": pose, "symmetry": model.symmetry, "sample": model.sample, "overlay": overlay}
