"""Recognising taught parts, against the poses at which they were rendered."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage

import gpurange as gr
from gpurange.geometry.solids import Primitive
from gpurange.synthetic import examples

PROFILER = gr.Orthographic(0.6, 0.6)


def slab(*size):
    return gr.Solid("slab", (Primitive("box", size, at=(0, 0, size[2] / 2)),))


def rod(radius, height):
    return Primitive("cylinder", (2 * radius, 2 * radius, height), (radius, radius), at=(0, 0, height / 2))


def raised(mesh, height):
    return gr.Mesh(mesh.vertices + np.array([0, 0, height]), mesh.triangles)


def names(detections):
    return [found.name for found in detections]


@pytest.mark.parametrize("name", ["crank", "shim"])
@pytest.mark.parametrize(("tilt", "yaw"), [(0, 10), (20, 130), (45, 260)])
def test_a_part_on_the_belt_is_named_and_posed(cell, library, name, tilt, yaw):
    image, (pose,) = cell.scan((name, 8, -4, yaw), tilt=tilt)
    (found,) = gr.recognize(image, library)
    assert (found.name, found.reason, bool(found.symmetry)) == (name, None, False)
    assert cell.error(name, found.pose, pose) < 0.7
    assert np.linalg.det(found.pose) == pytest.approx(1)
    assert found.evidence[0].weight > 0


def test_stray_returns_do_not_hide_a_sheet(cell, library):
    depth, random = cell.scan(("shim", 0, 0, 10))[0].samples, np.random.default_rng(0)
    spiky = depth + (random.random(depth.shape) < 0.005) * random.normal(0, 8, depth.shape)
    assert names(gr.recognize(gr.RangeImage(spiky.astype(np.float32), 1.0, cell.camera), library)) == ["shim"]


def test_the_empty_belt_is_quiet(cell, library):
    assert [gr.recognize(cell.scan(tilt=tilt)[0], library) for tilt in (0, 30)] == [[], []]


@pytest.mark.parametrize("shape", [(1, 1), (1, 640), (40, 1), (12, 12)])
@pytest.mark.parametrize("depth", [0, 500])
def test_tiny_and_blank_scans_name_nothing(library, shape, depth):
    image = gr.RangeImage.from_depth(np.full(shape, depth, np.uint16), gr.Pinhole(500, 500, 0, 0), scale=1)
    assert not any(names(gr.recognize(image, library)))


@pytest.mark.parametrize("scale", [(1, -1, 1), 1.06, 0.94], ids=["mirrored", "larger", "smaller"])
def test_a_mirror_image_or_another_size_is_unknown(cell, library, scale):
    (found,) = gr.recognize(cell.scan((cell.mesh("crank", scale), 0, 0, 40))[0], library)
    assert (found.name, found.pose) == (None, None)
    assert "no taught part fits" in found.reason
    assert found.runner_up in library.names


@pytest.mark.parametrize(("scale", "word"), [(1, None), (1.1, "larger")])
def test_size_is_checked_though_each_pixel_is_within_the_noise(cell, library, scale, word):
    found = []
    for seed in range(4):
        depth = cell.scan((cell.mesh("bush", scale), 5, 3, 0), tilt=12 * seed)[0].samples
        grain = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=depth.shape), 1.5)
        found += gr.recognize(gr.RangeImage((depth + grain / grain.std() / 2).astype("f4"), 1.0, cell.camera), library)
    assert names(found) == [None if word else "bush"] * 4
    assert not word or any(one.reason.endswith(word) for one in found)


@pytest.mark.parametrize("cut", [False, True], ids=["boss", "hole"])
def test_a_part_with_a_feature_too_many_is_unknown(cell, library, cut):
    extra = Primitive("cylinder", (10, 10, 10), (5, 5), at=(5, 0, 12), cut=cut)
    other = gr.Solid("other", (*cell.solids["crank"].primitives, extra))
    assert names(gr.recognize(cell.scan((other, 0, 0, 40))[0], library)) == [None]


def test_parts_that_differ_only_underneath_are_ambiguous_and_teaching_said_so(cell, library):
    (found,) = gr.recognize(cell.scan(("socket", 0, 0, 30))[0], library)
    assert found.name is None
    assert all(word in found.reason for word in ("ambiguous", "block", "socket"))
    (alike,) = [alike for alike in library.lookalikes if alike.part == "socket"]
    assert alike.other == "block"
    assert min(z for _, _, z in alike.sides) > -0.5  # the hole opens toward -z
    assert "+z" in str(alike)
    assert {name for alike in library.lookalikes for name in (alike.part, alike.other)} == {"block", "socket"}


def test_the_hole_tells_them_apart(cell, library):
    mesh = cell.mesh("socket", (1, -1, -1))
    upturned = gr.Mesh(mesh.vertices + np.array([0, 0, 20]), mesh.triangles)
    assert names(gr.recognize(cell.scan((upturned, 0, 0, 30))[0], library)) == ["socket"]


def test_a_round_part_has_one_pose_however_it_is_turned(cell, library):
    scans = [cell.scan(("bush", 5, 5, yaw), seed=yaw) for yaw in (0, 77, 200)]
    found = [gr.recognize(image, library)[0] for image, _ in scans]
    np.testing.assert_allclose(found[0].symmetry.axes, [[0, 0, 1]], atol=1e-6)
    assert max(cell.error("bush", other.pose, found[0].pose) for other in found) < 0.5
    np.testing.assert_allclose(found[0].pose[:3, 2:], scans[0][1][0][:3, 2:], atol=0.2)


def test_symmetries(library):
    symmetries = {known.name: known.models[0].symmetry for known in library.objects}
    assert {name: len(s.rotations) for name, s in symmetries.items()} == {
        "crank": 1,
        "bush": 1,
        "shim": 1,
        "block": 4,
        "socket": 2,
    }
    block, turn = (
        symmetries["block"],
        gr.random_view(library.objects[0].models[0].mesh, gr.Orthographic(1, 1), (9, 9))[:3, :3],
    )
    for rotation in block.rotations:
        np.testing.assert_allclose(block.canonical(turn @ rotation), block.canonical(turn), atol=0.01)


def test_a_part_cut_by_the_edge_is_unknown_for_that_reason(cell, library):
    (found,) = gr.recognize(cell.scan(("crank", 75, 0, 0))[0], library)
    assert (found.name, found.runner_up) == (None, "crank")
    assert "cut off" in found.reason


@pytest.mark.parametrize("name", ["shim", "bush"])
def test_a_thicker_part_with_the_same_top_is_unknown_from_above(cell, library, name):
    part = raised(cell.mesh(name), 1)
    (found,) = gr.recognize(cell.scan((part, 0, 0, 20), camera=PROFILER, tilt=0)[0], library)
    assert (found.name, found.runner_up) == (None, name)
    assert "mm higher" in found.reason


def test_thickness_alone_tells_two_parts_apart(cell, library):
    thick = cell.mesh("shim", (1, 1, 2))
    both = gr.teach({"thick": thick}, library=library, like=cell.scan()[0])
    scans = [cell.scan((part, 0, 0, 20), camera=PROFILER, tilt=0)[0] for part in ("shim", thick)]
    assert [names(gr.recognize(image, both)) for image in scans] == [["shim"], ["thick"]]


def test_a_part_on_a_pallet_is_named(cell, library):
    image, _ = cell.scan((slab(90, 70, 6), 0, 0, 0), (raised(cell.mesh("bush"), 6), 0, 0, 0))
    found = gr.recognize(image, library)
    assert names(found) == ["bush", None]
    assert found[1].mask.sum() > 2 * found[0].mask.sum()


def test_a_small_flat_patch_among_other_things_is_not_a_part(cell):
    """The end of a post has the size of a brick's end, and hides the rest."""
    library = gr.teach({"brick": slab(16, 12, 40)})
    things = [(slab(30, 24, 5), 0, 0, 0), (slab(16, 12, 90), 21, 0, 0)]
    found = gr.recognize(cell.scan(*things, camera=PROFILER, tilt=0, belt=False)[0], library)
    assert names(found) == [None]
    assert names(gr.recognize(cell.scan((slab(16, 12, 40), 0, 0, 0), camera=PROFILER, tilt=0)[0], library)) == ["brick"]


