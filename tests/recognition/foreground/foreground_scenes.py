"""Scans of belts and tables with known objects, and checks of the regions found in them."""

import dataclasses

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive
from gpurange.recognition.foreground import find_foreground
from gpurange.synthetic.supports import Profiler, open_bin

LONGEST = 70
PROFILER = Profiler()
STILL = Profiler(crown=0, unevenness=0, rail_height=0, shake=0, bounce=0, camera_angle=0)
BELTS = {
    "usual": {},
    "sagging": {"crown": -3},
    "troughed": {"crown": -25, "rail_height": 0},
    "bouncing": {"bounce": 2.0, "bounce_length": 25},
    "swelling": {"bounce": 1.0, "bounce_length": 150},
    "shaking": {"shake": 0.3},
    "noisy": {"noise": 0.3},
    "black": {"black": True, "rail_height": 0},
    "black between rails": {"black": True},
    "ideal": dataclasses.asdict(STILL) | {"noise": 0},
}


def foreground_of(image, background=None, longest=LONGEST):
    return find_foreground([gr.segment(image, background=background, device="cpu")], longest=longest)[0]


def masks(foreground):
    found = np.zeros((len(foreground.regions), *foreground.image.shape), bool)
    for mask, region in zip(found, foreground.regions, strict=True):
        mask[region.window] = region.mask
    return found


def assert_objects(foreground, truth, overlap=0.95):
    """There is one region for each connected object of the true mask, and no other."""
    objects, count = ndimage.label(truth, np.ones((3, 3)))
    found = masks(foreground)
    assert len(found) == count
    for label in range(1, count + 1):
        seen = (objects == label) & foreground.image.valid
        assert max((mask & seen).sum() / (mask | seen).sum() for mask in found) > overlap


def assert_only(foreground, truth):
    """The regions hold the true mask. Objects with only missing returns between them may share one."""
    found, truth = masks(foreground).any(0), truth & foreground.image.valid
    assert (found & truth).sum() > 0.97 * (found | truth).sum()


def blocks(*boxes, shape=PROFILER.shape):
    """Of (top, bottom, left, right, height)."""
    heights = np.zeros(shape)
    for top, bottom, left, right, height in boxes:
        heights[top:bottom, left:right] = height
    return heights


def profiled(parts, seed=0, **changes):
    profiler = dataclasses.replace(PROFILER, **changes)
    return profiler.image(profiler.measure(parts, np.random.default_rng(seed)))


TWO = blocks((40, 110, 150, 250, 12), (200, 250, 20, 90, 6))  # the second slides along a rail


CAMERA, SHAPE = gr.Pinhole(520, 520, 159.5, 119.5), (240, 320)
BIN = open_bin(230, 170, 70, wall=6)


def box(length, width, height, x=0, y=0, z=0):
    return gr.Solid("box", (Primitive("box", (length, width, height), at=(x, y, z + height / 2)),))


def seen(*solids, tilt=12, noise=0.15, relief=0, table=True, seed=0, camera=CAMERA):
    """The image of solids on a table 520 mm away, and each one's true mask."""
    middle = (0, 0) if camera.central else (160 * camera.dx, 120 * camera.dy)
    view = rigid(Rotation.from_euler("x", 180 - tilt, degrees=True).as_matrix(), (*middle, 520))
    plane = gr.Plane(tuple(view[:3, 3]), tuple(view[:3, 2])) if table else None
    truth = gr.render(solids, [view] * len(solids), camera, SHAPE, table=plane, device="cpu")
    depth = truth.depth + relief + np.random.default_rng(seed).normal(0, noise, SHAPE)
    return gr.RangeImage(depth.astype(np.float32), 1.0, camera), [truth.mask(n) for n in range(len(solids))]
