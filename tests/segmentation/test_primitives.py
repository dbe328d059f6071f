"""Which primitive a face is given, and where one primitive ends and the next begins."""

import numpy as np
import pytest

import gpurange as gr

PITCH = 0.2


def coordinates(shape, degrees=0.0, shift=0.0):
    """The x and y of each pixel in mm, in axes that are turned and shifted from the image's middle."""
    rows, cols = np.indices(shape)
    x, y = (cols - (shape[1] - 1) / 2) * PITCH - shift, ((shape[0] - 1) / 2 - rows) * PITCH
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return x * cosine + y * sine, y * cosine - x * sine


def rounded(distance, radius, lift):
    """A circular profile whose centre is `lift` above a plate at height 0."""
    return np.where(abs(distance) < radius, lift + np.sqrt(np.maximum(radius**2 - distance**2, 0)), 0)


def segment(heights, sigma, seed=0):
    noisy = heights + np.random.default_rng(seed).normal(0, sigma, heights.shape)
    return gr.segment(gr.RangeImage.from_height(noisy, pitch=(PITCH, PITCH), scale=1))


def main_face(scene, mask):
    return scene.faces[np.bincount(scene.labels[mask], minlength=2)[1:].argmax()]


def tank_wall(span, centre, depth_radius):
    """The only face of an upright tank with radii of 2000 mm and `depth_radius`, as a scanner inside it sees it."""
    shape = 120, 2 * span
    scanner = gr.Spherical(10, span / shape[1], -40, 80 / shape[0])
    radii = np.array([2000, depth_radius])
    rays, middle = np.moveaxis(np.array(scanner.rays(shape), float)[[0, 2]], 0, -1) / radii, centre / radii
    a, b = (rays**2).sum(-1), rays @ middle  # |range · ray - middle| = 1
    ranges = (b + np.sqrt(b**2 - a * (middle @ middle - 1))) / a + np.random.default_rng(0).normal(0, 1, shape)
    wall = gr.segment(gr.RangeImage.from_depth(ranges, scanner, scale=1)).faces[0]
    assert wall.pixels > 0.85 * ranges.size
    return wall


@pytest.mark.parametrize("sense", [1, -1], ids=["shaft", "bore"])
@pytest.mark.parametrize(("step", "sigma"), [(0.05, 0.003), (0.1, 0.01)])
@pytest.mark.parametrize("degrees", [4, 20, 65])
def test_a_low_shoulder_parts_two_cylinders(degrees, step, sigma, sense):
    x, y = coordinates((300, 400), degrees)
    scene = segment(sense * rounded(y, np.where(x > 0, 12, 12 + step), lift=12), sigma)
    radii = [main_face(scene, (abs(y) < 10) & (side * x > 2)).surface.radius for side in (1, -1)]
    assert radii == pytest.approx([12, 12 + step], abs=step / 5)


@pytest.mark.parametrize("shift", [0, 0.3, 0.7])
def test_a_low_step_round_a_cone_parts_it(shift):
    radius = np.hypot(*coordinates((240, 240), shift=shift))
    scene = segment(np.where(radius < 22, 5 + 0.6 * (22 - radius) + 0.05 * (radius < 13), 0), 0.003)
    tip, skirt = main_face(scene, radius < 12), main_face(scene, (radius > 14) & (radius < 21))
    assert tip.label != skirt.label


@pytest.mark.parametrize(
    ("half_sides", "corner", "fillet", "sigma"),
    [((0, 0), 15, 3, 0.001), ((17, 12), 0, 2, 0.005), ((17, 12), 0, 2, 0.02)],
    ids=["boss", "box", "noisy box"],
)
def test_a_top_does_not_take_in_the_fillet_round_it(half_sides, corner, fillet, sigma):
    x, y = coordinates((300, 400))
    from_box = np.hypot(np.maximum(abs(x) - half_sides[0], 0), np.maximum(abs(y) - half_sides[1], 0))
    from_top = np.maximum(from_box - corner, 0)
    scene = segment(rounded(from_top, fillet, lift=10), sigma)
    top = main_face(scene, from_top == 0)
    assert top.sense == "planar"
    assert from_top[scene.labels == top.label].max() < 0.4 * fillet


@pytest.mark.parametrize("centre", [(0, 0), (900, -400)])
@pytest.mark.parametrize("span", [220, 270, 360])
def test_a_tank_seen_from_inside_is_a_cylinder(span, centre):
    wall = tank_wall(span, centre, depth_radius=2000)
    assert wall.sense == "concave"
    assert wall.surface.radius == pytest.approx(2000, abs=1)


@pytest.mark.parametrize("centre", [(0, 0), (300, 200), (900, -400)])
@pytest.mark.parametrize("span", [270, 330, 360])
def test_an_oval_tank_seen_from_inside_is_concave(span, centre):
    wall = tank_wall(span, centre, depth_radius=2600)
    assert (wall.sense, wall.surface) == ("concave", None)


@pytest.mark.parametrize("sense", [1, -1], ids=["point", "countersink"])
@pytest.mark.parametrize("half_angle", [30, 45, 59])
def test_a_cone_seen_along_its_axis_keeps_its_angle(half_angle, sense):
    for seed in range(4):
        radius = np.hypot(*coordinates((240, 240), shift=0.13 * seed))
        scene = segment(sense * np.maximum(20 - radius, 0) / np.tan(np.radians(half_angle)), 0.003, seed)
        assert main_face(scene, radius < 19).surface.half_angle == pytest.approx(half_angle, abs=0.1)


@pytest.mark.parametrize("sigma", [0.001, 0.01])
@pytest.mark.parametrize("pixels", [10, 11, 12])
def test_a_thin_pipe_along_the_tiles_is_a_cylinder_wherever_it_lies(pixels, sigma):
    radius = pixels * PITCH / 2
    for shift in np.arange(0, 4, 0.25):
        x, _ = coordinates((120, 160), shift=shift * PITCH)
        pipe = main_face(segment(rounded(x, radius, lift=radius), sigma), abs(x) < radius)
        assert pipe.surface.radius == pytest.approx(radius, rel=0.04)
