"""Small jobs that between them reach every kernel. Each takes a device's name and returns arrays that must not depend
on the device. test_parity.py does the rest.
"""

import dataclasses
import functools

import numpy as np
from scipy import ndimage

import gpurange as gr
from gpurange.common.devices import resolve_device
from gpurange.geometry.solids import Primitive
from gpurange.inspection.comparison import PlacedPart
from gpurange.inspection.pipeline import Inspector
from gpurange.inspection.variation import compare_with_samples
from gpurange.recognition.foreground import find_foreground
from gpurange.synthetic.supports import Profiler

SHAPE = (76, 100)
PINHOLE, PARALLEL = gr.Pinhole(200, 200, 49.5, 37.5), gr.Orthographic(1.5, 1.5)
TABLE, STEP = 340, 0.05
PART = gr.Solid(
    "part",
    (
        Primitive("box", (70, 50, 24)),
        Primitive("cylinder", (30, 30, 60), (15, 15), at=(-16, 0, 0)),
        Primitive("cone", (24, 24, 30), (4, 12), at=(24, 22, -16)),
        Primitive("sphere", (36, 36, 36), (18, 18), at=(20, -8, -18), cut=True),
    ),
)
BLOCK = gr.Solid("block", (Primitive("box", (70, 50, 24)), Primitive("cylinder", (20, 20, 30), (10, 10), cut=True)))


def _render(camera, turn, device="cpu"):
    """The part on a table, or with no `turn` the table alone."""
    poses = [] if turn is None else [gr.view(PART, camera, SHAPE, (25, -20, turn), distance=290)]
    return gr.render([PART] * len(poses), poses, camera, SHAPE, noise=0.1, step=STEP, table=TABLE, device=device)


@functools.cache
def _counts(camera, turn):
    counts = _render(camera, turn).image.samples.astype(np.uint16)
    counts[5:9, 20:40] = counts[40, ::7] = 0
    return counts


def _scan(kind, turn, place=np.asarray):
    if kind == "depth":
        return gr.RangeImage.from_depth(place(_counts(PINHOLE, turn)), PINHOLE, scale=STEP)
    heights = place(-_counts(PARALLEL, turn).astype(np.int32))
    return gr.RangeImage.from_height(heights, pitch=(1.5, 1.5), scale=STEP, invalid=0)


def _tables(scenes):
    assert all(len(scene.faces) >= 2 for scene in scenes), "a workload that finds nothing compares nothing"
    return [array for scene in scenes for array in (scene.labels, scene.face_table, scene.boundary_table)]


def _truths(renderings):
    assert all(len(rendering.faces) >= 2 for rendering in renderings), "a workload that sees nothing compares nothing"
    return [image for rendering in renderings for image in (rendering.depth, rendering.labels)]


def _segment(config, kind, background, device):
    """A batch of two frames, of which one is on the device already."""
    scans = [_scan(kind, 10), _scan(kind, 130, resolve_device(device).upload)]
    empty = {"background": _scan(kind, None)} if background else {}
    return _tables(gr.segment_all(scans, config=config(), device=device, **empty))


def stage_images(device):
    scenes = [
        gr.segment(_scan("depth", 10), config=config(), device=device) for config in (gr.Config, gr.Config.hoffman)
    ]
    return [image for scene in scenes for image in (scene.smoothed, scene.jumps, scene.normals)]


def detached(device):
    scenes = gr.segment_all([_scan("depth", 10), _scan("depth", 130)], device=device)
    for scene in scenes:
        scene.detach()
    return _tables(scenes)


def rendering(device):
    renderings = [_render(camera, 10, device) for camera in (PINHOLE, PARALLEL)]
    return _truths(renderings)


def cloud(device):
    """A grid of points that is on the device already."""
    points = resolve_device(device).upload(_scan("depth", 10).points.astype(np.float32))
    return _tables([gr.segment(gr.RangeImage.from_points(points, scale=1), config=gr.Config.hoffman(), device=device)])


def blurred(device):
    """Noise that neighbours share, under which a scan is clustered at half its resolution."""
    random, (y, x) = np.random.default_rng(0), np.mgrid[:200, :208]
    grain = ndimage.gaussian_filter(random.normal(size=y.shape), 2.5)
    depth = (400 + 0.8 * abs(x - 90) - 60 * (y > 150) + 8 * grain).astype(np.float32)
    scene = gr.segment(gr.RangeImage.from_depth(depth, gr.Pinhole(400, 400, 104, 100), scale=1), device=device)
    return _tables([scene])


def sparse(device):
    """A panorama of a room in which every other column is missing, so that its returns are gathered into bins."""
    up, around = np.radians(np.mgrid[-40:40:2, -180:180:1])
    rays = np.dstack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)]) + 1e-9
    reach = (np.array([3000, 2500, 1400]) / abs(rays)).min(axis=2) + np.random.default_rng(0).normal(0, 2, up.shape)
    reach[:, 1::2] = np.nan
    panorama = gr.RangeImage(reach.astype(np.float32), 1.0, gr.Spherical(-180, 1, -40, 2))
    return _tables([gr.segment(panorama, device=device)])


@functools.cache
def _library():
    return gr.teach({"part": PART, "seen": [_scan("depth", 130)]}, device="cpu")


