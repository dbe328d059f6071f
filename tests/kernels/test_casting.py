"""The ray caster against marching through the definitions of the primitives."""

import numpy as np
import pytest

import gpurange as gr
from gpurange.geometry.solids import Primitive

SHAPE = (36, 40)
CAMERAS = [gr.Orthographic(3.0, 3.3), gr.Pinhole(70, 66, 19.5, 17)]


def random_solid(random):
    primitives = []
    for shape, cut in zip(
        random.permutation(["box", "sphere", "cylinder", "cone"] * 2), [0, 0, 1, 0, 1, 0, 1, 0], strict=True
    ):
        a, b, c = random.uniform(10, 25, 3).tolist()
        radii = {"box": (0, 0), "cone": (a, b * random.integers(2))}.get(shape, (a, a))
        size = {"box": (2 * a, 2 * b, 2 * c), "sphere": (2 * a,) * 3}.get(shape, (2 * max(radii),) * 2 + (2 * c,))
        at, rotate = random.uniform(-22, 22, 3), random.uniform(-180, 180, 3)
        primitives.append(Primitive(str(shape), size, radii, tuple(at), tuple(rotate), bool(cut)))
    return gr.Solid("random", tuple(primitives))


def inside(solid, points):
    material = np.zeros(points.shape[:-1], bool)
    for primitive in solid.primitives:
        local = (points - primitive.at) @ primitive.pose[:3, :3]
        within = (np.abs(local) <= np.array(primitive.size) / 2).all(-1)
        if primitive.shape == "sphere":
            within &= np.linalg.norm(local, axis=-1) <= primitive.radii[0]
        elif primitive.shape != "box":
            radius = np.interp(local[..., 2] / primitive.size[2], (-0.5, 0.5), primitive.radii)
            within &= np.hypot(local[..., 0], local[..., 1]) <= radius
        material[within] = not primitive.cut
    return material


def marched(solid, pose, image):
    def hit(depth):
        return inside(solid, (image.points_at(depth) - pose[:3, 3]) @ pose[:3, :3])

    far, step = np.full(SHAPE, np.nan), 0.25
    for depth in np.arange(270, 130, -step):
        far[hit(np.full(SHAPE, depth))] = depth
    for _ in range(14):
        step /= 2
        far[hit(far - step)] -= step
    return far


@pytest.mark.parametrize("camera", CAMERAS, ids=["orthographic", "pinhole"])
@pytest.mark.parametrize("seed", range(3))
def test_depth_equals_the_reference(camera, seed):
    random = np.random.default_rng(seed)
    solid = random_solid(random)
    pose = gr.random_view(solid, camera, SHAPE, random, distance=200)
    scan = gr.render(solid, pose, camera, SHAPE, device="cpu")
    expected = marched(solid, pose, scan.image)
    differs = ~np.isclose(scan.depth, expected, rtol=0, atol=2e-3, equal_nan=True)
    assert np.isfinite(expected).sum() > 200
    assert differs.sum() <= 6  # marching steps over the thinnest chords,
    assert not (scan.depth[differs] > expected[differs]).any()  # so it can only see farther
    assert np.isfinite(scan.depth[differs]).all()


@pytest.mark.parametrize("camera", CAMERAS, ids=["orthographic", "pinhole"])
def test_cuda_gives_the_same_bits(cupy, camera):
    solid = random_solid(np.random.default_rng(7))
    pose = gr.random_view(solid, camera, SHAPE, 7, distance=200)
    cpu, cuda = (gr.render(solid, pose, camera, SHAPE, table=215, device=device) for device in ("cpu", "cuda"))
    np.testing.assert_array_equal(cuda.depth, cpu.depth)
    np.testing.assert_array_equal(cuda.labels, cpu.labels)
