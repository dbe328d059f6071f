"""The tables of the models' point pairs, which the voting kernel (`gpurange_kernels.ppf`) looks features up in."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from gpurange.geometry.rasterizer import starts_of
from gpurange.recognition import parameters
from gpurange_kernels.icp import AGREEING
from gpurange_kernels.model_tables import OrientedPoints
from gpurange_kernels.ppf import MOST_POINTS, TURNS, PairLayout, PairTables, pair_feature
from gpurange_kernels.runtime.device import Device, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import pack_fields

_NEIGHBOURS = 4
_ANY_DIRECTION = np.array([0.53, 0.31, 0.79])


class ModelPairs(NamedTuple):
    points: Array
    """The first points of the pairs."""
    step: float
    counts: Array
    """Of each key's entries."""
    entries: Array


def pairs_of(samples: Array, area: float, symmetries: Array) -> ModelPairs:
    """`samples` cover `area` evenly. Of the first points that (n, 3, 3) symmetries relate, one is enough."""
    beside_edges, samples = _beside_convex_edges(samples), samples[: 30 * MOST_POINTS]
    cell = math.sqrt(area / MOST_POINTS)
    while True:
        points, counts = _representatives(samples, cell)
        broad = counts >= parameters.LEAST_PAIR_AREA * len(samples) * cell**2 / area
        if broad.sum() <= MOST_POINTS:
            break
        cell *= max(math.sqrt(broad.sum() / MOST_POINTS), 1.03)
    by_breadth = points[np.argsort(-counts, kind="stable")]
    seconds, points = by_breadth[: 2 * MOST_POINTS], by_breadth[:MOST_POINTS]
    # The scan's outline points lie at the very top of a wall, where the middle of a cell would give other angles.
    seconds = np.concatenate([seconds, thinned(beside_edges, cell)[:MOST_POINTS]]) if len(beside_edges) else seconds
    reaches = points[:, :3] @ (_ANY_DIRECTION @ symmetries).T
    firsts = points[points[:, :3] @ _ANY_DIRECTION >= reaches.max(1) - cell / 4]
    step = parameters.PAIR_STEP * cell
    keys, turns = _describe(firsts, seconds, step)
    entries = (np.arange(len(firsts))[:, None] * TURNS + turns)[keys >= 0]
    # A pair of the scan votes once for a pose, however many of the model's agree; or deep walls would win.
    distinct = np.unique(keys[keys >= 0] << 16 | entries)
    distinct = np.random.default_rng(0).permutation(distinct)
    counts, kept = _by_key(distinct >> 16, distinct & 0xFFFF)
    return ModelPairs(firsts, step, counts, kept)


def upload_pairs(models: Sequence[ModelPairs], device: Device) -> PairTables:
    points, keys = np.array([(len(model.points), len(model.counts)) for model in models]).T
    layout = pack_fields(
        PairLayout, np.int32, first_point=starts_of(points), points=points, first_key=starts_of(keys), keys=keys
    )
    angles = (np.arange(TURNS) + 0.5) * math.tau / TURNS
    return PairTables(
        layout=device.upload_shared(layout),
        steps=device.upload_shared(np.array([model.step for model in models], np.float32)),
        points=device.upload_shared(np.concatenate([model.points for model in models])),
        starts=device.upload_shared(
            np.concatenate([[0], *(model.counts for model in models)]).cumsum().astype(np.int32)
        ),
        entries=device.upload_shared(np.concatenate([*(model.entries for model in models), np.zeros(1, np.uint16)])),
        turns=device.upload_shared(np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)),
    )


def thinned(samples: Array, cell: float) -> Array:
    """The first sample in each cell for each of the six ways that a normal can chiefly point."""
    return samples[np.sort(np.unique(_bins(samples, cell), return_index=True)[1])]


def _beside_convex_edges(samples: Array) -> Array:
    """Those with a near neighbour on another side of a sharp, convex edge."""
    points, normals = samples[:, :3], samples[:, 3:]
    nearest = KDTree(points).query(points, _NEIGHBOURS)[1]
    is_sharp = np.abs(np.vecdot(normals[nearest], normals[:, None])) < AGREEING
    is_convex = np.vecdot(normals[nearest] - normals[:, None], points[nearest] - points[:, None]) > 0
    return samples[(is_sharp & is_convex).any(1)]


def _bins(samples: Array, cell: float) -> Array:
    places = ((samples[:, :3] - samples[:, :3].min(0)) / cell).astype(np.int64)
    axes = np.abs(samples[:, 3:6]).argmax(1)
    return places @ (1 << 43, 1 << 23, 1 << 3) + 2 * axes + (samples[np.arange(len(samples)), 3 + axes] > 0)


def _representatives(samples: Array, cell: float) -> tuple[Array, Array]:
    """For each of the bins of `thinned`, the sample most like its mean, and how many samples it holds."""
    _, bins, counts = np.unique(_bins(samples, cell), return_inverse=True, return_counts=True)
    scaled = samples / (cell, cell, cell, 1, 1, 1)
    means = np.column_stack([np.bincount(bins, column) for column in scaled.T]) / counts[:, None]
    order = np.lexsort((np.square(scaled - means[bins]).sum(1), bins))
    return samples[order[starts_of(counts)]], counts


@host
def _describe(firsts: OrientedPoints, seconds: OrientedPoints, step: float) -> tuple[Array, Array]:
    keys, turns = np.empty((len(firsts), len(seconds)), np.int64), np.empty((len(firsts), len(seconds)), np.int64)
    for i in range(len(firsts)):
        for j in range(len(seconds)):
            keys[i, j], turns[i, j] = pair_feature(firsts[i], seconds[j], step)
    return keys, turns


@host
def _by_key(keys: Array, entries: Array) -> tuple[Array, Array]:
    """How many entries each key keeps, and those in the order of their keys."""
    counts = np.zeros(keys.max() + 1 if len(keys) else 1, np.int64)
    for key in keys:
        counts[key] = min(counts[key] + 1, parameters.PAIRS_A_FEATURE)
    ends, left = counts.cumsum(), counts.copy()
    kept = np.empty(ends[-1], np.uint16)
    for i in range(len(keys)):
        if left[keys[i]]:
            kept[ends[keys[i]] - left[keys[i]]] = entries[i]
            left[keys[i]] -= 1
    return counts, kept
