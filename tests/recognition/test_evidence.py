"""Merging, matching and deciding, on the cup of Table 6-2 of Hoffman's thesis (inches)."""

import numpy as np
import pytest

import gpurange as gr
from gpurange.recognition.evidence import weigh
from gpurange.recognition.representation import PAIR_FEATURES, Representation
from gpurange.segmentation.tables import CONCAVE, CONVEX, PLANAR

_ = np.nan
PATCHES = [
    (CONCAVE, 1.285, 1.478, 0.79),
    (CONVEX, 6.766, 3.577, 1.12),
    (PLANAR, 3.099, 3.074, 0.19),
    (PLANAR, 3.146, 3.009, 1.53),
    (CONCAVE, 1.749, 1.669, 0.04),
    (PLANAR, 1.643, 2.246, 0.11),
]
PAIRS = {  # adjacent, jump, normal angle, least and greatest distance, boundary angle, boundary fit, jump gap
    (1, 2): (0, 1, 38.490, 1.780, 4.204, _, _, 3.207),
    (1, 3): (0, 1, 91.045, 1.109, 3.846, _, _, 2.040),
    (1, 4): (0, 0, 18.662, 2.672, 4.123, _, _, _),
    (1, 5): (1, 0, -39.863, 0, 2.262, -24.812, 2.97, _),
    (1, 6): (0, 0, -79.107, 1.061, 3.202, _, _, _),
    (2, 3): (1, 0, 52.831, 0, 3.782, 20.130, 3.63, _),
    (2, 4): (1, 0, 54.000, 0, 4.028, 17.909, 1.09, _),
    (2, 5): (0, 1, 9.939, 2.602, 4.332, _, _, 3.435),
    (2, 6): (0, 1, 43.210, 0.583, 4.278, _, _, 2.971),
    (3, 4): (0, 0, 106.579, 1.815, 4.139, _, _, _),
    (3, 5): (0, 0, 51.791, 2.147, 4.251, _, _, _),
    (3, 6): (0, 0, 16.688, 2.577, 4.302, _, _, _),
    (4, 5): (0, 0, 57.342, 1.946, 4.049, _, _, _),
    (4, 6): (1, 1, 96.523, 0, 3.674, 96.523, 0.26, 2.167),
    (5, 6): (1, 0, -39.297, 0, 3.031, -21.944, 2.04, _),
}


@pytest.fixture
def cup():
    pairs = np.full((6, 6, 8), np.nan)
    for (p, q), row in PAIRS.items():
        pairs[p - 1, q - 1] = pairs[q - 1, p - 1] = row
    patches = np.pad(PATCHES, ((0, 0), (0, 3)), constant_values=_)  # the thesis has no primitives and no floor
    return Representation(np.array([13.84, 0, 0, _, _, _, _]), patches, pairs, np.arange(1, 7), np.arange(6))


@pytest.fixture
def library(tmp_path):
    def load(objects, *rules):
        tables = "".join(f'[[rule]]\nname = "r{n}"\n' + rule.replace("; ", "\n") + "\n" for n, rule in enumerate(rules))
        (tmp_path / "rules.toml").write_text(f"objects = {{ {objects} }}\n{tables}")
        return gr.Library.load(tmp_path / "rules.toml")

    return load


def test_table_6_2_merged_at_50_degrees(cup):
    merged = cup.merged(50)
    assert merged.patch_of.tolist() == [0, 1, 1, 1, 0, 0]
    np.testing.assert_allclose(merged.patches[:, :4], [(CONCAVE, 4.677, 3.202, 0.79), (CONVEX, 13.011, 4.139, 1.53)])
    pair = dict(zip(PAIR_FEATURES, merged.pairs[0, 1], strict=True))
    del pair["normal_angle"]
    assert pair == {
        "adjacent": 1,
        "jump": 1,
        "min_distance": 0,
        "max_distance": 4.332,
        "boundary_angle": 96.523,
        "boundary_fit": 0.26,
        "jump_gap": 3.435,
    }
    np.testing.assert_array_equal(merged.pairs[0, 1], merged.pairs[1, 0])


def test_merging_respects_the_angle_and_jumps(cup):
    assert [len(cup.merged(angle).patches) for angle in (0, 18, 21, 180)] == [6, 5, 4, 2]
    assert cup.merged(18).pair.normal_angle[0, 1] == pytest.approx((38.490 + 18.662) / 2)


def test_a_patch_five_times_larger_keeps_its_sense(cup):
    cup.patch.area[3] = 34
    assert cup.merged(18).patch.sense[1] == PLANAR


@pytest.mark.parametrize(
    ("condition", "fires"),
    [
        ("silhouette = { perimeter = [13, 14], holes = 0 }", True),
        ("silhouette = { perimeter = [13, 14], hull_gaps = [1, inf] }", False),
        ('face = { sense = "planar", area = [3, 4] }; count = 2', True),
        ('face = { sense = "curved" }; count = 3', True),
        ('face = { sense = "planar", area = [3, 4] }; count = [3, inf]', False),
        ("face = { area = [7, inf] }; count = 0", True),
        ('pair = { relation = "adjacent" }; count = 5', True),  # each pair counts once
        ('pair = { relation = "jump" }; count = 5', True),
        ('pair = { relation = "remote" }; count = 6', True),
        ("pair = { jump_gap = [-inf, inf] }; count = 5", True),
        ('face = { sense = "convex" }; other = { sense = "concave" }; pair = { jump_gap = [3, 4] }; count = 2', True),
        ('face = { sense = "concave" }; other = { sense = "convex" }; pair = { jump_gap = [3, 4] }; count = 2', True),
        ('face = { sense = "convex" }; other = { sense = "convex" }', False),
    ],
)
def test_conditions(cup, library, condition, fires):
    verdict = weigh(cup, library("cup = {}", f"{condition}; weights = {{ cup = 1 }}"))
    assert (verdict.objection is None) == fires


def test_each_object_is_judged_on_its_own_merging(cup, library):
    rules = (
        "face = { area = [13, 14] }; weights = { cup = 1, snake = -1 }",
        "face = { area = [6, 7] }; weights = { cup = -1, snake = 1 }",
    )
    verdict = weigh(cup, library("cup = { merge_angle = 50 }, snake = {}", *rules))
    assert verdict.similarities.tolist() == [1, 1]
    assert verdict.objection == "the evidence fits cup and snake equally well"


def test_the_most_similar_object_needs_major_evidence_of_its_own(cup, library):
    rules = "face = {}; weights = { a = 0.5, b = -1 }", "face = { area = [99, inf] }; weights = { a = 1 }"
    verdict = weigh(cup, library("a = {}, b = {}", *rules, "face = {}; weights = { b = 1 }"))
    assert verdict.objection == "it is most like a, but the major evidence is for b"
