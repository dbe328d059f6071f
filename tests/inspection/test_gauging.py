"""Gauged dimensions against the true ones, and their uncertainties against their errors."""

import dataclasses

import numpy as np
import pytest
from inspection_scenes import (
    BELTS,
    CAMERA,
    HOLE,
    PROFILER,
    box,
    bump,
    checks_file,
    flange,
    inspected,
    library,
    mesh,
    plate,
    scan_one,
)

import gpurange as gr
from gpurange.geometry.solids import Primitive

belts = pytest.mark.parametrize("belt", BELTS.values(), ids=BELTS)
ON_HOLE, ON_BOSS, ON_TOP, ON_STEP, ON_RAMP = [-13, 6, 4], [12, -8, 11], [0, 10, 8], [28, 0, 12], [-30, 0, 6.54]
CHECKS = {
    "hole": ("diameter", [ON_HOLE], 0.2),
    "boss": ("diameter", [ON_BOSS], 0.2),
    "step": ("distance", [ON_TOP, ON_STEP], 0.2),
    "centres": ("distance", [ON_HOLE, ON_BOSS], 0.2),
    "ramp": ("angle", [ON_TOP, ON_RAMP], 1.0),
    "place": ("position", [ON_HOLE], 0.4),
}
STEEP = dataclasses.replace(CAMERA, tilt=38)


@pytest.mark.parametrize("belt", [CAMERA, STEEP, PROFILER], ids=["camera", "steep camera", "profiler"])
def test_values_are_right_to_a_fraction_of_a_pixel_and_their_uncertainties_hold(belt, tmp_path):
    random, truths, images = np.random.default_rng(0), [], []
    for seed in range(12):
        hole, boss, step, ramp, x, y = np.array([10, 12, 4, 20, *HOLE]) + random.uniform(-0.3, 0.3, 6)
        images.append(scan_one(belt, plate(hole, (x, y), boss, step, ramp), seed)[0])
        truths.append([hole, boss, step, np.hypot(x - 6, y + 8), ramp, np.hypot(x + 18, y - 6)])
    found = gr.inspect_all(images, library(), checks=checks_file(tmp_path, **CHECKS), device="cpu")
    results = [list(part.measurements.values()) for (part,) in found]
    assert [one.nominal for one in results[0]] == pytest.approx([10, 12, 4, np.hypot(24, 14), 20, 0], abs=2e-3)
    errors = np.array([[one.value for one in row] for row in results]) - truths
    uncertainties = np.array([[one.uncertainty for one in row] for row in results])
    assert (np.sqrt((errors**2).mean(0)) < [0.06, 0.06, 0.03, 0.06, 0.25, 0.08]).all()
    assert (np.abs(errors) <= uncertainties).mean() > 0.92
    assert (np.abs(errors) <= uncertainties).mean(0).min() >= 0.8
    assert (np.median(uncertainties, 0) < [0.15, 0.15, 0.06, 0.15, 0.5, 0.25]).all()


@belts
def test_a_dimension_fails_its_part_and_says_so(belt, tmp_path):
    image, _ = scan_one(belt, plate(hole=10.4))
    part = inspected(image, tolerance=1, checks=checks_file(tmp_path, hole=CHECKS["hole"]))
    assert (part.verdict, part.defects, part.measurements["hole"].verdict) == ("fail", (), "fail")
    assert part.reason.startswith("hole is 10.")
    assert part.reason.endswith("outside 9.8 to 10.2")
    for lopsided in ([0.1, 0.6], [-0.1, 0.6]):
        part = inspected(image, tolerance=1, checks=checks_file(tmp_path, hole=("diameter", [ON_HOLE], lopsided)))
        assert (part.verdict, part.measurements["hole"].limits) == ("pass", pytest.approx((9.9, 10.6)))


@belts
def test_a_hole_that_is_far_out_is_still_measured(belt, tmp_path):
    checks = checks_file(tmp_path, hole=CHECKS["hole"], place=CHECKS["place"])
    for hole, shift in ((12, 0), (10, 2)):
        found = inspected(scan_one(belt, plate(hole, HOLE + np.array([0, shift])))[0], checks=checks).measurements
        assert (found["hole"].value, found["place"].value) == pytest.approx((hole, shift), abs=0.15)


def test_a_position_allows_for_edges_that_run_along_the_pixels(tmp_path):
    """Such an edge is rounded alike all along, so averaging does not locate it."""
    checks = checks_file(tmp_path, place=CHECKS["place"])
    found = [
        inspected(scan_one(PROFILER, plate(), seed, yaw=0)[0], checks=checks).measurements["place"] for seed in range(6)
    ]
    assert all(one.value <= one.uncertainty for one in found)


@belts
@pytest.mark.parametrize("bow", [0, 0.3])
def test_flatness_is_the_form_without_the_noise(belt, bow, tmp_path):
    def bowed(points):
        return bow * ((points[..., 0] + 3) / 23) ** 2 / np.cos(np.radians(belt.tilt))  # the top runs from -26 to 20

    checks = checks_file(tmp_path, top=("flatness", [ON_TOP], 0.2))
    for seed in range(3):
        top = inspected(scan_one(belt, plate(), seed, relief=bowed)[0], checks=checks).measurements["top"]
        assert abs(top.value - bow) <= top.uncertainty < belt.sensor.noise
        assert top.verdict == ("fail" if bow else "pass")


