import itertools
import pickle

import numpy as np
import pytest
from grouping_scenes import (
    SMALL,
    between,
    furnished_room,
    joined,
    plane_depth,
    room_corner,
    scan,
    wall_errors,
    walls_found,
)
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.solids import Primitive


def test_two_walls_and_a_floor_make_three_corners_and_their_point(corner):
    assert [relation.faces for relation in corner.relations] == [(1, 2), (1, 3), (2, 3)]
    for relation in corner.relations:
        assert relation.corner > 0.95
        assert relation.continuous == relation.occlusion == 0
        assert (relation.angle, relation.status) == (pytest.approx(90, abs=0.1), "connected")
    (found,) = corner.corners
    assert (found.faces, found.point) == ((1, 2, 3), pytest.approx((0, 300, 3000), abs=1))
    assert [group.faces for group in corner.groups] == [(1,), (2,), (3,)]


def test_the_table_and_the_objects_agree(fenced):
    assert len(fenced.relations) >= 12  # each post and the two pieces beside it, and those two pieces
    for row, relation in zip(fenced.relation_table, fenced.relations, strict=True):
        assert (tuple(row["faces"]), row["front"]) == (relation.faces, relation.front or 0)
        assert row["continuous"] == relation.continuous == relation.beliefs["continuous"]
    assert pickle.loads(pickle.dumps(fenced.relations)) == fenced.relations


def test_a_jump_is_an_occlusion_where_his_network_sees_a_corner(card):
    (his,), (ours,) = gr.group(card, network="liscano").relations, gr.group(card).relations
    assert his.corner > 0.7
    assert (ours.corner, ours.occlusion, ours.front, ours.status) == (0, 1, card.labels[90, 120], "unconnected")
    heading, cause = ours.explain("corner").splitlines()[:2]
    assert heading == "corner of faces 1, 2: 0.00"
    assert cause.endswith("(certainty 0.00)")
    assert f"face {ours.front} stands in front of face {3 - ours.front}" in ours.explain()


def test_a_face_that_stands_on_a_floor_is_a_corner_though_it_also_hides_it():
    floor = plane_depth((0, 800, 3000), (0, -1, -0.6))
    depth = floor.copy()
    depth[60:, 100:140] = np.minimum(floor, 3000)[60:, 100:140]
    structure = gr.group(scan(depth))
    relation = between(structure, (90, 120), (90, 30))
    assert relation.corner > 0.95
    assert relation.front == structure.scene.labels[90, 120]


def test_a_wall_in_five_pieces_is_one_group(fenced):
    (wall,) = joined(fenced)
    assert set(wall.faces) == set(fenced.scene.labels[90, [20, 70, 115, 165, 220]].tolist())
    assert (len(wall.faces), wall.belief) == (5, pytest.approx(1, abs=0.02))
    assert wall.plane.normal == pytest.approx(np.array([0.3, 0.1, -1]) / np.sqrt(1.1), abs=1e-3)
    assert len(np.unique(fenced.labels[90, [20, 70, 115, 165, 220]])) == 1
    assert not joined(gr.group(fenced.scene, network="liscano"))


def test_pieces_are_not_joined_across_an_opening():
    depth = np.full((180, 240), 2000.0)
    depth[:, 100:140] = 3000
    assert [len(group.faces) for group in gr.group(scan(depth)).groups] == [1, 1, 1]
    depth[:, 100:140] = 1000  # the same pieces, with a post between them
    assert [len(group.faces) for group in gr.group(scan(depth)).groups] == [2, 1]


@pytest.mark.parametrize(("step", "one"), [(0, True), (40, False)])
def test_a_step_between_distant_pieces_is_judged_against_the_noise(step, one):
    depth = np.full((180, 240), 3000.0)
    depth[:, 110:130], depth[:, 130:] = 0, 3000 + step
    scene = gr.segment(scan(depth, noise=2))
    (his,), (ours,) = gr.group(scene, network="liscano").relations, gr.group(scene).relations
    assert his.continuous > 0.7
    assert (ours.continuous > 0.7) == one
    assert (f"the smaller face lies {step} mm off the plane" in ours.explain("continuous")) != one


def test_a_plane_that_the_sensor_bends_by_a_degree_is_still_one():
    heights = np.random.default_rng(0).normal(0, 0.1, (100, 200)) + abs(np.arange(200) - 100) * np.radians(0.6)
    heights[:, 95:105] = np.nan
    (relation,) = gr.group(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1)).relations
    assert relation.continuous > 0.7


