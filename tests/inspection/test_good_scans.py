"""Inspection against good scans, on a rendered lid whose knurled knob is turned differently on every copy."""

import dataclasses
import functools
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import gpurange as gr
from gpurange.geometry.solids import Primitive
from gpurange.inspection import placing
from gpurange.synthetic.belts import Belt
from gpurange.synthetic.sensors import Sensor, centred_pinhole
from gpurange.variation.learning import Learnt, more_sensitive
from gpurange_kernels.anomaly import Measures

SHAPE = (170, 190)
BELTS = {
    "camera": Belt(Sensor(centred_pinhole(800, SHAPE), SHAPE, noise=0.04, noise_blur=0.7, max_slope=2.5), 400, tilt=15),
    "profiler": Belt(Sensor(gr.Orthographic(0.45, 0.6), SHAPE, noise=0.03, max_slope=2.5, dropout=0.002), 400),
}
STORED = Path(__file__).parents[1] / "recognition" / "data" / "format-2.grlib"
HOLE, BARE = (-16, -6, 6), (-6, 8, 6)  # the middle of the hole, and a flat place, on the lid's top


def lid(knob_turn, *, hole=HOLE, bore=8, more=()):
    ribs = [
        Primitive("box", (17, 2, 1.2), at=(12, 0, 12), rotate=(0, 0, knob_turn + angle)) for angle in range(0, 180, 45)
    ]
    plate, knob = (
        Primitive("box", (52, 32, 6), at=(0, 0, 3)),
        Primitive("cylinder", (20, 20, 8), (10, 10), at=(12, 0, 8)),
    )
    bores = [Primitive("cylinder", (bore, bore, 30), (bore / 2, bore / 2), at=hole, cut=True)] if hole else []
    return gr.Mesh.of(gr.Solid("lid", (plate, knob, *ribs, *bores, *more)))


def scan(kind, seed, *, flaw=None, **shape):
    """The image, and a function that gives the pixel of a point on the lid. `flaw` changes the true depths."""
    belt, random = BELTS[kind], np.random.default_rng(seed)
    mesh = lid(random.uniform(0, 45), **shape)
    pose = belt.place(mesh, (0, 0, 1), 137.5 * seed, *random.uniform(-4, 4, 2))

    def pixel(point):
        x, y, z = pose[:3, :3] @ point + pose[:3, 3]
        projection = belt.sensor.projection
        row, col = projection.project(x, y, z) if projection.central else (y / projection.dy, x / projection.dx)
        return round(float(row)), round(float(col))

    depth = belt.depth([mesh], [pose]).astype(float)
    depth = depth if flaw is None else flaw(depth, pixel)
    return belt.sensor.scan(depth if kind == "camera" else 500 - depth, random), pixel


def bump(height, radius, at=BARE):
    def flaw(depth, pixel):
        distances = np.hypot(*(np.indices(SHAPE) - np.reshape(pixel(at), (2, 1, 1))))
        return depth - height * np.exp(-((distances / radius) ** 4))

    return flaw


@functools.cache
def taught(kind):
    return gr.teach({"lid": [scan(kind, seed)[0] for seed in range(10)]})


@pytest.mark.parametrize("kind", BELTS)
def test_good_parts_pass(kind):
    for (part,) in gr.inspect_all([scan(kind, seed)[0] for seed in range(20, 32)], taught(kind)):
        assert (part.name, part.verdict, part.defects) == ("lid", "pass", ()), part.reason
        assert 0 < part.score < 1
        assert part.coverage > 0.85
        assert np.nanmedian(np.abs(part.deviation)) < 0.05
        assert not part.anomaly[~ndimage.binary_dilation(part.mask, iterations=4)].any()


@pytest.mark.parametrize("kind", BELTS)
@pytest.mark.parametrize(("height", "radius"), [(-0.5, 3), (0.5, 3), (-0.4, 9)])
def test_a_dent_or_a_burr_fails_with_its_depth_and_place(kind, height, radius):
    image, pixel = scan(kind, 40, flaw=bump(height, radius))
    (part,) = gr.inspect(image, taught(kind))
    (defect,) = part.defects
    assert part.verdict == "fail"
    assert defect.mask[pixel(BARE)]
    assert defect.depth == pytest.approx(height, abs=0.12)
    assert defect.area == pytest.approx(np.pi * (0.91 * radius * 0.51) ** 2, rel=0.3)  # at half its depth
    assert np.linalg.norm(defect.centroid - np.nanmean(image.points[defect.mask], 0)) < 1


