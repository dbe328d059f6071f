"""Heaps, batches and honest answers, against the poses at which the parts were rendered."""

import pickle

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive
from gpurange.recognition import parameters

CAMERA, SHAPE = gr.Pinhole(700, 700, 159.5, 119.5), (240, 320)
VIEW = rigid(Rotation.from_euler("x", 175, degrees=True).as_matrix(), (0, 0, 450))
FLOOR = gr.Plane(tuple(VIEW[:3, 3]), tuple(VIEW[:3, 2]))


def _rod(radius, height, at=(0, 0, 0), cut=False):
    return Primitive("cylinder", (2 * radius, 2 * radius, height), (radius, radius), at=at, cut=cut)


PARTS = {
    "washer": gr.Solid("washer", (_rod(18, 3), _rod(8, 9, cut=True))),
    "brick": gr.Solid("brick", (Primitive("box", (46, 28, 14)),)),
    "knob": gr.Solid("knob", (_rod(16, 12), _rod(2.5, 6, at=(10, 0, -6), cut=True))),
}


def place(x, y, z, turns=(0, 0, 0)):
    return VIEW @ rigid(Rotation.from_euler("zxy", turns, degrees=True).as_matrix(), (x, y, z))


def render(parts, poses, seed=0):
    solids = [PARTS.get(part, part) if isinstance(part, str) else part for part in parts]
    return gr.render(solids, poses, CAMERA, SHAPE, noise=0.08, table=FLOOR, seed=seed)


def heap(part, seed):
    """Four on the floor, and two tilted layers that overlap them, high enough not to pass through those below."""
    random, (thickness, rise) = np.random.default_rng(seed), (3, 9) if part == "washer" else (14, 22)
    spots = [(k, x + 14 * k, y + 7 * k) for k in range(3) for x in (-46, 14) for y in (-36, 20)]
    turns = [
        (random.uniform(0, 360), *random.choice([-1, 1], 2) * random.uniform(4, 7, 2) * (k > 0)) for k, _, _ in spots
    ]
    return [place(x, y, thickness / 2 + rise * k, turn) for (k, x, y), turn in zip(spots, turns, strict=True)]


def index_of(found, poses):
    distances = [np.linalg.norm(found.pose[:3, 3] - pose[:3, 3]) for pose in poses]
    assert min(distances) < 1
    return int(np.argmin(distances))


@pytest.fixture(scope="module")
def plain():
    return gr.teach(PARTS, like=render([], []).image)


@pytest.mark.parametrize("part", ["washer", "brick"])
def test_a_heap_is_emptied_from_the_top(plain, part):
    poses = heap(part, seed=1)
    alone = [render([part], [pose]).mask().sum() for pose in poses]
    while poses:
        scan = render([part] * len(poses), poses)
        named = [found for found in gr.recognize(scan.image, plain) if found.name]
        indices, shown = [index_of(found, poses) for found in named], [scan.mask(i) for i in range(len(poses))]
        shares = np.array([mask.sum() for mask in shown]) / alone
        assert {found.name for found in named} == {part}
        assert set(indices) >= set(np.flatnonzero(shares > 0.8))
        assert shares[indices[0]] > 0.95
        np.testing.assert_allclose([found.visible for found in named], shares[indices], atol=0.08)
        for found, index in zip(named, indices, strict=True):
            assert (found.mask & shown[index]).sum() > 0.9 * found.mask.sum()
        for index in sorted(indices[:4], reverse=True):
            del poses[index], alone[index]


@pytest.mark.parametrize("seed", [0, 2, 9])
def test_nothing_in_a_heap_goes_unreported_or_is_reported_twice(plain, seed):
    scan = render(["brick"] * 12, heap("brick", seed))
    covered = sum(found.mask.astype(int) for found in gr.recognize(scan.image, plain))
    assert covered.max() == 1
    for index in range(12):
        missed, _ = ndimage.label(ndimage.binary_erosion(scan.mask(index)) & (covered == 0))
        assert np.bincount(missed.ravel(), minlength=2)[1:].max() < parameters.FEWEST_CELLS / 2


def test_the_evidence_shortlists_the_parts_of_a_large_library(plain, monkeypatch):
    monkeypatch.setattr(parameters, "SHORTLIST", 1)
    poses = [place(-30, 0, 18, (10, 15, 10)), place(10, 5, 36, (0, -12, 8))]
    found = gr.recognize(render(["brick", "washer"], poses).image, plain)
    assert {one.name: index_of(one, poses) for one in found if one.name} == {"brick": 0, "washer": 1}


def test_a_batch_gives_what_its_scans_give_alone(plain, cell):
    images = [
        render(["washer"] * 12, heap("washer", seed=3)).image,
        render([], []).image,
        cell.scan(("crank", 0, 0, 0), camera=gr.Orthographic(0.6, 0.6), tilt=0)[0],
        render(["brick", "knob"], [place(-40, 0, 7), place(40, 0, 6, (0, 180, 0))]).image,
    ]
    alone = [[found.to_dict() for found in gr.recognize(image, plain)] for image in images]
    assert sorted(found["name"] for found in alone[3]) == ["brick", "knob"]
    scans = [images[0], gr.segment(images[1]), *images[2:]]
    assert [[found.to_dict() for found in some] for some in gr.recognize_all(scans, plain)] == alone
    assert gr.recognize_all([], plain) == []
    with pytest.raises(gr.InputError, match="list of scans"):
        gr.recognize_all(images[0], plain)


