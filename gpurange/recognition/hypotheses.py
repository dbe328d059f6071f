"""Stages 3 and 4: one table of pose hypotheses for a whole batch, refined by ICP and pruned on the device."""

import itertools
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.ragged import Ragged, joined, rows_of
from gpurange.recognition.sample_points import Points
from gpurange_kernels import icp, ppf
from gpurange_kernels.hypotheses import (
    Hypotheses,
    Hypothesis,
    Pruning,
    RegionGeometry,
    RegionImages,
    SamplePoint,
    Search,
    Searches,
    keep_best,
    weigh_free_space,
)
from gpurange_kernels.runtime.device import Device, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, columns, width

_SearchTable = Annotated[Array, Axes("searches", Search)]
_Rows = Annotated[Array, Axes("hypotheses", Hypothesis)]


class Proposal(NamedTuple):
    """One search: some models that may fit some points of a region."""

    region: int
    points: Points
    models: Array
    poses: Array | None = None
    """(models, 3, 4) to start from."""
    references: Array | None = None
    """Or, for each of `models`, the one of `points` whose point-pair votes give that pose."""
    detailed: bool = False
    """Whether its poses differ only in small features."""


class ProposalTable(NamedTuple):
    """Several Proposals, field by field."""

    regions: Array
    detailed: Array
    points: Ragged
    models: Ragged
    poses: Array
    """One for each of the models; zeros where votes are to give it."""

    @classmethod
    def of(cls, proposals: Sequence[Proposal]) -> "ProposalTable":
        poses = [np.zeros((len(p.models), 3, 4), np.float32) if p.poses is None else p.poses for p in proposals]
        return cls(
            regions=np.array([proposal.region for proposal in proposals]),
            detailed=np.array([proposal.detailed for proposal in proposals]),
            points=Ragged.of([proposal.points for proposal in proposals], np.float32),
            models=Ragged.of([proposal.models for proposal in proposals], np.int32),
            poses=joined(poses, np.float32).reshape(-1, 3, 4),
        )


class Candidates(NamedTuple):
    """The best hypotheses of each search, on the host and in order. A score below 0 marks an empty place."""

    models: Array
    """(searches, places)."""
    poses: Array
    scores: Array

    def split(self, counts: Sequence[int]) -> list["Candidates"]:
        """Into runs of so many searches."""
        runs = [slice(stop - count, stop) for count, stop in zip(counts, itertools.accumulate(counts), strict=True)]
        return [Candidates(self.models[run], self.poses[run], self.scores[run]) for run in runs]


def best_hypotheses(proposals: Sequence[Proposal], regions: RegionImages, tables: ModelTables) -> Candidates:
    """Vote, refine coarsely, keep the best of each search, refine those, and keep the best again."""
    device, surfaces = tables.device, tables.device_surfaces
    searches, table, first_rows = tabulate(ProposalTable.of(proposals), device)
    if any(proposal.references is not None for proposal in proposals):
        device.run(ppf.vote, tables.pairs, searches, device.upload(_ballots(proposals, first_rows)), table)
    for schedule, free_space, pruning in (
        (parameters.COARSE_ICP, parameters.COARSE_FREE_SPACE, parameters.COARSE_PRUNING),
        (parameters.MIDDLE_ICP, parameters.MIDDLE_FREE_SPACE, parameters.MIDDLE_PRUNING),
    ):
        device.run(icp.align, surfaces, regions, searches, schedule, table)
        device.run(weigh_free_space, surfaces, regions, searches, free_space, table)
        table = _pruned(table, first_rows, pruning, tables)
        first_rows = np.arange(len(proposals) + 1, dtype=np.int32) * pruning.keep
    rows, poses, scores = map(np.copy, device.download_all(*table))
    shape = len(proposals), parameters.MIDDLE_PRUNING.keep
    return Candidates(
        columns(Hypothesis, rows).model.reshape(shape).copy(), poses.reshape(*shape, 3, 4), scores.reshape(shape)
    )


