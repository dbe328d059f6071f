"""Surfaces that curve on without an edge: their faces must not depend on where the tiles happen to lie."""

import itertools

import numpy as np
import pytest

import gpurange as gr

VIEWS = {"whole": np.s_[:, :], "mirrored": np.s_[:, ::-1], "upside down": np.s_[::-1], "cropped": np.s_[3:, 3:]}
each_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


def segment(heights, sigma, view):
    noisy = heights + np.random.default_rng(0).normal(0, sigma, heights.shape)
    return gr.segment(gr.RangeImage.from_height(noisy[view], pitch=(1, 1), scale=1))


def main_face(scene, mask):
    """The face that has most of a mask, and its share."""
    counts = np.bincount(scene.labels[mask], minlength=2)[1:]
    return scene.faces[counts.argmax()], counts.max() / mask.sum()


def rise(distance, radius):
    """Of a circular arc that leaves a plane tangentially, where the distance is positive."""
    return radius - np.sqrt(radius**2 - np.maximum(distance, 0) ** 2)


@each_view
def test_a_moulded_tub_is_its_floor_and_one_curved_wall(view):
    y, x = np.mgrid[-100:100, -130:130]
    warp = 0.3 * np.sin(x / 37 + 1) * np.cos(y / 29)
    scene = segment(rise(abs(x) - 70, 80) + rise(abs(y) - 72, 36) + warp, 0.12, view)
    floor, floor_share = main_face(scene, ((abs(x) < 66) & (abs(y) < 68))[view])
    wall, wall_share = main_face(scene, ((abs(x) > 84) | (abs(y) > 82))[view])
    assert (floor.sense, wall.sense, wall.surface) == ("planar", "concave", None)
    assert min(floor_share, wall_share) > 0.95


@each_view
def test_a_free_form_dome_has_no_islands_of_primitives(view):
    y, x = np.mgrid[-80:80, -110:110]
    dome = -(x**2) / 260 - y**2 / 150 + 2.5 * np.sin(x / 21) * np.cos(y / 26 + 1)
    assert [face.surface for face in segment(dome, 0.05, view).faces] == [None]


@each_view
def test_a_wall_that_runs_into_a_rounded_lip_is_still_a_cylinder(view):
    y, x = np.mgrid[:160, -45:45]
    radius = 40 - rise(np.minimum(y - 140, 17), 20)
    scene = segment(np.sqrt(np.where(abs(x) < 0.9 * radius, radius**2 - x**2, np.nan)), 0.05, view)
    wall, share = main_face(scene, ((y < 135) & (abs(x) < 35))[view])
    assert share > 0.98
    assert wall.surface.radius == pytest.approx(40, rel=0.01)


@each_view
@pytest.mark.parametrize(("crown", "thickness"), [(1, 0.5), (4, 0.35), (8, 0.6)])
def test_the_bow_of_a_belt_does_not_hide_a_thin_sheet_on_it(crown, thickness, view):
    row, col = np.indices((200, 360))
    sheet = (abs(row - 97) < 41) & (abs(col - 150) < 61)
    shake = 0.05 * np.sin(row / 3)
    scene = segment(crown * (1 - (col / 180 - 1) ** 2) + shake + thickness * sheet, 0.02, view)
    (belt, belt_share), (top, top_share) = main_face(scene, ~sheet[view]), main_face(scene, sheet[view])
    assert belt.label != top.label
    assert min(belt_share, top_share) > 0.95


def test_a_step_of_seven_deviations_parts_two_faces_that_one_cylinder_would_fit():
    row, col = np.indices((300, 500))
    sheet, parted = (abs(row - 140) < 50) & (abs(col - 230) < 70), 0
    for crown, view in itertools.product((16, 32, 48), VIEWS.values()):
        scene = segment(crown * (1 - (col / 250 - 1) ** 2) + 0.56 * sheet, 0.08, view)
        (belt, belt_share), (top, top_share) = main_face(scene, ~sheet[view]), main_face(scene, sheet[view])
        parted += belt.label != top.label and min(belt_share, top_share) > 0.9
    assert parted >= 11