def meshes(device):
    mesh = gr.Mesh.of(PART)
    renderings = [
        gr.render(mesh, gr.view(mesh, c, SHAPE, (25, -20, 10)), c, SHAPE, device=device) for c in (PINHOLE, PARALLEL)
    ]
    return _truths(renderings)


def recognition(device):
    """A batch: a part on its floor as a camera and as a height map see it, and one afloat, which needs voting."""
    library, scenes = gr.Library(_library().objects, _library().rules), []
    for camera, turns, table in (
        (PINHOLE, (180, 0, 25), TABLE),
        (PARALLEL, (180, 0, 25), TABLE),
        (PINHOLE, (25, -20, 60), None),
    ):
        pose = gr.view(PART, camera, SHAPE, turns, distance=TABLE - 30)
        image = gr.render(PART, pose, camera, SHAPE, noise=0.1, table=table, device="cpu").image
        scenes.append(gr.segment(image, device="cpu"))
    results = []
    for (found,) in gr.recognize_all(scenes, library, device=device):
        assert "part" in (found.name, found.runner_up)
        pose = found.best_fit.pose if found.pose is None else found.pose
        results += [pose, found.mask, np.array(found.mismatch)]
    return results


@functools.cache
def _block_library():
    return gr.teach({"block": BLOCK}, device="cpu")


def inspection(device):
    """A block with a burr, under a camera and in a height map, in one batch. Only inspection runs on the device.

    The block is symmetric, so its other poses are tried too.
    """
    library, scenes = _block_library(), []
    for camera in (PINHOLE, PARALLEL):
        pose = gr.view(BLOCK, camera, SHAPE, (180, 0, 25), distance=TABLE - 12)
        image = gr.render(BLOCK, pose, camera, SHAPE, noise=0.1, table=TABLE, device="cpu").image
        image.samples[36:39, 61:64] -= 2
        scenes.append(gr.segment(image, device="cpu"))
    detections = [gr.recognize(scene, library, device="cpu") for scene in scenes]
    parts = [found[0] for found in Inspector(library, device=device).inspect(find_foreground(scenes), detections)]
    assert all(part.defects for part in parts)
    return [array for part in parts for array in (part.pose, part.deviation, part.anomaly, np.array(part.coverage))]


def foreground(device):
    """A batch under a profiler and one under a camera, with a scan of the empty scene and without."""
    profiler, random, results = Profiler(shape=SHAPE), np.random.default_rng(0), []
    parts = np.zeros(SHAPE)
    parts[20:45, 30:60] = 8
    spikes = (random.random(SHAPE) < 0.01) * random.uniform(-10, 10, SHAPE)
    profiles = [
        profiler.image(profiler.measure(heights, random) + spikes) for heights in (parts, parts[::-1], 0 * parts)
    ]
    for *scans, empty in (profiles, [_scan("depth", turn) for turn in (10, 130, None)]):
        for background in (None, empty):
            scenes = gr.segment_all(scans, background=background, device=device if background is None else "cpu")
            for found in find_foreground(scenes, resolve_device(device)):
                assert found.has_background
                results += [found.classes, found.regions[0].mask]
    return results


@functools.cache
def _library_of_good_scans():
    return gr.teach({"part": [_lying(PINHOLE, turn) for turn in range(0, 360, 72)]}, device="cpu")


def _lying(camera, turn):
    pose = gr.view(PART, camera, SHAPE, (180, 0, turn), distance=TABLE - 30)
    return gr.render(PART, pose, camera, SHAPE, noise=0.1, table=TABLE, seed=turn, device="cpu").image


def good_scans(device):
    """A part with a burr against five good scans, under a camera and in a height map, in one batch."""
    library, images = _library_of_good_scans(), [_lying(camera, 25) for camera in (PINHOLE, PARALLEL)]
    known = library.objects[0]
    known = dataclasses.replace(known, good_scans=dataclasses.replace(known.good_scans))  # with nothing on a device
    parts = []
    for image in images:
        image.samples[34:39, 48:53] -= 2
        (foreground,) = find_foreground([gr.segment(image, device="cpu")])
        parts.append(PlacedPart(foreground, foreground.regions[0], known, known.models[0], np.eye(4)))
    comparisons = compare_with_samples(parts, resolve_device(device))
    assert all(one.objection is None and one.anomaly.any() for one in comparisons)
    return [array for one in comparisons for array in (one.anomaly, one.deviation, one.nominal_depth)]


CONFIGS = {
    "local": lambda: gr.Config(),
    "hoffman": lambda: gr.Config.hoffman(),
    "kmeans": lambda: gr.Config(clustering="kmeans"),
}
SEGMENTING_JOBS = [  # the settings, the kind of scan, and whether there is a background scan
    ("local", "depth", False),
    ("local", "depth", True),
    ("local", "height", False),
    ("local", "height", True),
    ("hoffman", "depth", False),
    ("hoffman", "height", True),
    ("kmeans", "depth", False),
    ("kmeans", "height", True),
]
WORKLOADS = {
    "meshes": meshes,
    "foreground": foreground,
    "recognition": recognition,
    "inspection": inspection,
    "good-scans": good_scans,
    "blurred": blurred,
    "sparse": sparse,
    "rendering": rendering,
    "stages": stage_images,
    "cloud": cloud,
    "detached": detached,
} | {
    f"{name}-{kind}{'-background' * background}": functools.partial(_segment, CONFIGS[name], kind, background)
    for name, kind, background in SEGMENTING_JOBS
}
