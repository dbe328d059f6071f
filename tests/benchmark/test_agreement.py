"""The comparison of two devices' results, with faults planted in one of them."""

import types

import numpy as np
import pytest

from gpurange.benchmark.agreement import face_agreement, first_difference


def ten_faces():
    """A floor, and nine small faces that cover 2% of it."""
    labels = np.ones((200, 220), np.int32)
    for number in range(9):
        labels[20:30, 20 * number + 10 : 20 * number + 20] = number + 2
    return labels


def result(labels=None, area=1.0, name="nut", shift=0.0):
    faces = np.array([(area, np.nan)], [("area", float), ("radius", float)])
    scene = types.SimpleNamespace(labels=ten_faces() if labels is None else labels, face_table=faces)
    return types.SimpleNamespace(scene=scene, detections=[types.SimpleNamespace(name=name, pose=np.eye(4) + shift)])


def test_other_numbers_and_a_few_border_pixels_are_alike():
    renumbered = 11 - ten_faces()
    assert face_agreement(ten_faces(), renumbered) == 1
    renumbered[20, :] = renumbered[0, 0]
    assert face_agreement(ten_faces(), renumbered) == pytest.approx(0.91, abs=0.001)
    assert first_difference(result(), result(renumbered), exact=False) is None


@pytest.mark.parametrize(
    "fault",
    [np.ones_like, lambda labels: np.minimum(labels, 2), lambda labels: np.where(labels > 7, 0, labels)],
    ids=["all merged", "the small ones merged", "three lost"],
)
def test_merged_or_lost_faces_are_not_alike(fault):
    right, wrong = result(), result(fault(ten_faces()))
    assert first_difference(right, wrong, exact=False) == first_difference(wrong, right, exact=False) == "faces"


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({}, None),
        ({"labels": 11 - ten_faces()}, "labels"),
        ({"area": 1 + 1e-12}, "faces"),
        ({"name": None}, "names"),
        ({"shift": 0.01}, "poses"),
    ],
)
def test_an_exact_comparison_names_what_differs(change, what):
    assert first_difference(result(), result(**change), exact=True) == what
