"""Joining sample scans into as few models as their overlaps allow.

A scan that the models so far already recognise has its pose from that. Any other is registered by point-pair voting
and ICP, which need only a little of it to overlap. A pose is trusted if neither the scan nor the model lies where the
other's sensor saw empty space, and no other pose does nearly as well. What cannot be joined starts a model of its own.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from gpurange.geometry.motions import nearest_rotation, rigid
from gpurange.recognition.hypotheses import Proposal, align_points, best_hypotheses
from gpurange.recognition.known_objects import KnownObject
from gpurange.recognition.library import Library
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.parameters import POSE_ERROR
from gpurange.recognition.pipeline import search_regions
from gpurange.recognition.region_image import RegionTables
from gpurange.recognition.teaching import parameters
from gpurange.recognition.teaching.assemblies import Assembly, transformed
from gpurange.recognition.teaching.sample_scans import SampleView
from gpurange_kernels.icp import AGREEING
from gpurange_kernels.ppf import PAIRED
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_VOTERS_A_SEARCH = 24  # each search keeps its own best, and under a small overlap the true pose need not score highest


class Expected(NamedTuple):
    """What is known of the part beforehand, in millimetres."""

    diameter: float
    variation: float
    """How far one good copy's surface may lie from another's."""


class _Placement(NamedTuple):
    assembly: Assembly
    motion: Array
    """4 x 4, from the view to the assembly."""
    certain: bool
    """Whether no other pose would do as well, so that the view's surface may be added."""


def join_samples(
    view: Callable[[int], SampleView], usual: Sequence[int], doubtful: Sequence[int], part: Expected, device: Device
) -> list[Assembly]:
    """Every one of the `usual` scans is in one assembly. A `doubtful` one is in one only if it can be registered."""
    joiner, waiting = _Joiner(part, device), list(usual)
    while waiting:
        joiner.assemblies.append(assembly := Assembly(view(waiting.pop(0)), part.variation, device))
        views = 0
        while waiting and views < len(assembly.views):  # what it gains may bring others within reach
            views = len(assembly.views)
            waiting = [index for index in waiting if not joiner.join(view(index))]
    for index in doubtful:
        odd = view(index)
        placements = (joiner.registered(odd, assembly) for assembly in joiner.assemblies)
        if placement := next(filter(None, placements), None):
            _place(odd, placement)
    return joiner.assemblies


class _Joiner:
    def __init__(self, part: Expected, device: Device) -> None:
        self.part, self.device = part, device
        self.assemblies: list[Assembly] = []
        self._libraries: dict[Assembly, Library] = {}

    def join(self, view: SampleView) -> bool:
        """To the latest assembly, if it can be."""
        assembly = self.assemblies[-1]
        placement = self.recognised(view, assembly) or self.registered(view, assembly)
        if placement is not None:
            _place(view, placement)
        return placement is not None

    def _library(self, assembly: Assembly) -> Library:
        """Of this one model, kept with its tables until the model changes."""
        if assembly not in self._libraries or self._libraries[assembly].objects[0].models[0] is not assembly.model:
            self._libraries[assembly] = Library((KnownObject("", 0.0, self.part.diameter, (assembly.model,)),), ())
        return self._libraries[assembly]

    def recognised(self, view: SampleView, assembly: Assembly) -> _Placement | None:
        (search,) = search_regions([(view.image.foreground, view.image.region)], self._library(assembly), self.device)
        if len(search.selected) != 1:
            return None
        (selected,) = search.selected
        motion, *others = (_motion(assembly, fit.pose) for fit in (selected.fit, *search.selector.equals(selected)))
        alone = not any(_differ(view, assembly, motion, other) for other in others)
        certain = alone and _contradicted(view, assembly, motion) <= parameters.MOST_CONTRADICTED
        if not certain and _lacking(view, assembly, motion).mean() > parameters.SUBSTANTIAL:
            return None
        return _Placement(assembly, motion, certain)

    def registered(self, view: SampleView, assembly: Assembly) -> _Placement | None:
        poses = _voted_poses(view, self._library(assembly).model_tables(self.device))
        if not len(poses):
            return None
        motions = [_motion(assembly, pose) for pose in poses]
        surface = KDTree(assembly.model.points + assembly.model.centre)
        overlaps = np.array([_overlap(view, assembly, surface, motion) for motion in motions])
        contradictions = np.array([_contradicted(view, assembly, motion) for motion in motions])
        merits = overlaps / parameters.SUBSTANTIAL - contradictions / parameters.MOST_CONTRADICTED  # each by its limit
        best = int(merits.argmax())
        rival = merits[[_differ(view, assembly, motions[best], other) for other in motions]].max(initial=0)

        consistent = overlaps[best] >= parameters.SUBSTANTIAL and contradictions[best] <= parameters.MOST_CONTRADICTED
        # With nothing new in it, it was refused for how it differs from the model, and needs one of its own.
        adds_surface = _lacking(view, assembly, motions[best]).mean() >= parameters.WORTH_ADDING
        if consistent and adds_surface and merits[best] > parameters.CLEARLY_BEST * rival:
            return _Placement(assembly, motions[best], certain=True)
        return None