def test_white_noise_does_not_excuse_a_coarsely_scanned_stranger():
    library = gr.teach({"wedge": examples.solid("wedge")})
    for name, seeds, expected in (("plug", (23, 24, 27), set()), ("wedge", (0, 1, 2), {"wedge"})):
        for seed in seeds:
            assert {*names(gr.recognize(examples.scan(examples.solid(name), seed).image, library))} - {None} == expected


@pytest.mark.parametrize("rim", [0, 10])
def test_a_long_part_cut_to_the_length_of_a_short_one_is_unknown(cell, rim):
    library = gr.teach({"short": slab(40, 14, 10)})
    depth = cell.scan((slab(110, 14, 10), 99 - 0.6 * rim, 0, 0), camera=PROFILER, tilt=0)[0].samples.copy()
    depth[:, depth.shape[1] - rim :] = np.nan
    (found,) = gr.recognize(gr.RangeImage(depth, 1.0, PROFILER), library)
    assert found.name is None
    assert "cut off" in found.reason


def test_so_is_one_that_also_touches_another_part(cell):
    library = gr.teach({"short": slab(40, 14, 10), "bush": cell.solids["bush"]})
    image, _ = cell.scan((slab(110, 14, 10), 99, 0, 0), ("bush", 24.2, 0, 0), camera=PROFILER, tilt=0)
    bush, cut = gr.recognize(image, library)
    assert (bush.name, cut.name) == ("bush", None)
    assert "cut off" in cut.reason


