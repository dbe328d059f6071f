"""Against CAD: what is a defect, where and how deep it is, and what is not one."""

import dataclasses
import json
import pickle

import numpy as np
import pytest
from inspection_scenes import (
    BELTS,
    BOSS,
    CAMERA,
    HOLE,
    PROFILER,
    box,
    bump,
    flange,
    inspected,
    library,
    part_points,
    plate,
    pose_of,
    rod,
    scan,
    scan_one,
)
from scipy import ndimage

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive
from gpurange.inspection.pipeline import Inspector
from gpurange.recognition.foreground import find_foreground
from gpurange.recognition.regions import Region
from gpurange.synthetic import examples
from gpurange.synthetic.sensors import Sensor, centred_pinhole

belts = pytest.mark.parametrize("belt", BELTS.values(), ids=BELTS)
SPOT = np.array([-4.0, 10.0])


def _in_part(point, pose):
    return (point - pose[:3, 3]) @ pose[:3, :3]


@belts
@pytest.mark.parametrize("yaw", [0, 1, 45, 117, 260])
def test_a_good_part_passes_in_spite_of_shadows_rims_and_flying_pixels(belt, yaw):
    for name, shape in (("plate", plate()), ("flange", flange())):
        part = inspected(scan_one(belt, shape, seed=yaw, yaw=yaw)[0])
        assert (part.name, part.verdict, part.reason, part.defects) == (name, "pass", None, ())
        assert 0.3 < part.score < 1
        assert part.coverage > 0.8


def test_the_default_tolerance_follows_the_noise():
    noisy, precise = (inspected(scan_one(belt, plate())[0]) for belt in (CAMERA, PROFILER))
    assert 2 < noisy.tolerance / CAMERA.sensor.noise < 3.5  # neighbours share this noise, so less of it averages out
    assert 0.9 < precise.tolerance / PROFILER.sensor.noise < 1.6
    shallow = inspected(scan_one(PROFILER, plate(), relief=bump(SPOT, -0.05))[0])
    assert [round(defect.depth, 2) for defect in shallow.defects] in ([-0.05], [-0.06])


@belts
@pytest.mark.parametrize("height", [1.0, -1.0])
def test_a_burr_or_a_dent_has_its_depth_area_and_place(belt, height):
    image, pose = scan_one(belt, plate(), seed=3, relief=bump(SPOT, height, radius=3))
    part = inspected(image, tolerance=0.5)
    (defect,) = part.defects
    assert (part.name, part.verdict) == ("plate", "fail")
    assert defect.depth == pytest.approx(height * np.cos(np.radians(belt.tilt)), abs=0.12)
    assert defect.area == pytest.approx(np.pi * 3**2 * np.sqrt(np.log(4)), rel=0.25)  # down to half the tolerance
    assert _in_part(defect.centroid, pose)[:2] == pytest.approx(SPOT, abs=0.5)
    assert part.score == part.anomaly.max() == part.anomaly[defect.mask].max() == pytest.approx(2, abs=0.3)
    assert inspected(image, tolerance=1.5).score < 1


def test_a_scratch_is_not_filtered_away_but_a_spike_is():
    image, _ = scan_one(PROFILER, plate(), yaw=0)
    image.samples[100, 200] -= 6
    assert inspected(image, tolerance=0.3).verdict == "pass"
    image.samples[95:110, 215:218] += 0.5
    (defect,) = inspected(image, tolerance=0.3).defects
    assert defect.depth == pytest.approx(-0.5, abs=0.05)


WRONG_PLATES = {  # the part, where the fault is, how far from there its defects may lie, and their signs
    "no hole": ({"hole": 0}, HOLE, 1.5, {1}),
    "wide hole": ({"hole": 12}, HOLE, 6.5, {-1}),
    "narrow hole": ({"hole": 8}, HOLE, 6, {1}),
    "displaced hole": ({"hole_at": HOLE + np.array([2, 0])}, HOLE, 7.5, {1, -1}),
    "extra hole": ({"more": [rod(5, SPOT, -1, 9, cut=True)]}, SPOT, 2.5, {-1}),
    "no boss": ({"boss": 0}, BOSS, 3, {-1}),
    "extra boss": ({"more": [rod(12, SPOT, 4, 14)]}, SPOT, 3, {1}),
    "extra tab": ({"more": [box((-8, 20, 0), (4, 29, 5))]}, (-2, 25.5), 3, {1}),
    "broken corner": ({"more": [box((27, 14, -1), (36, 23, 13), cut=True)]}, (31, 18), 3, {-1}),
}