@pytest.mark.parametrize("yaw", [20, 137, 251])
def test_a_small_hole_fixes_the_spin_of_a_round_part(plain, yaw):
    pose = place(5, 0, 6, (yaw, 180, 0))
    (found,) = gr.recognize(render(["knob"], [pose]).image, plain)
    assert Rotation.from_matrix(found.pose[:3, :3].T @ pose[:3, :3]).magnitude() < 0.1
    assert found.alternatives == ()


def test_a_hidden_hole_leaves_other_poses_open(plain):
    (found,) = gr.recognize(render(["knob"], [place(5, 0, 6)]).image, plain)
    assert found.name == "knob"
    assert found.alternatives
    for other in found.alternatives:
        np.testing.assert_allclose(other[:3, 2:], found.pose[:3, 2:], atol=0.3)
        assert Rotation.from_matrix(found.pose[:3, :3].T @ other[:3, :3]).magnitude() > 0.1


@pytest.mark.parametrize("yaw", [0, 45, 90])
def test_a_symmetric_part_that_lies_still_keeps_its_pose(plain, yaw):
    square = rigid(Rotation.from_euler("zx", (yaw, 180), degrees=True).as_matrix(), (0, 0, 443))
    scans = [
        gr.render(PARTS["brick"], square, CAMERA, SHAPE, noise=0.1, table=450, seed=seed).image for seed in range(5)
    ]
    assert np.ptp([found[0].pose[:3, :3] for found in gr.recognize_all(scans, plain)], axis=0).max() < 0.05


@pytest.mark.parametrize("factor", [0.95, 1.05])
def test_a_part_of_nearly_the_right_size_is_unknown_but_has_a_best_fit(plain, factor):
    other = gr.Solid("other", (Primitive("box", (46 * factor, 28 * factor, 14 * factor)),))
    pose = place(0, 0, 7 * factor, (25, 0, 0))
    (found,) = gr.recognize(render([other], [pose]).image, plain)
    assert (found.name, found.pose, found.visible) == (None, None, None)
    assert "the nearest is brick" in found.reason
    assert found.best_fit.name == "brick"
    assert found.best_fit.share > 0.7 > found.best_fit.runner_up_share
    np.testing.assert_allclose(found.best_fit.pose[:3, 3], pose[:3, 3], atol=2)


@pytest.mark.parametrize(("factor", "name"), [(1, "brick"), (0.95, None), (1.05, None)])
def test_blurred_edges_are_no_mismatch_and_hide_no_error_of_size(plain, factor, name):
    block = gr.Solid("block", (Primitive("box", (46 * factor, 28 * factor, 14 * factor)),))
    random = np.random.default_rng(0)
    for _ in range(8):
        pose = place(*random.uniform(-25, 25, 2), 7 * factor, (random.uniform(0, 180), 0, 0))
        grain = ndimage.gaussian_filter(random.normal(size=SHAPE), 1.5)
        blurred = ndimage.gaussian_filter(render([block], [pose]).depth, 1.5) + 0.1 * grain / grain.std()
        assert [found.name for found in gr.recognize(gr.RangeImage(blurred.astype("f4"), 1.0, CAMERA), plain)] == [name]


def test_a_patch_of_a_larger_object_is_not_a_part(plain):
    """A brick fits into each corner of the slab, and a washer into the ring."""
    slab = gr.Solid("slab", (Primitive("box", (70, 50, 14)),))
    ring = gr.Solid("ring", (_rod(26, 3), _rod(8, 9, cut=True)))
    scan = render([slab, ring], [place(-25, 0, 16, (20, 12, 8)), place(30, 10, 30, (0, -10, 5))])
    assert {found.name for found in gr.recognize(scan.image, plain)} == {None}


def test_a_part_on_a_thin_spacer_that_shows_is_named(plain):
    spacer = gr.Solid("spacer", (Primitive("box", (20, 44, 1.5)),))
    scan = render(["brick", spacer], [place(0, 0, 8.5), place(0, 0, 0.75)])
    found = gr.recognize(scan.image, plain)
    assert [one.name for one in found] in (["brick", None], ["brick", None, None])
    assert (found[0].mask & scan.mask(1)).sum() < 0.2 * scan.mask(1).sum()


def test_a_piece_that_missing_returns_cut_off_stays_with_its_part(plain):
    scan = render(["brick"], [place(0, 0, 7)])
    depth, last = scan.image.samples.copy(), np.flatnonzero(scan.mask().any(0))[-1]
    depth[:, last - 24 : last - 6] = np.nan
    (found,) = gr.recognize(gr.RangeImage(depth, 1.0, CAMERA), plain)
    assert found.name == "brick"
    assert found.mask[:, last - 3].any()


def test_a_detection_keeps_no_whole_frame_of_its_own(plain):
    (found,) = gr.recognize(render(["brick"], [place(0, 0, 7)]).image, plain)
    before = len(pickle.dumps(found))
    assert found.mask.shape == found.outline.shape == SHAPE
    assert len(pickle.dumps(found)) == before


def test_a_washer_on_its_rim_is_picked_after_one_that_lies_flat_though_it_is_nearer(plain):
    poses = [place(-40, 0, 18, (0, 0, 90)), place(30, 0, 1.5)]
    flat, standing = gr.recognize(render(["washer"] * 2, poses).image, plain)
    assert [(index_of(found, poses), found.edge_on) for found in (flat, standing)] == [(1, False), (0, True)]