@pytest.mark.parametrize("kind", BELTS)
@pytest.mark.parametrize(
    ("shape", "place"),
    [
        ({"hole": None}, HOLE),
        ({"bore": 11}, HOLE),
        ({"hole": (-13, -6, 6)}, HOLE),
        ({"more": [Primitive("box", (10, 10, 20), at=(-26, 16, 0), cut=True)]}, (-24, 14, 6)),
        ({"more": [Primitive("box", (6, 8, 6), at=(-10, 16, 3))]}, (-10, 18, 6)),
        ({"more": [Primitive("cylinder", (6, 6, 3), (3, 3), at=(17, 0, 12.5), cut=True)]}, (17, 0, 12)),
    ],
    ids=["no hole", "wide hole", "hole out of place", "broken corner", "tab", "chipped knob"],
)
def test_a_wrong_feature_fails_in_its_place(kind, shape, place):
    image, pixel = scan(kind, 41, **shape)
    (part,) = gr.inspect(image, taught(kind))
    assert (part.name, part.verdict) == ("lid", "fail")
    for defect in part.defects:
        assert ndimage.distance_transform_edt(~defect.mask)[pixel(place)] < 16
    assert part.defects


def test_ghost_returns_and_dropouts_do_not_fail_a_good_part():
    image, pixel = scan("camera", 42)
    depth, (row, col), (hole_row, hole_col) = image.samples.copy(), pixel(BARE), pixel(HOLE)
    depth[row, col] -= 8
    depth[row + 6 : row + 8, col : col + 2] = 0
    depth[hole_row : hole_row + 2, hole_col : hole_col + 2] -= 5
    (part,) = gr.inspect(gr.RangeImage.from_depth(depth, image.projection, scale=1), taught("camera"))
    assert part.verdict == "pass", part.reason


def _on_the_belt(kind, seed, *placed):
    """Each is a mesh, its yaw, its x and how far it is lifted."""
    belt = BELTS[kind]
    poses = np.array([belt.place(mesh, (0, 0, 1), yaw, x, 0) for mesh, yaw, x, _ in placed])
    poses[:, :3, 3] += np.outer([lift for *_, lift in placed], belt.pose[:3, 2])
    return belt.sensor.scan(belt.depth([mesh for mesh, *_ in placed], poses), np.random.default_rng(seed))


def test_what_another_object_hides_is_not_missing():
    bar = gr.Mesh.of(gr.Solid("bar", (Primitive("box", (14, 60, 4)),)))
    part = gr.inspect(_on_the_belt("camera", 0, (lid(7), 0, 0, 0), (bar, 0, -20, 8)), taught("camera"))[0]
    assert part.verdict == "pass", part.reason
    assert 0.5 < part.coverage < 0.85


def _beside_a_tower(kind, part):
    """The light is 35 degrees from the line of sight. The tower's shadow crosses a gap and covers the lid's end."""
    tower, belt = gr.Mesh.of(gr.Solid("tower", (Primitive("box", (8, 16, 36)),))), BELTS[kind]
    poses = [belt.place(part, (0, 0, 1), 0, 10, 0), belt.place(tower, (0, 0, 1), 0, -31, 0)]
    depth = belt.depth([part, tower], poses)
    along_light = depth - np.arange(SHAPE[1]) * 0.47 / np.tan(np.radians(35))
    lit_before = np.minimum.accumulate(np.where(depth < 380, along_light, np.inf), axis=1)
    image = belt.sensor.scan(depth, np.random.default_rng(0))
    return dataclasses.replace(image, samples=np.where(along_light > lit_before + 1, np.nan, image.samples))


def test_a_neighbours_shadow_is_not_missing_surface():
    part = gr.inspect(_beside_a_tower("camera", lid(7)), taught("camera"))[0]
    assert (part.name, part.verdict) == ("lid", "pass"), part.reason
    assert part.coverage < 0.95


def test_a_broken_corner_beyond_a_neighbours_shadow_still_fails():
    broken = lid(7, more=[Primitive("box", (10, 10, 20), at=(26, 16, 0), cut=True)])
    part = gr.inspect(_beside_a_tower("camera", broken), taught("camera"))[0]
    assert (part.name, part.verdict, len(part.defects)) == ("lid", "fail", 1)


@pytest.mark.parametrize("bar_at", [-28, -25, -20])
def test_a_partly_hidden_part_passes_where_references_are_chosen_by_appearance(bar_at):
    library, bar = taught("camera"), gr.Mesh.of(gr.Solid("bar", (Primitive("box", (14, 60, 4)),)))
    (known,) = library.objects
    without_poses = dataclasses.replace(known.good_scans, models=np.full(len(known.good_scans), -1))
    library = dataclasses.replace(library, objects=(dataclasses.replace(known, good_scans=without_poses),))
    part = gr.inspect(_on_the_belt("camera", 0, (lid(7), 0, 0, 0), (bar, 0, bar_at, 8)), library)[0]
    assert part.verdict == "pass", part.reason
    assert part.visible < 0.95