@belts
@pytest.mark.parametrize("fault", WRONG_PLATES)
def test_a_missing_or_extra_feature_fails_in_the_right_place(belt, fault):
    sizes, place, within, signs = WRONG_PLATES[fault]
    image, pose = scan_one(belt, plate(**sizes), seed=len(fault))
    part = inspected(image)
    assert (part.name, part.verdict) == ("plate", "fail")
    assert part.defects
    assert part.score > 1
    for defect in part.defects:
        assert np.linalg.norm(_in_part(defect.centroid, pose)[:2] - place) < within
        assert np.sign(defect.depth) in signs


@belts
def test_a_rim_deviates_by_how_far_it_is_out_and_not_by_the_depth_behind_it(belt):
    image, _ = scan_one(belt, plate(hole=14))
    assert inspected(image).defects[0].depth == pytest.approx(-2, abs=0.45)
    assert inspected(image, tolerance=3).score < 1


def test_a_rim_that_is_a_pixel_out_and_a_little_high_deviates_by_its_height():
    belt = dataclasses.replace(PROFILER, sensor=Sensor(gr.Orthographic(0.5, 0.5), (200, 240), noise=0.02))
    depth = belt.depth([plate()], [pose_of(belt, 0, 0.1, 0.1)])
    rim = np.flatnonzero(depth[:, 110] < belt.distance - 7)[0]
    depth[rim - 1, 108:114] = depth[rim, 110] - 0.45
    image = gr.RangeImage(belt.sensor.measure(depth, np.random.default_rng(0)), 1.0, belt.sensor.projection)
    part = inspected(image, tolerance=0.5)
    assert part.deviation[rim - 1, 110] == pytest.approx(0.45, abs=0.06)
    assert part.verdict == "pass"


@belts
def test_a_large_defect_does_not_pull_the_pose(belt):
    def swelling(points):
        return 0.7 * (points[..., 1] > 8) * (points[..., 0] < 15)

    image, pose = scan_one(belt, plate(), relief=swelling)
    part = inspected(image, tolerance=0.4)
    corners = np.array([[x, y, 8, 1] for x in (-35, 35) for y in (-22, 22)]).T
    errors = ((np.linalg.inv(pose) @ part.pose) @ corners - corners)[:3]
    assert np.abs(errors[2]).max() < 0.05
    assert np.abs(errors[:2]).max() < 0.15
    points = part_points(belt, pose, image.samples)
    swollen, sound = ((np.abs(points[..., :2] - (0, y)) < 4).all(2) for y in (15, 3))
    assert np.nanmedian(part.deviation[swollen]) == pytest.approx(0.7 * np.cos(np.radians(belt.tilt)), abs=0.05)
    assert np.nanmedian(part.deviation[sound]) == pytest.approx(0, abs=0.04)


@belts
def test_a_good_part_passes_though_recognition_has_it_the_wrong_way_up(belt):
    """But for its chamfer, the flange is the same on both sides."""
    image, pose = scan_one(belt, flange())
    (found,) = gr.recognize(scene := gr.segment(image, device="cpu"), library(), device="cpu")
    upside_down = dataclasses.replace(found, pose=pose @ rigid(np.diag([1.0, -1, -1]), (0, 0, 6)))
    inspector = Inspector(library(), device="cpu")
    ((part,),) = inspector.inspect(find_foreground([scene]), [gr.Detections(image, [upside_down])])
    assert part.verdict == "pass"
    assert part.pose[:3, 2] == pytest.approx(pose[:3, 2], abs=0.01)


def test_a_part_that_is_too_little_seen_can_fail_but_not_pass():
    def glare(points):
        return (np.abs(points[..., 0] + 2) < 29) & (np.abs(points[..., 1] + 2) < 16) & (points[..., 2] > 1)

    part = inspected(scan_one(CAMERA, plate(), lost=glare)[0])
    assert (part.verdict, part.defects) == ("unknown", ())
    assert part.coverage == pytest.approx(0.4, abs=0.08)
    assert "is seen" in part.reason
    dented = inspected(scan_one(CAMERA, plate(), lost=glare, relief=bump((0, 18), -1))[0])
    assert dented.verdict == "fail"


@belts
def test_on_a_black_belt_a_shadow_passes_but_what_may_be_a_hole_does_not(belt):
    def on_black(shape):
        return inspected(scan_one(belt, shape, lost=lambda points: points[..., 2] < 0.01)[0])

    assert on_black(plate()).verdict == "pass"
    for fault in ("extra hole", "broken corner"):
        assert on_black(plate(**WRONG_PLATES[fault][0])).verdict != "pass"
    assert on_black(plate(hole=0)).verdict == "fail"


