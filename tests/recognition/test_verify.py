"""Which sample points a candidate's pose is refined on."""

import numpy as np
import pytest

import gpurange as gr
from gpurange.geometry.solids import Primitive
from gpurange.recognition.sample_points import SamplePoints
from gpurange.recognition.verify import _points_near
from gpurange_kernels.model_tables import Surfaces
from gpurange_kernels.poses import Poses, pose_at
from gpurange_kernels.runtime.device import CPU, host

TOLERANCE = 0.5


@host
def points_near(surfaces: Surfaces, poses: Poses, samples: SamplePoints) -> np.ndarray:
    return _points_near(surfaces, 0, pose_at(poses, 0), samples, TOLERANCE)


@pytest.fixture(scope="module")
def surfaces():
    block = gr.Solid("block", (Primitive("box", (44, 30, 14)),))
    return gr.teach({"block": block}, device="cpu").model_tables(CPU).surfaces


def row_of_points(count, x, z, normal):
    return [(x, y, z, *normal, 0) for y in np.linspace(-10, 10, count)]


@pytest.mark.parametrize(
    ("x", "z", "normal", "is_taken"),
    [
        pytest.param(20.5, 0, (1, 0, 0), True, id="sunk into its end"),
        pytest.param(23.5, 0, (1, 0, 0), False, id="a wall against its end"),
        pytest.param(24.5, 5.5, (0, 0, 1), False, id="the top of a lower neighbour"),
    ],
)
def test_of_a_face_that_is_mostly_another_objects_only_points_inside_the_model_are_taken(
    x, z, normal, is_taken, surfaces
):
    top, elsewhere = row_of_points(60, 0, 7, (0, 0, 1)), row_of_points(60, 90, 0, normal)
    points = np.array([*top, *row_of_points(10, x, z, normal), *elsewhere], np.float32)
    samples = SamplePoints(points, np.repeat(np.int32([2, 3]), (60, 70)), np.arange(len(points)), 4)
    taken = points_near(surfaces, np.eye(3, 4, dtype=np.float32)[None], samples)
    np.testing.assert_array_equal(taken[:60], np.arange(60))
    assert len(taken[60:]) in (range(6, 11) if is_taken else [0])  # a few fall between the coarse model's samples