def test_a_part_that_is_cut_only_where_it_meets_the_support_is_named(cell):
    image, (pose,) = cell.scan(("block", 0, 0, 0), tilt=55)
    library = gr.teach({"block": cell.solids["block"]})
    last_row = np.flatnonzero((np.abs(image.samples - cell.scan(tilt=55)[0].samples) > 1).any(1))[-1]
    (found,) = gr.recognize(gr.RangeImage(image.samples[: last_row - 3], 1.0, cell.camera), library)
    assert found.name == "block"
    np.testing.assert_allclose(found.pose @ (0, 0, 10, 1), pose @ (0, 0, 10, 1), atol=0.5)


@pytest.fixture(scope="module")
def flat_parts(cell):
    ring = gr.Solid("ring", (rod(14, 3), Primitive("cylinder", (14, 14, 20), (7, 7), cut=True)))
    solids = {"tile": slab(44, 26, 8), "ring": ring, "shim": cell.solids["shim"]}
    return solids, gr.teach(solids, like=cell.scan()[0])


@pytest.mark.parametrize(("camera", "tilt"), [(PROFILER, 0), (None, 20)], ids=["profiler", "camera"])
@pytest.mark.parametrize(("name", "step"), [("tile", 26), ("tile", 27), ("ring", 28), ("ring", 29)])
def test_like_parts_in_a_row_are_each_named(cell, flat_parts, name, step, camera, tilt):
    solids, library = flat_parts
    across = step * np.array([-np.sin(np.radians(70)), np.cos(np.radians(70))])
    image, poses = cell.scan(*((solids[name], *(k * across), 70) for k in (-1, 0, 1)), camera=camera, tilt=tilt)
    found = sorted(gr.recognize(image, library), key=lambda one: -one.mask.nonzero()[1].mean())
    assert names(found) == [name] * 3
    centre = library.objects[library.names.index(name)].models[0].centre
    np.testing.assert_allclose(
        *([pose[:3] @ [*centre, 1] for pose in some] for some in ([f.pose for f in found], poses)), atol=1
    )


@pytest.mark.parametrize("width", [48, 56])
def test_a_slab_that_whole_parts_do_not_fill_is_unknown(cell, flat_parts, width):
    image, _ = cell.scan((slab(44, width, 8), 0, 0, 20), camera=PROFILER, tilt=0)
    assert names(gr.recognize(image, flat_parts[1])) == [None]


@pytest.fixture(scope="module")
def blocks():
    return gr.teach({"short": slab(30, 22, 16), "long": slab(60, 22, 16)})


@pytest.mark.parametrize("shown", [22, 27, 30])
def test_the_end_of_a_long_block_is_not_a_short_one(cell, blocks, shown):
    lid = raised(gr.Mesh.of(slab(50, 50, 4)), 16)
    image, _ = cell.scan((slab(60, 22, 16), 0, 0, 0), (lid, shown - 5, 0, 0), camera=PROFILER, tilt=0)
    assert "short" not in names(gr.recognize(image, blocks))


def test_a_short_block_that_shows_where_it_ends_is_named(cell, blocks):
    image, _ = cell.scan((slab(30, 22, 16), 0, 0, 0), (slab(50, 50, 4), 40, 0, 0), camera=PROFILER, tilt=0)
    assert names(gr.recognize(image, blocks)) == ["short", None]