@pytest.mark.parametrize(("is_open", "verdict"), [(True, "pass"), (False, "fail")])
def test_where_the_pose_is_open_a_part_is_compared_in_the_pose_that_is_true(monkeypatch, is_open, verdict):
    """Recognition is made to report the plate turned by 180 degrees, which puts its boss at the wrong end."""
    belt, random = BELTS["camera"], np.random.default_rng(0)
    plate, boss = Primitive("box", (50, 30, 6), at=(0, 0, 3)), Primitive("box", (8, 8, 4), at=(14, 5, 6))
    mesh = gr.Mesh.of(gr.Solid("plate", (plate, boss)))
    poses = [belt.place(mesh, (0, 0, 1), 37 * n, 0, 0) for n in range(9)]
    image, *samples = (belt.sensor.scan(belt.depth([mesh], [pose]), random) for pose in poses)
    library, placed = gr.teach({"plate": samples}), placing._placed
    half_turn = poses[0] @ np.diag([-1, -1, 1, 1]) @ np.linalg.inv(poses[0])

    def turned(found, *context):
        found = dataclasses.replace(found, pose=half_turn @ found.pose, alternatives=(found.pose,) * is_open)
        return placed(found, *context)

    monkeypatch.setattr(placing, "_placed", turned)
    assert [part.verdict for part in gr.inspect(image, library)] == [verdict]


def test_poses_are_given_up_only_if_the_scans_themselves_fit_worse_with_them():
    def learnt(relief_peaks, relief_limit):
        good = dataclasses.replace(taught("camera").objects[0].good_scans, limits=Measures(relief_limit, 1.5, 0.2, 0.2))
        return Learnt(good, peaks={i: np.array([peak, 0.6, 0.05, 0.05]) for i, peak in enumerate(relief_peaks)})

    peaks = np.linspace(0.55, 0.8, 10)
    by_appearance = learnt(peaks, 1.0)
    two_high_peaks = learnt(peaks + np.array([0.02, -0.03, 0, 0.01, -0.02, 0.03, -0.01, 0, 0.3, 0.4]), 1.6)
    assert more_sensitive(two_high_peaks, by_appearance) is two_high_peaks
    assert more_sensitive(learnt(1.6 * peaks, 1.6), by_appearance) is by_appearance


@functools.cache
def discs():
    """One with a notch, one without, and a library that was taught from ten scans of the first."""
    disc, notch = Primitive("cylinder", (50, 50, 5), (25, 25)), Primitive("box", (7, 5, 9), at=(24, 0, 0), cut=True)
    good, plain = (gr.Mesh.of(gr.Solid("disc", shapes)) for shapes in ((disc, notch), (disc,)))
    return good, plain, gr.teach({"disc": [_on_the_belt("camera", i, (good, 137 * i, i / 3, 0)) for i in range(10)]})


def test_a_round_part_without_its_notch_fails():
    good, plain, library = discs()
    images = [_on_the_belt("camera", 20, (mesh, 71, 2, 0)) for mesh in (good, plain)]
    assert [part.verdict for (part,) in gr.inspect_all(images, library)] == ["pass", "fail"]


def test_a_notch_fixes_the_spin_of_a_round_part_at_any_yaw():
    good, _, library = discs()
    yaws = [71 + 47 * i for i in range(20)]
    images = [_on_the_belt("camera", 20 + i, (good, yaw, 2 - i % 5, 0)) for i, yaw in enumerate(yaws)]
    first_sample = BELTS["camera"].place(good, (0, 0, 1), 0, 0, 0)
    for yaw, (part,) in zip(yaws, gr.inspect_all(images, library), strict=True):
        true_pose = BELTS["camera"].place(good, (0, 0, 1), yaw, 0, 0)
        assert (part.pose @ first_sample)[:3, 0] @ true_pose[:3, 0] > np.cos(np.radians(12))  # the notch's width
        assert part.verdict == "pass", part.reason


def test_the_score_does_not_depend_on_what_the_belt_returns():
    image = scan("camera", 43, flaw=bump(-0.5, 3))[0]
    (part,) = gr.inspect(image, taught("camera"))
    lost = ~ndimage.binary_dilation(part.mask) & (np.random.default_rng(0).random(SHAPE) < 0.4)
    darker = gr.RangeImage.from_depth(np.where(lost, 0, image.samples), image.projection, scale=1)
    assert gr.inspect(darker, taught("camera"))[0].score == pytest.approx(part.score, rel=0.02)


