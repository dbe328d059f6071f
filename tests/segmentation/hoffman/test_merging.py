import numpy as np
import pytest
from scans import INCH, dome, frames_of, grid, patches_of, thesis_scan

import gpurange as gr
from gpurange.segmentation.graph import group_names
from gpurange.segmentation.hoffman import edges, merging, strategy
from gpurange.segmentation.hoffman.clustering import cluster_pixels
from gpurange.segmentation.hoffman.patches import find_patches
from gpurange.segmentation.pairs import PairSums
from gpurange.segmentation.tables import CONCAVE, CONVEX, PLANAR
from gpurange_kernels.region_moments import Region
from gpurange_kernels.runtime.records import columns


def strips(slopes, widths, steps=0):
    """The graph of planar strips side by side, with these slopes in degrees and these steps up to them."""
    rises = np.tan(np.radians(slopes)).repeat(widths)
    profile = np.cumsum(rises) + np.cumsum(np.broadcast_to(steps, len(widths))).repeat(widths)
    frames = frames_of(gr.RangeImage.from_height(np.tile(profile, (60, 1)), pitch=(1, 1), scale=1))
    classes = np.arange(1, len(widths) + 1).repeat(widths) * (frames.crop(frames.jumps) == 0)
    return patches_of(frames, classes)[1][0]


def after(merge, graph, *arguments):
    """Each patch's group, numbered from 1 in the order of their first patches."""
    merge(graph, *arguments)
    names = group_names(graph)[1:].tolist()
    return [list(dict.fromkeys(names)).index(name) + 1 for name in names]


def test_a_small_patch_joins_the_one_it_touches_most():
    classes = np.tile(np.where(np.arange(20) < 12, 1, 2), (20, 1))
    classes[5:9, 11:15], classes[6, 13] = 3, 4
    _, (graph,) = patches_of(frames_of(thesis_scan(np.zeros((20, 20)))), classes)
    assert after(merging.absorb_small, graph, 40) == [1, 2, 2, 2]
    assert columns(Region, graph.regions).moments.pixels[group_names(graph)[1:3]].tolist() == [236, 164]


@pytest.mark.parametrize(
    ("slopes", "widths", "steps", "labels"),
    [
        ((0, 18), (40, 50), 0, [1, 1]),
        ((0, 23), (40, 50), 0, [1, 2]),
        ((0, -23), (40, 50), 0, [1, 2]),
        ((0, 0), (40, 50), (0, 30), [1, 2]),
        ((0, 17, 34), (60, 10, 60), 0, [1, 2, 2]),
    ],
    ids=["null", "concave", "convex", "jump", "no bridge"],
)
def test_null_edges(slopes, widths, steps, labels):
    assert after(merging.merge_null_edges, strips(slopes, widths, steps), 20) == labels


def test_only_equal_curved_senses_merge_and_not_across_creases_or_jumps():
    senses = np.array([CONVEX, CONVEX, CONVEX, CONVEX, CONCAVE, CONCAVE, PLANAR, PLANAR])
    classes = np.array([edges.NORMAL, edges.CREASE, edges.JUMP, edges.NORMAL, edges.NULL, edges.NORMAL, edges.NORMAL])
    pairs = np.column_stack([np.arange(1, 8), np.arange(2, 9)])
    assert merging.curved_pairs(senses, pairs, classes).tolist() == [[1, 2], [5, 6]]


@pytest.mark.parametrize(
    ("chains", "bent", "tested", "creased"),
    [(0, 0, False, False), (2, 2, False, False), (3, 3, True, True), (10, 6, True, False), (10, 7, True, True)],
)
def test_the_binomial_test_in_the_direction_with_most_chains(chains, bent, tested, creased):
    pair = np.array([[1, 2]])
    warps = PairSums(pair, np.array([[0, chains, chains // 2, 0, 0, bent, chains // 2, 0]]))
    assert np.ravel(edges.crease_test(PairSums(pair, np.zeros((1, 5))), warps)).tolist() == [tested, creased]


@pytest.mark.parametrize("greys", [1, 2])
def test_false_creases_stay_under_the_rates_of_table_5_1(greys):
    x, y = grid(80, 80)
    for heights, bound in (0.3 * x, 0.15), (dome(2 * INCH, x, y), 0.28):
        frames = frames_of(*(thesis_scan(heights, greys, seed) for seed in range(10)))
        patches, graphs = find_patches(frames, cluster_pixels(frames))
        for graph in graphs:
            merging.absorb_small(graph, 40)
        image, _ = strategy.label_groups(frames, patches, graphs, 1)
        sums = list(zip(image.boundaries(), image.warps(), strict=True))
        tested, creased = np.hstack([edges.crease_test(*frame) for frame in sums])
        assert tested.sum() > 100
        assert creased[tested].mean() < bound
        assert np.hstack([edges.is_crease(*frame, 20) for frame in sums])[tested].mean() < 0.03


def test_a_strip_along_a_crease_is_absorbed_but_a_chamfer_stays():
    assert max(after(merging.absorb_strips, strips((40, 0, -40), (30, 2, 30)))) == 2
    assert max(after(merging.absorb_strips, strips((40, 0, -40), (30, 4, 30)))) == 3


@pytest.mark.parametrize(("sigma", "count"), [(0.1, 2), (2.0, 1)])
def test_a_tilt_that_is_lost_in_the_noise_is_a_null_edge(sigma, count):
    x, _ = grid(60, 60, pitch=1)
    heights = np.clip(x, 26, 30) * 0.8 + np.random.default_rng(0).normal(0, sigma, x.shape)
    frames = frames_of(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1), passes=2)
    _, (graph,) = patches_of(frames, 1 + (x > 26))
    assert max(after(merging.merge_null_edges, graph, 5)) == count