def test_a_bow_does_not_pass_for_noise():
    flat, bowed = (
        scan_one(PROFILER, plate(), relief=lambda p, b=bow: b * (p[..., 0] / 35) ** 2)[0] for bow in (0, 0.4)
    )
    assert inspected(bowed).tolerance == pytest.approx(inspected(flat).tolerance, rel=0.2)


def test_a_tolerance_below_the_noise_gives_no_pass_and_no_false_defects():
    part = inspected(scan_one(CAMERA, plate())[0], tolerance=0.05)
    assert (part.verdict, part.defects) == ("unknown", ())
    assert "noise" in part.reason


def test_a_part_that_lies_on_another_hides_it_and_is_no_defect_of_it():
    above = pose_of(CAMERA, 20, 22, 24) @ rigid(np.eye(3), (0, 0, 14))
    image = scan(CAMERA, [plate(), flange()], [pose_of(CAMERA, 0, -12, -14), above])
    parts = {part.name: part for part in gr.inspect(image, library(), device="cpu")}
    assert {name: part.verdict for name, part in parts.items()} == {"plate": "pass", "flange": "pass"}
    assert parts["plate"].coverage < parts["flange"].coverage - 0.02


@pytest.mark.parametrize("covered", [False, True])
def test_a_part_that_only_inspection_names_has_its_visible_share(covered):
    poses = [pose_of(CAMERA, 0, -12, -14), pose_of(CAMERA, 20, 22, 24 if covered else 46)]
    poses[1] = poses[1] @ rigid(np.eye(3), (0, 0, 14 * covered))
    image = scan(CAMERA, [plate(hole=20), flange()], poses)
    assert "plate" not in [found.name for found in gr.recognize(image, library(), device="cpu")]
    parts = gr.inspect(image, library(), device="cpu")
    names = [part.name for part in parts]
    assert names == sorted(names, key=lambda name: name is None)

    alone = CAMERA.depth([plate()], poses[:1])
    on_plate, hidden = alone < CAMERA.depth([], []), CAMERA.depth([plate(), flange()], poses) < alone
    assert parts[names.index("plate")].visible == pytest.approx(1 - hidden[on_plate].mean(), abs=0.02)


def test_in_a_train_of_touching_parts_only_the_one_at_the_edge_is_cut_off():
    shape = (200, 420)
    sensor = dataclasses.replace(CAMERA.sensor, projection=centred_pinhole(1000, shape), shape=shape)
    belt = dataclasses.replace(CAMERA, sensor=sensor)
    image = scan(belt, [plate()] * 3, [pose_of(belt, 180, x) for x in (-55, 15, 85)])
    parts = gr.inspect(image, library(), device="cpu")
    assert [part.name for part in parts] == ["plate", "plate", None]
    assert "cut off" in parts[2].reason


def test_a_neighbours_pixels_that_recognition_gives_to_a_part_are_no_defect_of_it():
    image = scan(PROFILER, [plate(), flange()], [pose_of(PROFILER, 0, -20, -25), pose_of(PROFILER, 0, -20, 25.5)])
    scene = gr.segment(image, device="cpu")
    found = {one.name: one for one in gr.recognize(scene, library(), device="cpu")}
    greedy = found["plate"].mask | (ndimage.binary_dilation(found["plate"].mask, iterations=6) & found["flange"].mask)
    assert (greedy & ~found["plate"].mask).sum() > 100
    wrong = dataclasses.replace(found["plate"], region=Region.around(image.shape, (0, 0), greedy))
    ((part,),) = Inspector(library(), device="cpu").inspect(find_foreground([scene]), [gr.Detections(image, [wrong])])
    assert part.verdict == "pass"


def test_a_part_under_an_unknown_object_does_not_pass():
    lump = gr.Mesh.of(gr.Solid("lump", (Primitive("sphere", (40,) * 3, (20, 20), (-8, 12, 28)),)))
    image = scan(CAMERA, [plate(), lump], [pose_of(CAMERA, 0, 0, -15)] * 2)
    parts = gr.inspect(image, library(), device="cpu")
    assert [(part.name, part.verdict) for part in parts] == [("plate", "unknown"), (None, "unknown")]
    assert "unknown object" in parts[0].reason


def test_a_stranger_is_unknown_and_a_part_of_the_wrong_size_does_not_pass():
    stranger = gr.Mesh.of(gr.Solid("ball", (Primitive("sphere", (40,) * 3, (20, 20), (0, 0, 20)),)))
    part = inspected(scan_one(CAMERA, stranger)[0])
    assert (part.name, part.verdict, part.score, part.defects) == (None, "unknown", None, ())
    assert not part.anomaly.any()
    assert np.isnan(part.deviation).all()
    large = gr.Mesh(plate().vertices * 1.08, plate().triangles)
    assert all(one.verdict != "pass" for one in gr.inspect(scan_one(CAMERA, large)[0], library(), tolerance=5))