def test_small_steps_do_not_add_up_to_one_surface():
    heights = np.random.default_rng(0).normal(0, 0.05, (60, 400)) + abs(np.arange(400) // 20 - 10) * 4.0
    structure = gr.group(gr.RangeImage.from_height(heights, pitch=(5, 5), scale=1), detail=5)
    treads = structure.scene.labels[30, 10::20].tolist()
    continuous = {relation.faces: relation.continuous for relation in structure.relations}
    assert all(continuous[min(pair), max(pair)] > 0.7 for pair in itertools.pairwise(treads))
    assert len(joined(structure)) > 1


def test_a_brick_wall_is_one_surface_at_a_coarse_level_of_detail():
    random, (rows, cols) = np.random.default_rng(0), np.indices((150, 240))
    course, along = rows // 25, cols + rows // 25 % 2 * 30
    heights = random.uniform(-3, 3, (6, 5))[course, along // 60]
    heights[(rows % 25 < 4) | (along % 60 < 4)] = -10
    scene = gr.segment(gr.RangeImage.from_height(heights + random.normal(0, 0.1, rows.shape), pitch=(3, 3), scale=1))
    fine, coarse = gr.group(scene), gr.group(scene, detail=15)
    assert len(np.unique(fine.labels)) > 15
    assert [len(group.faces) for group in coarse.groups] == [len(scene.faces)]


def test_a_corner_behind_a_post_is_found_only_by_looking_behind():
    depth = np.minimum(plane_depth((0, 0, 3000), (1, 0, -1)), plane_depth((0, 0, 3000), (-1, 0, -1)))
    depth[:, 110:130] = 1500
    scene = gr.segment(scan(depth))
    assert between(gr.group(scene), (90, 60), (90, 180)).corner > 0.7
    assert len(gr.group(scene, network="liscano").relations) == 2


def test_a_coarse_level_of_detail_keeps_real_corners(corner):
    assert [relation.corner > 0.95 for relation in gr.group(corner.scene, detail=30).relations] == [True] * 3


def test_a_curved_face_hides_things_but_is_no_plane():
    ball = gr.Solid("ball", (Primitive("sphere", (600,) * 3, (300, 300), (0, 0, 2000)),))
    (relation,) = gr.group(gr.render(ball, np.eye(4), SMALL, (180, 240), noise=1, table=3000).image).relations
    assert (relation.corner, relation.occlusion) == (0, 1)
    assert "is not flat" in relation.explain("corner")


def test_results_are_in_the_frame_of_the_input():
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec((1, 2, 0.5)).as_matrix(), (5e6, -2e6, 300)
    points = scan(room_corner()[0]).points @ pose[:3, :3].T + pose[:3, 3]
    (found,) = gr.group(gr.RangeImage.from_points(points, scale=1, viewpoint=pose)).corners
    assert found.belief > 0.95
    assert found.point == pytest.approx(pose[:3] @ (0, 300, 3000, 1), abs=1)


@pytest.mark.parametrize("seed", [0, 2, 3, 4])
def test_a_furnished_room_has_whole_walls_at_true_angles_and_distances(seed):
    room = furnished_room(seed)
    walls = walls_found(room, gr.group(room.image))
    angles, distances = wall_errors(room, walls)
    assert all(wall.whole and wall.pure for wall in walls.values())
    assert max(wall.pieces for wall in walls.values()) > 1
    assert max(angles) < 1
    assert max(distances) < 0.01


@pytest.mark.parametrize("depth", [np.zeros((20, 30)), np.full((1, 1), 9), np.full((1, 90), 9), np.full((40, 40), 900)])
def test_a_scan_with_no_pairs(depth):
    structure = gr.group(gr.RangeImage.from_depth(depth, SMALL, scale=1))
    assert structure.relations == structure.corners == ()
    assert (
        len(structure.hypergraph)
        == len(structure.groups)
        == len(structure.model().surfaces)
        == len(structure.scene.faces)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"detail": -1}, "detail is -1"),
        ({"detail": float("nan")}, "detail is nan"),
        ({"network": "lisano"}, "did you mean 'liscano'"),
        ({"network": 3}, "the network is a int"),
        ({"config": gr.Config.hoffman()}, "already segmented"),
    ],
)
def test_bad_arguments(card, options, message):
    with pytest.raises(gr.InputError, match=message):
        gr.group(card, **options)


@pytest.mark.parametrize("central", [True, False])
def test_a_strip_of_another_wall_does_not_tilt_a_plane(central):
    random, cols = np.random.default_rng(0), np.arange(240) + np.zeros((180, 1))
    clean = plane_depth((0, 0, 2000), (0.4, 0.2, -1)) if central else 4 * cols
    values = clean + np.maximum(cols - 210, 0) * 2 + random.normal(0, 3, cols.shape)
    image = scan(values, noise=0) if central else gr.RangeImage.from_height(values, pitch=(10, 10), scale=1)
    points = image.points.reshape(-1, 3)
    centroid = points.mean(0)
    normal = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    truth = np.array([0.4, 0.2, -1] if central else [-0.4, 0, 1])
    truth /= np.linalg.norm(truth)
    normal *= np.sign(normal @ truth)
    scene = gr.segment(image)
    scene.labels, scene.face_table = np.ones(cols.shape, np.int32), scene.face_table[:1]
    scene.face_table[["pixels", "rms", "anchor", "axis"]] = (
        cols.size,
        ((points - centroid) @ normal).std(),
        centroid,
        normal,
    )
    (group,) = gr.group(scene).groups
    assert np.degrees(np.arccos(normal @ truth)) > 0.25
    assert np.degrees(np.arccos(group.plane.normal @ truth)) < 0.08


def test_a_lump_that_is_as_thick_as_it_is_wide_continues_no_wall():
    depth = plane_depth((0, 0, 3000), (0, 0, -1))
    depth[80:92, 120:132] -= 100
    scene = gr.segment(scan(depth, noise=15))
    lump = scene.labels[86, 126] - 1
    scene.face_table["rms"][lump] = 60  # as stray returns leave it; its points have an rms radius of 70 mm
    assert not joined(gr.group(scene))
    (relation,) = gr.group(scene).relations
    assert "face 2 is not flat" in relation.explain("continuous")
