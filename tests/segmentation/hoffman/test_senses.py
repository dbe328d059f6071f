import functools

import numpy as np
import pytest
from scans import INCH, dome, frames_of, grid, patches_of, thesis_scan

from gpurange.segmentation.hoffman import senses, strategy, trend
from gpurange.segmentation.hoffman.patches import LabelImage
from gpurange.segmentation.tables import CONCAVE, CONVEX, PLANAR, SENSES

NONE = np.nan


@functools.cache
def orderings(n, taken=0):
    """How many rankings give each S, with the ranks in the bit set `taken` already used."""
    counts, place = np.zeros(n**3, np.int64), taken.bit_count() + 1
    counts[0] = place > n
    for rank in range(n):
        if not taken >> rank & 1:
            counts += np.roll(orderings(n, taken | 1 << rank), place * (rank + 1))
    return counts


@pytest.mark.parametrize(("n", "published"), [(6, 89), (7, 134), (8, 193), (9, 267), (10, 356)])
def test_spearmans_quantiles_are_exact(n, published):
    tails = np.cumsum(orderings(n)[::-1])[::-1] / orderings(n).sum()
    assert np.argmax(tails <= 0.025) == published == trend.UPPER_QUANTILES[n - trend.FEWEST]


def test_confidence_runs_from_1_through_0_at_the_quantile_to_minus_1():
    found = trend.confidence(np.array([302.5, 356, 249, 385, 220, 55]), np.array([10, 10, 10, 10, 10, 5]))
    np.testing.assert_allclose(found, [1, 0, 0, -1, -1, NONE], atol=1e-12)


@pytest.mark.parametrize("side", [11, 13, 15, 17, 19, 21, 64])
def test_trends_of_clean_surfaces(side):
    x, y = grid(side, side)
    labels = np.pad(np.ones((side, side), "i4"), 1)

    def trends(depth):
        points = np.pad(np.array([x, y, 300 + depth], "f4"), ((0, 0), (1, 1), (1, 1)))
        return [array[0] for array in trend.trends(labels, points, 1, False)]

    (flat, _), (ridge, convex), (trough, trough_convex) = map(trends, (0.3 * x + 0.7 * y, x**2 / 80, -(x**2) / 80))
    if side < 13:
        assert np.isnan([flat, ridge]).all()
    else:
        assert (flat > 0.5).all()
        assert ridge[2] > 0.5
        np.testing.assert_allclose([ridge[[0, 1, 3]], trough[[0, 1, 3]]], -1)
        assert convex[[0, 1, 3]].all()
        assert not trough_convex[[0, 1, 3]].any()


@pytest.mark.parametrize("noise", [0.003, 0.01, 0.03, 0.1, 1])
def test_a_noisy_plane_shows_a_trend_no_more_often_than_the_tests_level(noise):
    count, side = 400, 41
    x, y = grid(count * side, side)
    labels = np.pad(np.repeat(np.arange(1, count + 1, dtype="i4"), side * side).reshape(x.shape), 1)
    depth = np.random.default_rng(0).normal(300, noise, x.shape)
    points = np.pad(np.array([x, y, depth], "f4"), ((0, 0), (1, 1), (1, 1)))
    assert np.mean(trend.trends(labels, points, count, False)[0] < 0) < 0.065  # 2.5% in each tail, and chance


def test_the_published_eigenvalues():
    found = senses.planarity(np.array([[0.0008, 0.6238, 0.7816], [0.1538, 0.6987, 0.6987]]))
    assert found == pytest.approx([0.960, -0.705], abs=0.003)


def test_median_signs_equal_numpys():
    random = np.random.default_rng(0)
    labels, values = random.permutation(np.arange(35 * 9) % 35).reshape(21, 15), random.normal(size=(21, 15))
    expected = [np.sign(np.median(values[labels == label])) for label in range(1, 35)]
    assert np.sign(senses.median_signs(labels.astype("i4"), values.astype("f4"), 34)).tolist() == expected


@pytest.mark.parametrize(
    ("trends", "e", "d", "sense"),
    [
        # Table 4-1, in its notation: + is convex, - concave, no sign planar, and ::: undefined.
        ("0.610 0.223 0.555 0.536", 0.925, +0.011, "planar"),
        ("-1.000 +0.828 -0.361 :::", 0.037, -0.221, "concave"),
        ("0.745 -0.644 0.026 0.925", 0.921, -0.028, "planar"),
        ("+0.747 +0.672 +0.594 +0.787", 0.042, +0.367, "convex"),
        ("::: ::: ::: :::", 0.839, +0.123, "planar"),
        ("+0.241 ::: +0.389 +0.558", 0.133, +0.325, "convex"),
        # The tree's other leaves.
        ("0.2 0.2 +0.9 -0.1", 0.5, +0.1, "planar"),
        ("0.2 0.2 +0.9 -0.1", -0.5, -0.1, "convex"),
        ("0.9 0.2 -0.3 -0.1", -0.5, +0.1, "concave"),
        ("0.9 +0.2 -0.3 :::", -0.5, +0.1, "planar"),
        ("-0.2 -0.2 ::: :::", 0.5, +0.1, "concave"),
        ("0.9 +0.2 ::: :::", 0.5, +0.1, "convex"),
        ("0.9 +0.2 ::: :::", 0.5, -0.1, "planar"),
        ("0.9 ::: ::: :::", -0.5, -0.1, "concave"),
        ("::: ::: ::: :::", -0.5, +0.1, "convex"),
    ],
)
def test_table_4_1_and_the_rest_of_the_tree(trends, e, d, sense):
    words = trends.split()
    t = [NONE if word == ":::" else -abs(float(word)) if word[0] in "+-" else float(word) for word in words]
    found = senses.decide(np.array([t]), np.array([[word[0] == "+" for word in words]]), np.array([e]), np.array([d]))
    assert SENSES[found[0]] == sense


@pytest.mark.parametrize(
    ("greys", "inches", "published"),
    [(1, 1, (100, 100, 100, 100)), (1, 3, (82, 83, 100, 26)), (2, 2, (59, 68, 100, 12)), (3, 3, (6, 3, 100, 4))],
    ids=["4-2", "4-3", "4-4", "4-6"],
)
def test_tables_of_class_rates(greys, inches, published):
    """Per cent right for a convex and a concave sphere, a plane and a convex cylinder. His are of 100 trials."""
    (x, y), radius = grid(30, 30), inches * INCH
    surfaces = (dome(radius, x, y), CONVEX), (-dome(radius, x, y), CONCAVE), (0 * x, PLANAR), (dome(radius, x), CONVEX)
    for (heights, sense), rate in zip(surfaces, published, strict=True):
        frames = frames_of(*(thesis_scan(heights, greys, seed) for seed in range(400)))
        patches, graphs = patches_of(frames)
        image = LabelImage(frames, patches.labels, patches.counts)
        found = np.concatenate(strategy.classify(image, [graph.regions[1:] for graph in graphs]))
        assert 100 * np.mean(found == sense) == pytest.approx(rate, abs=2 if rate == 100 else 10)
        assert np.mean((found != sense) & (found != PLANAR)) < 0.01
