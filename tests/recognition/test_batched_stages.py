"""The compiled helpers of the batched stages, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gpurange.recognition.fit_geometry import _eigenvalues, _invert
from gpurange.recognition.ragged import Ragged
from gpurange.recognition.select import count_common
from gpurange.recognition.symmetry import Symmetry


def test_arrays_of_any_layout_and_length_come_back_from_a_ragged():
    arrays = [np.arange(12.0).reshape(4, 3)[::2], np.zeros((0, 3)), np.arange(9, dtype=np.int16).reshape(3, 3).T]
    for ours, theirs in zip(Ragged.of(arrays, np.float32).split(), arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs.astype(np.float32), strict=True)


@pytest.mark.parametrize("values", [(1, 2, 3), (0, 0, 500), (0, 400, 400), (7, 7, 7), (0, 0, 0)])
def test_eigenvalues_of_a_symmetric_matrix(values):
    turn = Rotation.random(random_state=1).as_matrix()
    matrix = turn @ np.diag(values) @ turn.T
    np.testing.assert_allclose(_eigenvalues(tuple(matrix[np.triu_indices(3)])), values, atol=1e-4)


def test_a_positive_definite_matrix_is_inverted():
    rows = np.random.default_rng(0).normal(size=(20, 8))
    matrix = rows.T @ rows
    expected = np.linalg.inv(matrix)
    _invert(matrix)
    np.testing.assert_allclose(matrix, expected, atol=1e-12)


def test_common_cells_are_counted():
    first, second = (np.arange(0, 100, step, dtype=np.int32) for step in (4, 6))
    assert count_common(first, second) == count_common(second, first) == len(range(0, 100, 12))
    assert count_common(first, first[:0]) == 0


def test_a_round_part_is_reported_at_the_least_of_all_its_turns():
    axis, rotation = np.array([2.0, -1, 2]) / 3, Rotation.from_rotvec([0.4, 1.1, -0.7])
    options = rotation * Rotation.from_rotvec(np.outer(np.linspace(0, 2 * np.pi, 3600), axis))
    least = options[int(options.magnitude().argmin())].as_matrix()
    np.testing.assert_allclose(Symmetry(axes=axis[None]).canonical(rotation.as_matrix()), least, atol=2e-3)


def test_angles_allow_for_symmetries():
    others, tilted = np.array([[0, 0, -1.0], [0, 1.0, 0]]), np.array([np.sin(0.3), 0, np.cos(0.3)])
    flipping = Symmetry(rotations=np.array([np.eye(3), np.diag([1.0, -1, -1])]))
    np.testing.assert_allclose(flipping.angles(tilted, others), [0.3, np.pi / 2])
    np.testing.assert_allclose(Symmetry(axes=np.eye(3)[2:]).angles(tilted, others), [np.pi - 0.3, np.pi / 2 - 0.3])