def test_flatness_counts_a_dent_but_not_a_hole_that_is_too_wide(tmp_path):
    checks = checks_file(tmp_path, top=("flatness", [ON_TOP], 0.2))
    dented = inspected(scan_one(PROFILER, plate(), relief=bump((0, 10), -0.5))[0], checks=checks)
    assert dented.measurements["top"].value == pytest.approx(0.5, abs=0.05)
    assert inspected(scan_one(CAMERA, plate(hole=14))[0], checks=checks).measurements["top"].verdict == "pass"


@belts
def test_presence(belt, tmp_path):
    faces = {"hole": ON_HOLE, "boss": ON_BOSS, "step": ON_STEP}
    checks = {name: ("presence", [point], 0) for name, point in faces.items()} | {"size": CHECKS["hole"]}
    for missing in (None, *faces):
        part = inspected(
            scan_one(belt, plate(**{missing: 0} if missing else {}))[0], checks=checks_file(tmp_path, **checks)
        )
        assert {name: part.measurements[name].value for name in faces} == {name: name != missing for name in faces}
        assert part.verdict == ("fail" if missing else "pass")
        assert (part.measurements["size"].value is None) == (missing == "hole")


@belts
def test_a_hidden_check_is_unknown_and_keeps_its_part_from_passing(belt, tmp_path):
    def shadow(points):
        return np.linalg.norm(points[..., :2] - HOLE, axis=2) < 10

    checks = {
        "thickness": ("distance", [ON_TOP, [0, 0, 0]], 0.2),
        "hole": CHECKS["hole"],
        "open": ("presence", [ON_HOLE], 0),
    }
    part = inspected(scan_one(belt, plate(), lost=shadow)[0], checks=checks_file(tmp_path, **checks))
    assert [(one.value, one.uncertainty, one.verdict) for one in part.measurements.values()] == [
        (None, None, "unknown")
    ] * 3
    assert (part.verdict, part.reason) == ("unknown", "thickness is not seen; hole is not seen; open is not seen")


def test_a_tolerance_that_the_scan_cannot_resolve_gives_no_pass(tmp_path):
    part = inspected(scan_one(CAMERA, plate())[0], checks=checks_file(tmp_path, hole=("diameter", [ON_HOLE], 0.01)))
    assert part.verdict == part.measurements["hole"].verdict == "unknown"


def test_the_direction_of_an_axis_needs_its_wall(tmp_path):
    checks = checks_file(tmp_path, square=("angle", [ON_TOP, ON_BOSS], 3))
    above, aslant = (
        inspected(scan_one(belt, plate())[0], checks=checks).measurements["square"] for belt in (PROFILER, STEEP)
    )
    assert above.value is None
    assert abs(aslant.value - 90) <= aslant.uncertainty < 3


@belts
def test_a_symmetric_part_is_held_to_the_worst_of_its_like_features(belt, tmp_path):
    checks = checks_file(tmp_path, "flange", bolt=("diameter", [[23, 0, 3]], 0.25), bore=("diameter", [[8, 0, 2]], 0.2))
    for odd in range(4):
        found = inspected(scan_one(belt, flange(6 + 0.6 * np.eye(4)[odd]), yaw=25)[0], checks=checks).measurements
        assert found["bolt"].value == pytest.approx(6.6, abs=0.15)
        assert found["bore"].value == pytest.approx(16, abs=0.1)  # below its chamfer


def test_the_end_of_a_slot_is_measured_on_its_own_half_of_the_circle(tmp_path):
    slotted = plate(hole=10, more=[box((-18, 1, -1), (-2, 11, 9), cut=True)], boss=0)
    images = [scan_one(belt, slotted, seed)[0] for belt in BELTS.values() for seed in range(3)]
    checks = checks_file(tmp_path, end=("diameter", [[-23, 6, 4]], 0.5))
    for (part,) in gr.inspect_all(images, gr.teach({"plate": slotted}, like=images[0], device="cpu"), checks=checks):
        assert abs(part.measurements["end"].value - 10) <= part.measurements["end"].uncertainty < 0.5


def test_a_lying_shaft_is_measured_on_its_wall(tmp_path):
    def shaft(diameter):
        thick = Primitive("cylinder", (30, 30, 20), (15, 15), (-20, 0, 15), (0, 90, 0))
        return mesh(
            thick, Primitive("cylinder", (diameter, diameter, 50), (diameter / 2,) * 2, (10, 0, 15), (0, 90, 0))
        )

    image, _ = scan_one(CAMERA, shaft(20.3))
    taught = gr.teach({"shaft": shaft(20)}, like=image, device="cpu")
    (part,) = gr.inspect(image, taught, checks=checks_file(tmp_path, "shaft", size=("diameter", [[10, 0, 25]], 0.2)))
    assert abs(part.measurements["size"].value - 20.3) <= part.measurements["size"].uncertainty < 0.12