def test_a_batch_gives_what_single_scans_give():
    images = [scan("camera", seed, flaw=bump(0.5, 3))[0] for seed in (44, 45, 46)]
    for image, (part,) in zip(images, gr.inspect_all(images, taught("camera")), strict=True):
        (alone,) = gr.inspect(image, taught("camera"))
        np.testing.assert_array_equal(part.anomaly, alone.anomaly)
        np.testing.assert_array_equal(part.deviation, alone.deviation)


def test_a_pipeline_has_its_tables_before_the_first_part():
    library = gr.Library.load(STORED)
    with gr.Pipeline(library=library, inspect=True, device="cpu") as pipeline:
        assert library.objects[0].good_scans.derived
        (result,) = pipeline.map([scan("profiler", 40, flaw=bump(-1, 4))[0]])
    assert result.detections[0].verdict == "fail"


def test_what_was_learnt_survives_saving_pickling_and_further_teaching(tmp_path):
    library, image = taught("camera"), scan("camera", 47, flaw=bump(0.5, 3))[0]
    library.save(tmp_path / "lid.grlib")
    loaded = gr.Library.load(tmp_path / "lid.grlib")
    assert loaded.sha256 == library.sha256
    larger = gr.teach({"cube": gr.Solid("cube", (Primitive("box", (15, 15, 15)),))}, library=loaded)
    score = gr.inspect(image, library)[0].score
    for copy in (loaded, pickle.loads(pickle.dumps(library)), larger):
        assert gr.inspect(image, copy)[0].score == score


def test_a_defective_sample_is_named_and_does_not_loosen_the_limits():
    images = [scan("profiler", seed, flaw=bump(-1, 5) if seed == 3 else None)[0] for seed in range(10)]
    library = gr.teach({"lid": images})
    assert [one.scan for one in library.objects[0].left_out] == [3]
    assert gr.inspect(scan("profiler", 40, flaw=bump(-0.5, 3))[0], library)[0].verdict == "fail"


def test_a_library_of_the_second_format_opens_whole():
    """It has the lid from the profiler's scans 0 to 5, and a seventh of something larger. Never write it again."""
    library = gr.Library.load(STORED)
    assert library.sha256.startswith("0183c97e359ea244")
    assert [one.scan for one in library.objects[0].left_out] == [6]
    images = [scan("profiler", 40, flaw=flaw)[0] for flaw in (None, bump(-1, 4))]
    assert [part.verdict for (part,) in gr.inspect_all(images, library)] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("name", "change"), [("steps", lambda a: a[:, :1]), ("limits", np.negative), ("numbers", np.diff)]
)
def test_damaged_good_scans_are_refused(tmp_path, name, change):
    with np.load(STORED) as stored, (tmp_path / "lid.grlib").open("wb") as file:
        np.savez(file, **dict(stored) | {f"0/good/{name}": change(stored[f"0/good/{name}"])})
    with pytest.raises(gr.InputError, match="damaged"):
        gr.Library.load(tmp_path / "lid.grlib")


def test_a_part_without_good_scans_says_that_it_needs_teaching_again():
    library = taught("camera")
    bare = dataclasses.replace(library, objects=(dataclasses.replace(library.objects[0], good_scans=None),))
    (part,) = gr.inspect(scan("camera", 48)[0], bare)
    assert (part.name, part.verdict) == ("lid", "unknown")
    assert "teach it again" in part.reason


@pytest.mark.parametrize("compared", [True, False])
def test_a_damaged_part_with_nothing_on_it_is_wholly_visible(compared):
    library, image = taught("camera"), scan("camera", 41, hole=None)[0]
    if not compared:
        library = dataclasses.replace(library, objects=(dataclasses.replace(library.objects[0], good_scans=None),))
    assert {found.name for found in gr.recognize(image, library)} == {None}
    (part,) = gr.inspect(image, library)
    assert (part.name, part.verdict, part.visible) == ("lid", "fail", 1)


def test_a_scan_of_another_resolution_is_not_judged():
    image = scan("profiler", 49)[0]
    coarse = gr.RangeImage.from_height(image.points[::2, ::2, 2], pitch=(0.9, 1.2), scale=1)
    (part,) = gr.inspect(coarse, taught("profiler"))
    assert part.verdict == "unknown"
    assert "this sensor" in part.reason