def test_a_dish_whose_floor_is_within_the_noise_of_the_table_is_named(cell):
    dish = gr.Solid("dish", (rod(30, 12), Primitive("cylinder", (50, 50, 20), (25, 25), at=(0, 0, 10.1), cut=True)))
    image, _ = cell.scan((dish, 0, 0, 0))
    assert names(gr.recognize(image, gr.teach({"dish": dish}, like=image))) == ["dish"]


def test_a_thin_rod_is_named_though_it_shows_only_a_strip(cell):
    pin = gr.Solid("pin", (rod(2, 70),))
    image = gr.render(
        pin, gr.view(pin, cell.camera, cell.shape, (80, 0, 30), distance=400), cell.camera, cell.shape, noise=0.15
    ).image
    assert names(gr.recognize(image, gr.teach({"pin": pin}, like=image))) == ["pin"]


def test_the_best_fit_has_a_look_alike_as_runner_up_though_the_search_dropped_it(cell):
    base = slab(60, 40, 8).primitives
    stud, tower = Primitive("box", (10, 10, 4), at=(20, 10, 10)), Primitive("box", (6, 40, 40), at=(-27, 0, 28))
    library = gr.teach({"studded": gr.Solid("a", (*base, stud)), "towered": gr.Solid("b", (*base, tower))})
    image, _ = cell.scan((slab(60, 40, 8), 0, 0, 30))
    (found,) = gr.recognize(image, library)
    assert {found.best_fit.name, found.best_fit.runner_up} == {"studded", "towered"}
    assert found.best_fit.runner_up_share > 0.85 * found.best_fit.share
    assert names(gr.inspect(image, library)) == [None]


def test_a_part_with_a_flange_too_many_is_unknown_from_above(cell, library):
    flanged = gr.Solid("flanged", (*cell.solids["bush"].primitives, rod(23, 3)))
    assert names(gr.recognize(cell.scan((flanged, 0, 0, 0), camera=PROFILER, tilt=0)[0], library)) == [None]


@pytest.mark.parametrize("second", [("bush", 0, -28, 0), ("crank", 10, -16, 180)])
def test_touching_parts_are_each_named(cell, library, second):
    image, poses = cell.scan(("crank", 0, 0, 0), second, tilt=35)
    found = gr.recognize(image, library)
    assert sorted(names(found)) == sorted(["crank", second[0]])
    assert min(cell.error("crank", one.pose, poses[0]) for one in found) < 0.7
    assert not (found[0].mask & found[1].mask).any()


def test_a_stranger_that_touches_a_part_is_reported_beside_it(cell, library):
    ball = gr.Solid("ball", (Primitive("sphere", (30, 30, 30), (15, 15), at=(0, 0, 15)),))
    found = gr.recognize(cell.scan(("crank", 0, 0, 0), (ball, 0, -21, 0), tilt=35)[0], library)
    assert names(found) == ["crank", None]


@pytest.mark.parametrize("seed", range(4))
def test_any_pose_with_no_background(cell, library, seed):
    pose = gr.random_view(cell.solids["crank"], cell.camera, cell.shape, seed, distance=400)
    scan = gr.render(cell.solids["crank"], pose, cell.camera, cell.shape, noise=0.1)
    (found,) = gr.recognize(scan.image, library)
    assert found.name == "crank"
    assert cell.error("crank", found.pose, pose) < 1
    border = scan.mask() & ~ndimage.binary_erosion(scan.mask())
    assert ndimage.distance_transform_edt(~border)[found.outline].max() < 2 < found.outline.sum()


def test_a_reference_scan_removes_fixtures(cell, library):
    rail = gr.Solid("rail", (Primitive("box", (400, 12, 30), at=(0, 0, 15)),))
    image, empty = cell.scan((rail, 0, 50, 0), ("crank", 0, -15, 0))[0], cell.scan((rail, 0, 50, 0), seed=1)[0]
    assert sorted(names(gr.recognize(image, library)), key=str) == [None, "crank"]
    assert names(gr.recognize(image, library, background=empty)) == ["crank"]


def test_a_height_map_with_unequal_pitches_gives_the_pose_in_its_own_frame(cell, library):
    image, (pose,) = cell.scan(("crank", 0, 0, 70), camera=gr.Orthographic(0.4, 0.8), tilt=0)
    heights = gr.RangeImage.from_height(400 - image.samples, pitch=(0.4, 0.8), scale=1)
    (found,) = gr.recognize(heights, library)
    upward = np.array([[1, 0, 0, 0], [0, -1, 0, 199 * 0.8], [0, 0, -1, 400], [0, 0, 0, 1]])
    assert cell.error("crank", found.pose, upward @ pose) < 0.8