@pytest.mark.parametrize("kind", ["distorted", "spherical", "turned cloud"])
def test_other_projections_and_frames(kind):
    projection = {
        "distorted": dataclasses.replace(CAMERA.sensor.projection, distortion=(-0.9, 0.2)),
        "spherical": gr.Spherical(-6.8, 0.057, -6.5, 0.057),
    }.get(kind, CAMERA.sensor.projection)
    belt = dataclasses.replace(CAMERA, sensor=dataclasses.replace(CAMERA.sensor, projection=projection))
    image, pose = scan_one(belt, plate(), relief=bump(SPOT, -1))
    if kind == "turned cloud":
        frame = pose_of(CAMERA, 30, 500, -200)
        image, pose = dataclasses.replace(image, pose=frame), frame @ pose
    (defect,) = inspected(image, tolerance=0.5).defects
    assert _in_part(defect.centroid, pose) == pytest.approx([*SPOT, 8], abs=0.5)


def test_a_batch_gives_what_one_at_a_time_gives():
    images = [
        scan_one(belt, shape, relief=bump(SPOT, 1))[0] for belt in BELTS.values() for shape in (plate(), flange())
    ]
    images.insert(1, scan(CAMERA, [plate()], [pose_of(CAMERA, 0, 300)]))  # an empty belt
    together = gr.inspect_all(images, library(), device="cpu")
    assert [len(parts) for parts in together] == [1, 0, 1, 1, 1]
    for image, parts in zip(images, together, strict=True):
        for part, alone in zip(parts, gr.inspect(image, library(), device="cpu"), strict=True):
            assert part.to_dict() == alone.to_dict()
            np.testing.assert_array_equal(part.deviation, alone.deviation)


def test_a_result_is_a_detection_that_pickles_and_makes_its_images_on_demand():
    image, _ = scan_one(CAMERA, plate(), relief=bump(SPOT, 1))
    parts = gr.inspect(image, library(), device="cpu")
    (part,) = pickle.loads(pickle.dumps(parts))
    assert isinstance(part, gr.Detection)
    assert not {"anomaly", "deviation"} & set(vars(part))
    assert part.anomaly.shape == part.deviation.shape == part.defects[0].mask.shape == image.shape
    assert not part.anomaly[np.isnan(part.deviation)].any()
    assert json.loads(json.dumps(part.to_dict(), allow_nan=False)) == parts[0].to_dict()


def test_a_saved_library_keeps_the_exact_mesh(tmp_path):
    library().save(tmp_path / "parts.grlib")
    loaded, (image, _) = gr.Library.load(tmp_path / "parts.grlib"), scan_one(CAMERA, plate())
    assert loaded.sha256 == library().sha256
    np.testing.assert_array_equal(loaded.objects[0].models[0].exact.triangles, plate().welded().triangles)
    assert gr.inspect(image, loaded, device="cpu")[0].to_dict() == inspected(image).to_dict()


def test_a_library_with_only_a_simplified_mesh_allows_for_that():
    ball = Primitive("sphere", (30, 30, 30), (15, 15), (0, 0, 15))
    shape = plate(boss=0, more=[ball])
    (known,) = (new := gr.teach({"dome": shape}, like=scan_one(CAMERA, shape)[0], device="cpu")).objects
    old = gr.Library(
        (dataclasses.replace(known, models=(dataclasses.replace(known.models[0], exact=None),)),), new.rules
    )
    assert len(known.models[0].mesh.triangles) < len(shape.triangles)
    image, _ = scan_one(PROFILER, shape)
    exact, simplified = (gr.inspect(image, taught, device="cpu")[0] for taught in (new, old))
    assert exact.verdict == simplified.verdict == "pass"
    assert simplified.tolerance == pytest.approx(exact.tolerance + known.models[0].error, abs=0.01)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tolerance": 0}, "tolerance"),
        ({"tolerance": float("nan")}, "tolerance"),
        ({"tolerance": "tight"}, "tolerance"),
        ({"checks": 3}, "path of a TOML file"),
        ({"checks": "nowhere.toml"}, "cannot be read"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(gr.InputError, match=words):
        inspected(scan_one(CAMERA, plate())[0], **options)


def test_a_rule_file_cannot_inspect():
    with pytest.raises(gr.InputError, match="teach the parts"):
        gr.inspect(scan_one(CAMERA, plate())[0], gr.Library.load(examples.RULES))