def _place(view: SampleView, placement: _Placement) -> None:
    assembly, motion, certain = placement
    if not certain or (new := _lacking(view, assembly, motion)).mean() < parameters.WORTH_ADDING:
        assembly.add(view, motion, None)
        return
    # The new surface must overlap the old, or the far side of the model would show through the crack between them.
    triangles = view.mesh.triangles
    for _ in range(math.ceil(_reach(view, assembly) / view.image.cell) + 1):
        new[triangles[new[triangles].any(1)]] = True
    assembly.add(view, motion, new)


def _voted_poses(view: SampleView, tables: ModelTables) -> Array:
    """(n, 3, 4) poses of the one model in the view. Every one of the view's points votes."""
    points = view.surface_points
    proposals = [
        Proposal(0, some, np.zeros(len(voters), int), references=voters)
        for some in np.array_split(points, max(len(points) // PAIRED, 1))
        for voters in np.array_split(np.arange(min(len(some), PAIRED)), PAIRED // _VOTERS_A_SEARCH)
        if len(voters)
    ]
    if not proposals:
        return np.zeros((0, 3, 4))
    candidates = best_hypotheses(proposals, RegionTables.of([view.image]).upload(tables.device), tables)
    poses = candidates.poses[candidates.scores >= 0]
    if not len(poses):
        return poses
    return align_points(tables, np.zeros(len(poses), int), poses, points, parameters.JOINING_ICP, view.image.tolerance)[
        0
    ]


def _motion(assembly: Assembly, pose: Array) -> Array:
    """From the view to the assembly, for a 3 x 4 pose of the assembly's model in the view."""
    rotation = nearest_rotation(pose[:, :3]).T
    return rigid(rotation, assembly.model.centre - rotation @ pose[:, 3])


def _differ(view: SampleView, assembly: Assembly, one: Array, other: Array) -> bool:
    """Whether two motions put the view's points farther apart than ICP would bring together."""
    moves = transformed(one - other, view.spread_points[::10])
    return bool(np.linalg.norm(moves, axis=1).mean() > POSE_ERROR * assembly.model.radius)


def _tolerance(view: SampleView, assembly: Assembly) -> float:
    return float(np.hypot(view.image.tolerance, assembly.model.error))


def _overlap(view: SampleView, assembly: Assembly, surface: KDTree, motion: Array) -> float:
    """The share of the view's points that lie on the model and face the same way."""
    model, tolerance = assembly.model, _tolerance(view, assembly)
    points, normals = transformed(motion, view.surface_points[:, :3]), view.surface_points[:, 3:6] @ motion[:3, :3].T
    distances, nearest = surface.query(points, distance_upper_bound=1.5 * model.cell + tolerance)
    near = np.isfinite(distances)
    partners, partner_normals = model.points[nearest[near]], model.normals[nearest[near]]
    heights = np.vecdot(points[near] - model.centre - partners, partner_normals)
    facing_alike = np.vecdot(normals[near], partner_normals) > AGREEING
    return float(np.count_nonzero((np.abs(heights) < tolerance) & facing_alike) / len(points))


def _contradicted(view: SampleView, assembly: Assembly, motion: Array) -> float:
    """The share of the view that the assembly's scans rule out, or of the assembly that the view does, if more."""
    tolerance, model = 2 * _tolerance(view, assembly), assembly.model
    ruled_out = np.zeros(len(view.spread_points), bool)
    for other, its_motion in zip(assembly.views, assembly.motions, strict=True):
        ruled_out |= other.rules_out(transformed(np.linalg.solve(its_motion, motion), view.spread_points), tolerance)
    model_points = transformed(np.linalg.inv(motion), model.points[:1000] + model.centre)
    return float(max(ruled_out.mean(), view.rules_out(model_points, tolerance).mean()))


def _lacking(view: SampleView, assembly: Assembly, motion: Array) -> Array:
    """Marks the vertices of the view's mesh that have none of the model's surface near them."""
    model = assembly.model
    points = transformed(motion, view.mesh.vertices) - model.centre
    return np.isinf(KDTree(model.points).query(points, distance_upper_bound=_reach(view, assembly))[0])


def _reach(view: SampleView, assembly: Assembly) -> float:
    """Millimetres from one of the model's samples, within which it has surface."""
    return assembly.model.cell + _tolerance(view, assembly)