@pytest.mark.parametrize("kind", ["distorted", "spherical", "general"])
def test_other_projections(cell, library, kind):
    camera = gr.Pinhole(600, 600, 139.5, 99.5, distortion=(-0.8,))
    if kind == "spherical":
        camera = gr.Spherical(-13, 0.095, -9.5, 0.095)
    if kind == "general":
        rays, rows = camera.rays(cell.shape).copy(), np.arange(cell.shape[0])[:, None]
        rays[0] += 0.004 * np.sin(rows / 9)
        camera = gr.GeneralGrid(rays, cell.camera, 2.0)
    image, (pose,) = cell.scan(("crank", 20, 5, 70), camera=camera)
    (found,) = gr.recognize(image, library)
    assert cell.error("crank", found.pose, pose) < 0.8


@pytest.mark.parametrize("scale", [0.01, 100])
def test_any_scale_and_no_sensor_given(cell, scale):
    library = gr.teach({"crank": cell.mesh("crank", scale)})
    image, (pose,) = cell.scan((cell.mesh("crank", scale), 0, 0, 100), scale=scale)
    (found,) = gr.recognize(image, library)
    np.testing.assert_allclose(found.pose[:3] / (1, 1, 1, scale), pose[:3] / (1, 1, 1, scale), atol=0.3, rtol=0)
    np.testing.assert_allclose(found.pose[:3, :3], pose[:3, :3], atol=0.02)


def test_threads_and_copies_give_the_same_results(cell, library):
    images = [cell.scan(("crank", 0, 0, yaw), ("bush", 60, -30, 0))[0] for yaw in (0, 50, 100, 150)]
    alone = [[found.to_dict() for found in gr.recognize(image, library)] for image in images]
    assert all(sorted(one["name"] for one in found) == ["bush", "crank"] for found in alone)
    twin = pickle.loads(pickle.dumps(library))
    with ThreadPoolExecutor(4) as pool:
        assert [[found.to_dict() for found in some] for some in pool.map(gr.recognize, images, [twin] * 4)] == alone


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda found: pickle.loads(pickle.dumps(found))])
def test_detections_can_be_copied(cell, library, duplicate):
    found = gr.recognize(cell.scan(("crank", 0, 0, 0))[0], library)
    (twin,) = duplicate(found)
    assert twin.to_dict() == found[0].to_dict()
    np.testing.assert_array_equal(twin.outline, found[0].outline)


def test_a_saved_library_needs_no_mesh_packages(cell, library, tmp_path):
    library.save(tmp_path / "parts.grlib")
    np.save(tmp_path / "depth.npy", cell.scan(("crank", 0, 0, 0))[0].samples)
    script = """
import sys, numpy as np
sys.modules.update(dict.fromkeys(["trimesh", "manifold3d", "fast_simplification", "PIL", "rich", "typer", "tifffile"]))
import gpurange as gr
image = gr.RangeImage.from_depth(np.load("depth.npy"), gr.Pinhole(600, 600, 139.5, 99.5), scale=1)
print(gr.recognize(image, gr.Library.load("parts.grlib"))[0].name)
"""
    command = [sys.executable, "-c", f"import sys; sys.path[:0] = {sys.path!r}\n{script}"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout == "crank\n"


def test_evidence_that_is_read_late_is_the_same_and_holds_no_scene(cell, library):
    def explained(found):
        return found.runner_up, found.similarity, found.faces, [str(one) for one in found.evidence]

    image, _ = cell.scan(("crank", -40, 0, 20), ("bush", 50, 0, 0))
    at_once = [explained(found) for found in gr.recognize(image, library)]
    assert len(at_once) == 2
    assert all(faces and evidence for _, _, faces, evidence in at_once)

    scene = gr.segment(image)
    kept, copied, reference = gr.recognize(scene, library), gr.recognize(scene, library), weakref.ref(scene)
    del scene
    gc.collect()
    assert reference() is None
    assert [explained(found) for found in kept] == at_once
    pickled = pickle.dumps(copied)
    assert b"Library" not in pickled
    assert [explained(found) for found in pickle.loads(pickled)] == at_once


@pytest.mark.parametrize("scans", [None, 3])
def test_recognize_all_needs_a_list(library, scans):
    with pytest.raises(gr.InputError, match="takes a list"):
        gr.recognize_all(scans, library)