def tabulate(proposals: ProposalTable, device: Device) -> tuple[Searches, Hypotheses, Array]:
    """The searches and their rows on the device; and on the host, where each search's rows begin and the last end."""
    table, points, rows, first_rows = _tabulate(proposals)
    hypotheses = Hypotheses(device.upload(rows), device.upload(proposals.poses), device.full(len(rows), 0, np.float32))
    return Searches(device.upload(table), device.upload(points)), hypotheses, first_rows


@host
def _tabulate(proposals: ProposalTable) -> tuple[Array, Array, Array, Array]:
    regions, detailed, points, models, _ = proposals
    table: _SearchTable = np.empty((len(regions), width(Search)), np.int32)
    rows: _Rows = np.empty((len(models.rows), width(Hypothesis)), np.int32)
    total = 0
    for search in range(len(regions)):
        count = _whole_batches(points.starts[search + 1] - points.starts[search])
        table[search], total = Search(regions[search], total, count, detailed[search]), total + count
        for row in range(models.starts[search], models.starts[search + 1]):
            rows[row] = Hypothesis(search, models.rows[row])
    by_field = np.zeros((width(SamplePoint), total), np.float32)
    for search in range(len(regions)):
        own, first = rows_of(points, search), table[search].first_point
        for i in range(table[search].points if len(own) else 0):
            row = i if i < len(own) else i % len(own)
            for field in range(len(by_field)):
                by_field[field, first + i] = own[row, field]
    return table, by_field, rows, models.starts.astype(np.int32)


def align_points(
    tables: ModelTables, models: Array, poses: Array, points: Points, schedule: icp.Schedule, tolerance: float
) -> tuple[Array, Array]:
    """ICP with no scan: refine (n, 3, 4) poses of models on some points. Also the share of them that each then fits."""
    device, geometry = tables.device, np.zeros((1, width(RegionGeometry)), np.float32)
    columns(RegionGeometry, geometry).tolerance[:] = tolerance
    unused = np.zeros(0)
    regions = RegionImages(layout=unused, geometry=device.upload(geometry), depth=unused, inside=unused)
    searches, table, _ = tabulate(ProposalTable.of([Proposal(0, points, models, poses)]), device)
    device.run(icp.align, tables.device_surfaces, regions, searches, schedule, table)
    return device.download(table.poses).copy(), device.download(table.scores).copy()


def _whole_batches(points: int) -> int:
    """How many of so many points ICP takes. Fewer than a batch are repeated."""
    return max(points // icp.LANES, 1) * icp.LANES


def _ballots(proposals: Sequence[Proposal], first_rows: Array) -> Array:
    """A table of `ppf.Ballot`, by model, so that one model's pairs are in the cache at a time."""
    rows, references, models, first_point = [], [], [], 0
    for proposal, first_row in zip(proposals, first_rows.tolist(), strict=False):
        count = _whole_batches(len(proposal.points))
        if proposal.references is not None:
            rows.append(np.arange(first_row, first_row + len(proposal.models)))
            references.append(first_point + proposal.references % count)
            models.append(proposal.models)
        first_point += count
    ballots = np.column_stack([np.concatenate(rows), np.concatenate(references)]).astype(np.int32)
    return ballots[np.argsort(np.concatenate(models), kind="stable")]


def _pruned(table: Hypotheses, first_rows: Array, pruning: Pruning, tables: ModelTables) -> Hypotheses:
    device, count = tables.device, (len(first_rows) - 1) * pruning.keep
    kept = Hypotheses(
        rows=device.empty((count, width(Hypothesis)), np.int32),
        poses=device.empty((count, 3, 4), np.float32),
        scores=device.empty(count, np.float32),
    )
    device.run(keep_best, tables.device_surfaces, device.upload(first_rows), table, pruning, kept)
    return kept
