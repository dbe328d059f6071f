"""From scans of the example parts to Detections."""

import dataclasses
import json

import numpy as np
import pytest

import gpurange as gr
from gpurange.geometry.solids import Primitive
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.representation import PairFeatures, PatchFeatures
from gpurange.recognition.rule_detections import representations
from gpurange.synthetic import examples
from gpurange_kernels.runtime.records import columns

LIBRARY = gr.Library.load(examples.RULES)
WIDE = (150, 330)
CORNER_ON = (55, 35, 10)


@pytest.fixture(params=[gr.Config.hoffman(), gr.Config()], ids=["hoffman", "default"])
def config(request):
    return request.param


def scan(*placed, shape=WIDE, camera=examples.CAMERA, distance=500, **options):
    """Of (solid or its name, rotation, column)."""
    solids = [examples.solid(solid) if isinstance(solid, str) else solid for solid, _, _ in placed]
    poses = [
        gr.view(solid, camera, shape, rotate, distance=distance, pixel=(shape[0] // 2, col))
        for solid, (_, rotate, col) in zip(solids, placed, strict=True)
    ]
    return gr.render(solids, poses, camera, shape, **{"noise": examples.NOISE, "step": examples.GREY_LEVEL} | options)


def names(detections):
    return [found.name for found in detections]


def overlap(a, b):
    return (a & b).sum() / (a | b).sum()


def test_random_views_of_the_parts_are_named(config):
    trials = [(name, seed) for name in examples.PARTS for seed in range(10)]
    found = [
        names(gr.recognize(examples.scan(examples.solid(n), (1, s)).image, LIBRARY, config=config)) for n, s in trials
    ]
    assert sum(answer == [name] for answer, (name, _) in zip(found, trials, strict=True)) >= 95


def test_random_views_of_the_strangers_are_rejected_with_a_reason(config):
    scans = [examples.scan(examples.solid(name), (2, seed)) for name in examples.STRANGERS for seed in range(10)]
    found = [gr.recognize(view.image, LIBRARY, config=config) for view in scans]
    assert sum(names(answer) == [None] and "no major evidence" in answer[0].reason for answer in found) >= 38


def test_the_features_of_a_box_equal_its_geometry():
    """On the default segmentation: global clusters blunt corners, and their borders wander."""
    box = gr.Solid("box", (Primitive("box", (100, 80, 60)),))
    ((_, seen),) = representations(Foreground(gr.segment(scan((box, (45, 35, 10), 160), noise=0.3).image)))
    order = np.argsort(-seen.patch.area)
    patches, pairs = (
        columns(PatchFeatures, seen.patches[order]),
        columns(PairFeatures, seen.pairs[order][:, order][np.triu_indices(3, 1)]),
    )
    np.testing.assert_allclose(patches.area, [8000, 6000, 4800], rtol=0.04)
    np.testing.assert_allclose(patches.span, np.hypot([100, 100, 80], [80, 60, 60]), rtol=0.04)
    np.testing.assert_allclose(pairs.max_distance, np.sqrt(20000), rtol=0.04)
    np.testing.assert_allclose(pairs.normal_angle, 90, rtol=0.04)
    np.testing.assert_allclose(pairs.boundary_angle, 90, rtol=0.04)
    assert (pairs.min_distance < 3).all()
    assert (pairs.boundary_fit < 1).all()
    assert (pairs.adjacent == 1).all()
    assert seen.silhouette[1:3].tolist() == [0, 0]


def test_faces_that_turn_toward_each_other_have_negative_angles(config):
    notch = Primitive("box", (80, 90, 80), at=(0, 0, -40), rotate=(0, 45, 0), cut=True)
    vee = gr.Solid("vee", (Primitive("box", (100, 80, 60)), notch))
    ((_, seen),) = representations(Foreground(gr.segment(scan((vee, (0, 0, 0), 160), noise=0.3).image, config=config)))
    p, q = np.argsort(-seen.patch.area)[:2]
    np.testing.assert_allclose([seen.pair.normal_angle[p, q], seen.pair.boundary_angle[p, q]], -90, atol=15)


def test_a_detection_explains_itself(config):
    view = scan(("nut", CORNER_ON, 200))
    scene = gr.segment(view.image, config=config)
    (found,) = gr.recognize(scene, LIBRARY)
    assert (found.name, found.reason, found.pose) == ("nut", None, None)
    assert found.runner_up != "nut"
    assert overlap(found.mask, view.mask()) > 0.99
    assert found.faces == tuple(face.label for face in scene.faces)
    assert found.evidence[0].weight == 1
    assert set(found.evidence[0].faces) <= set(found.faces)
    weights = np.array([evidence.weight for evidence in found.evidence])
    possible = sum(max(rule.weights.get("nut", 0), 0) ** 2 for rule in LIBRARY.rules)
    assert found.similarity == pytest.approx(np.sqrt((weights**2).sum() / possible))
    record = json.loads(json.dumps(found.to_dict()))
    pixels = np.argwhere(found.mask)
    assert (record["pixels"], record["box"]) == (len(pixels), [*pixels.min(0), *pixels.max(0)])
    assert record["evidence"][0]["rule"].startswith("nut")


@pytest.mark.parametrize(
    ("factors", "name", "least"), [((1, 1, 1), "plug", 25), ((1, 1, 1.1), None, 22), ((1.1, 1.1, 1), None, 10)]
)
def test_a_plug_stretched_by_a_tenth_is_often_rejected(config, factors, name, least):
    """Not always: from some directions the faces that show are within the noise of their proper size."""
    primitives = (
        Primitive(
            p.shape,
            tuple(np.multiply(p.size, factors)),
            (p.radii[0] * factors[0],) * 2,
            tuple(np.multiply(p.at, factors)),
        )
        for p in examples.solid("plug").primitives
    )
    solid = gr.Solid("plug", tuple(primitives))
    found = gr.recognize_all([examples.scan(solid, (3, seed)).image for seed in range(30)], LIBRARY, config=config)
    assert [names(answer) for answer in found].count([name]) >= least


def test_the_same_part_as_depth_and_as_height(config):
    depth = scan(("mushroom", CORNER_ON, 80), camera=gr.Pinhole(400, 380, 80, 75), shape=(150, 160)).image
    flat = scan(("mushroom", CORNER_ON, 80), shape=(150, 160)).image
    height = gr.RangeImage.from_height(-flat.points[..., 2], pitch=(1.27, 1.27), scale=1)
    assert [names(gr.recognize(image, LIBRARY, config=config)) for image in (depth, height)] == [["mushroom"]] * 2


@pytest.mark.parametrize("table", [600, gr.Plane((0, 0, 590), (0.1, 0.15, -0.9836))], ids=["level", "tilted"])
def test_parts_and_a_stranger_on_a_table(config, table):
    view = scan(("tunnel", CORNER_ON, 60), ("pyramid", CORNER_ON, 170), ("mushroom", CORNER_ON, 275), table=table)
    empty = scan(table=table, seed=1).image
    found = gr.recognize(view.image, LIBRARY, config=config, background=empty)
    found.sort(key=lambda item: item.to_dict()["box"][1])
    assert names(found) == ["tunnel", None, "mushroom"]
    assert min(overlap(item.mask, view.mask(index)) for index, item in enumerate(found)) > 0.95
    assert gr.recognize(scan(table=table, seed=2).image, LIBRARY, config=config, background=empty) == []


@pytest.mark.parametrize(("second", "name"), [("tunnel", "tunnel"), ("nut", "nut"), ("pyramid", None)])
def test_touching_parts_are_told_apart(second, name):
    view = scan(("nut", CORNER_ON, 120), (second, (40, 30, 60), 196))
    scene = gr.segment(view.image)
    assert len(list(representations(Foreground(scene)))) == 1
    found = sorted(gr.recognize(scene, LIBRARY), key=lambda item: item.to_dict()["box"][1])
    assert names(found) == ["nut", name]
    assert min(overlap(item.mask, view.mask(index)) for index, item in enumerate(found)) > 0.9
    assert sorted(found[0].faces + found[1].faces) == [face.label for face in scene.faces]


def test_without_diameters_the_loop_is_hoffmans(config):
    objects = tuple(dataclasses.replace(known, diameter=np.inf) for known in LIBRARY.objects)
    view = scan(("nut", CORNER_ON, 120), ("tunnel", (40, 30, 60), 196))
    assert sorted(names(gr.recognize(view.image, gr.Library(objects, LIBRARY.rules), config=config))) == [
        "nut",
        "tunnel",
    ]


def test_a_table_is_set_aside_without_a_scan_of_it(config):
    assert gr.recognize(scan(table=600).image, LIBRARY, config=config) == []
    view = scan((examples.solid("nut"), (30, 20, 0), 160), table=600)
    (found,) = gr.recognize(view.image, LIBRARY, config=config)
    assert found.name == "nut"
    assert (found.mask != view.mask()).sum() < 0.05 * view.mask().sum()


@pytest.mark.parametrize("shape", [(1, 1), (1, 640), (40, 1), (30, 30)])
@pytest.mark.parametrize("depth", [0, 500])
def test_empty_and_tiny_scans(config, shape, depth):
    image = gr.RangeImage.from_depth(np.full(shape, depth, np.uint16), gr.Pinhole(500, 500, 0, 0), scale=1)
    scene = gr.segment(image, config=config)
    assert names(gr.recognize(scene, LIBRARY)) == []


def test_bad_arguments():
    image = scan(table=600, shape=(20, 20)).image
    with pytest.raises(gr.InputError, match=r"Library\.load"):
        gr.recognize(image, "rules.toml")
    with pytest.raises(gr.InputError, match="already segmented"):
        gr.recognize(gr.segment(image, config=gr.Config.hoffman()), LIBRARY, background=image)


@pytest.mark.parametrize("turn", [35, 45, 55])
def test_a_flat_part_that_reaches_across_the_frame_is_not_taken_for_the_belt(turn):
    y, x = np.mgrid[-64:64, -64:64]
    cos, sin = np.cos(np.radians(turn)), np.sin(np.radians(turn))
    plate = (abs(x * cos + y * sin) < 55) & (abs(y * cos - x * sin) < 28)
    image = gr.RangeImage.from_height(np.where(plate, 0.0, np.nan), pitch=(1.27, 1.27), scale=1)
    [found] = gr.recognize(image, gr.Library.load(examples.RULES))
    assert np.array_equal(found.mask, plate)
