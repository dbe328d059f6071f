"""Which sample points a candidate's pose is refined on."""

import numpy as np
import pytest

import gpurange as gr
from gpurange.geometry.solids import Primitive
from gpurange.recognition.candidates import _Known, _Share, _worth_verifying
from gpurange.recognition.hypotheses import Candidates
from gpurange.recognition.sample_points import SamplePoints
from gpurange.recognition.verify import _points_near
from gpurange_kernels.model_tables import Surfaces
from gpurange_kernels.poses import Poses, pose_at
from gpurange_kernels.runtime.device import CPU, host

TOLERANCE = 0.5


@host
def points_near(surfaces: Surfaces, poses: Poses, samples: SamplePoints, is_retry: bool) -> np.ndarray:
    return _points_near(surfaces, 0, pose_at(poses, 0), samples, TOLERANCE, is_retry)


@pytest.fixture(scope="module")
def tables():
    block = gr.Solid("block", (Primitive("box", (44, 30, 14)),))
    return gr.teach({"block": block}, device="cpu").model_tables(CPU)


def row_of_points(count, x, z, normal):
    return [(x, y, z, *normal, 0) for y in np.linspace(-10, 10, count)]


def shifted(*along_x):
    return np.array([np.column_stack([np.eye(3), (x, 0, 0)]) for x in along_x], np.float32)


@pytest.mark.parametrize(
    ("x", "z", "normal", "is_retry", "is_taken"),
    [
        pytest.param(20.5, 0, (1, 0, 0), True, True, id="inside its end"),
        pytest.param(20.5, 0, (1, 0, 0), False, False, id="the same, on a first try"),
        pytest.param(23.5, 0, (1, 0, 0), True, False, id="a wall against its end"),
        pytest.param(24.5, 5.5, (0, 0, 1), True, False, id="the top of a lower neighbour"),
    ],
)
def test_of_another_objects_face_a_retry_takes_only_the_points_that_penetrate(x, z, normal, is_retry, is_taken, tables):
    top, elsewhere = row_of_points(60, 0, 7, (0, 0, 1)), row_of_points(60, 90, 0, normal)
    points = np.array([*top, *row_of_points(10, x, z, normal), *elsewhere], np.float32)
    samples = SamplePoints(points, np.repeat(np.int32([2, 3]), (60, 70)), np.arange(len(points)), 4)
    taken = points_near(tables.surfaces, shifted(0), samples, is_retry)
    np.testing.assert_array_equal(taken[:60], np.arange(60))
    assert len(taken[60:]) in (range(6, 11) if is_taken else [0])  # a few fall between the coarse model's samples


def test_a_candidate_is_a_retry_only_in_the_place_of_a_fit_that_the_sensor_just_saw_through(tables):
    known = _Known(np.zeros(2, np.int32), shifted(0, 100), np.full(2, 0.01), np.array([True, False]))
    candidates = Candidates(np.zeros((3, 1), np.int32), shifted(1, 30, 101)[:, None], np.ones((3, 1), np.float32))
    shares = np.array([_Share(region=0, searches=3, known_fits=2, wants_rivals=0)])
    requests = _worth_verifying(shares, candidates, known, tables.surfaces, tables.symmetries)
    assert requests.takes_penetrating.tolist() == [True, False, False]
