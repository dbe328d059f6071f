"""From the claims on a region to Detections, with the reason for each that has no name."""

import math
from typing import Any

import numpy as np

from gpurange.geometry.solids import rigid
from gpurange.recognition.canvas import FIRST_FACE, Canvas
from gpurange.recognition.detection import Detection, Overlay
from gpurange.recognition.doubts import is_alone, other_size
from gpurange.recognition.evidence import evidence_for, weigh
from gpurange.recognition.library import Library
from gpurange.recognition.measuring import nearest_labels
from gpurange.recognition.models import inverted
from gpurange.recognition.representation import Representation
from gpurange.recognition.select import Claim, Claims
from gpurange.recognition.silhouettes import Region
from gpurange.recognition.verify import Fit
from gpurange_kernels.runtime.language import Array

_CUT_OFF = "it is cut off by the edge of the scan"
_GRAZING = 0.25  # of an object's size: so much of it may lie along the edge


class Findings:
    def __init__(self, canvas: Canvas, library: Library, claims: Claims) -> None:
        self.canvas, self.library, self.claims = canvas, library, claims

    def of_whole(self, settled: list[Claim], seen: Representation, similarities: Array) -> list[Detection]:
        """The region is one object."""
        faces = np.arange(len(self.canvas.cells)) >= FIRST_FACE
        return [self._detection(settled[0] if settled else None, faces, self.canvas.region, seen, similarities)]

    def of_parts(self, settled: list[Claim], seen: Representation) -> list[Detection]:
        """One for each claim, and one for each group of faces that is left."""
        canvas, region = self.canvas, self.canvas.region
        groups = self.claims.judge.unclaimed([claim.fit for claim in settled])
        owners = np.where(groups, groups + len(settled), 0)[canvas.faces]
        for number, claim in reversed(list(enumerate(settled, 1))):
            owners[self.claims.cells(claim.fit)] = number
        owners = nearest_labels(owners)
        by_pixel = np.zeros(region.mask.shape, int)
        by_pixel[region.mask] = owners[canvas.cells_of_region()]
        detections = []
        for number, owner in enumerate([*settled, *[None] * int(groups.max())], 1):
            faces = 2 * np.bincount(canvas.faces[owners == number], minlength=len(groups)) > canvas.cells
            if owner is not None:
                faces |= self.claims.judge.own_faces(owner.fit)
            faces[:FIRST_FACE] = False
            if (mask := by_pixel == number).any():
                own, share = seen.without(canvas.labels[~faces]), Region.around(region.frame, region.corner, mask)
                detections.append(
                    self._detection(owner, faces, share, own, weigh(own, self.library).similarities, True)
                )
        return detections

    def _detection(
        self,
        claim: Claim | None,
        faces: Array,
        region: Region,
        seen: Representation,
        scores: Array,
        touching: bool = False,
    ) -> Detection:
        library, fit = self.library, claim.fit if claim else self.claims.nearest(faces)
        part = int(scores.argmax() if fit is None else library.owners[fit.model])
        reason = self._objection(claim, region) if claim else self._failure(fit, region, touching)
        others = [library.names[i] for i in np.argsort(-scores, kind="stable")[:2] if i != part]
        judgement = claim.judgement if claim else fit and self.claims.judge(fit)
        return Detection(
            name=None if reason else library.names[part],
            reason=reason,
            runner_up=library.names[part] if reason else next(iter(others), None),
            similarity=float(scores[part]),
            evidence=evidence_for(part, seen, library),
            faces=tuple(filter(None, self.canvas.labels[faces].tolist())),
            region=region,
            mismatch=judgement.mismatch if judgement else None,
            **({} if reason or fit is None else self._placement(fit)),
        )

    def _name(self, fit: Fit) -> str:
        return self.library.names[self.library.owners[fit.model]]

    def _objection(self, claim: Claim, region: Region) -> str | None:
        setting, name = self.canvas.setting, self._name(claim.fit)
        if (cut := claim.fit.beyond) > claim.judgement.limit and setting.on_edge(self.canvas.region):
            return f"{_CUT_OFF}: what is seen fits {name}, of which {cut:.0%} would be outside"
        along = setting.on_edge(region)
        if along and along > _GRAZING * math.sqrt(region.mask.sum()) and is_alone(self.canvas, claim.fit):
            return f"{_CUT_OFF}: what is seen fits {name}, but it may go on beyond the edge"
        own = self.claims.judge.own_faces(claim.fit)
        if size := other_size(self.canvas, self.claims.bank, claim.fit, claim.judgement, own):
            return f"no taught part fits it: the nearest is {name}, but it is {size}"
        if claim.rivals:
            both = f"{name} and {self._name(claim.rivals[0])}"
            return f"it is ambiguous: from this side {both} fit equally well"
        return None

    def _failure(self, fit: Fit | None, region: Region, touching: bool) -> str:
        reason = "no taught part fits it"
        if fit is not None:
            judged, name = self.claims.judge(fit), self._name(fit)
            if judged.mismatch > judged.limit:
                reason += f": the nearest is {name}, but {judged}"
            elif fit in self.claims.doubts:
                reason += f": the nearest is {name}, but {self.claims.doubts[fit]}"
            else:
                reason = f"too little of it is seen clearly to be sure that it is {name}"
        if self.canvas.setting.on_edge(region):
            return f"{_CUT_OFF}; {reason}"
        touching = touching or self.claims.any_plausible
        touching = touching or (fit is not None and bool(self.claims.judge.unclaimed([fit]).any()))
        return f"{reason}; it may be touching or hidden by another object" if touching else reason

    def _placement(self, fit: Fit) -> dict[str, Any]:
        model, image = self.claims.bank.models[fit.model], self.canvas.setting.image
        found = self.canvas.turn.T @ inverted(fit.motion.astype(float))
        left, _, right = np.linalg.svd(found[:, :3])  # exactly a rotation, after many steps in float32
        centred = image.pose @ rigid(left @ right, found[:, 3])
        centred[:3, :3] = model.symmetry.canonical(centred[:3, :3])
        overlay = Overlay(model.mesh, np.linalg.inv(image.pose) @ centred, image.projection)
        pose = centred @ rigid(np.eye(3), -model.centre)
        return {"pose": pose, "symmetry": model.symmetry, "sample": model.sample, "overlay": overlay}
