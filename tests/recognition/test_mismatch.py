"""Which unexplained faces count against a fit."""

import numpy as np
import pytest

from gpurange.recognition.mismatch import OVERFLOW, Assessment, Contacts, unexplained_cells
from gpurange.recognition.region_image import CONCAVE, CONVEX, FIRST_FACE, Border
from gpurange_kernels.runtime.records import width
from gpurange_kernels.verify import APART, EDGE, HIDDEN, MATCH


def contacts_of(cells, side=0.0, beneath=0.0, below_foot=0.0, tops_a_stack=False):
    return Contacts(*(np.zeros(len(cells)) + lengths for lengths in (side, beneath, below_foot)), tops_a_stack)


def fit_to_the_first_face(cells, blurred=0.0):
    """The tallies and the assessment of a fit that matches all of it, and nothing else."""
    tallies = np.zeros((len(cells), OVERFLOW + 1), np.int64)
    tallies[FIRST_FACE, MATCH] = cells[FIRST_FACE]
    blank = Assessment._make(np.zeros(width(Assessment)).tolist())
    return tallies, blank._replace(matched=float(cells[FIRST_FACE]), outside_weight=1.0, blurred=blurred)


@pytest.mark.parametrize(
    ("pieces", "area", "contact", "counted"),
    [
        (1, 800, 96, 800),  # a flange
        (8, 100, 12, 800),  # the same, broken into short faces
        (8, 100, 0, 0),  # neighbours that are clear of the part
        (2, 3000, 12, 0),  # neighbours that touch it
    ],
)
def test_a_narrow_band_along_a_parts_side_counts_against_it(pieces, area, contact, counted):
    cells = np.array([0] * FIRST_FACE + [6000] + [area] * pieces)
    contacts = contacts_of(cells, side=[0] * (FIRST_FACE + 1) + [contact] * pieces)
    tallies, fit = fit_to_the_first_face(cells)
    borders = np.zeros((0, width(Border)), np.int64)
    assert unexplained_cells(tallies, fit, cells, borders, np.zeros_like(cells), contacts) == counted


@pytest.mark.parametrize(
    ("kind", "outcome", "counted"), [(CONCAVE, HIDDEN, 100), (CONCAVE, APART, 0), (CONVEX, APART, 0)]
)
def test_in_a_heap_only_a_face_that_stands_on_a_sharp_match_counts_against_it(kind, outcome, counted):
    cells = np.array([0] * FIRST_FACE + [300, 100, 5000])
    tallies, fit = fit_to_the_first_face(cells)
    tallies[FIRST_FACE + 1, outcome] = 100
    borders = np.array([Border(FIRST_FACE, FIRST_FACE + 1, kind, 25)])
    assert unexplained_cells(tallies, fit, cells, borders, np.zeros_like(cells), contacts_of(cells)) == counted


@pytest.mark.parametrize(
    ("kind", "blurred", "touching", "on_others", "counted"),
    [
        pytest.param(CONVEX, 0.3, 25, 0, 100, id="the rest of a longer object"),
        pytest.param(CONVEX, 0.05, 25, 0, 0, id="beside a sharp match"),
        pytest.param(CONCAVE, 0.3, 25, 0, 0, id="a neighbour in a crease"),
        pytest.param(CONVEX, 0.3, 0, 0, 0, id="a neighbour below a rounded step"),
        pytest.param(CONVEX, 0.3, 25, 100, 0, id="a wall that it leans on"),
    ],
)
def test_in_a_heap_a_face_that_continues_a_coarse_match_counts_against_it(kind, blurred, touching, on_others, counted):
    cells = np.array([0] * FIRST_FACE + [300, 100, 5000])
    tallies, fit = fit_to_the_first_face(cells, blurred)
    borders = np.array([Border(FIRST_FACE, FIRST_FACE + 1, kind, 25), Border(FIRST_FACE + 1, 0, CONCAVE, on_others)])
    contacts = contacts_of(cells, side=[0] * FIRST_FACE + [0, touching, 0])
    assert unexplained_cells(tallies, fit, cells, borders, np.zeros_like(cells), contacts) == counted


@pytest.mark.parametrize(
    ("kind", "low_wall", "low_face", "tops_a_stack", "counted"),
    [
        (CONCAVE, 0, 0, False, 0),  # what the part lies on
        (CONCAVE, 0, 50, False, 0),  # the same, across a gap
        (CONCAVE, 50, 0, False, 0),  # the same, where a wall of that is flush with the part's
        (CONCAVE, 50, 50, False, 400),  # the floor of a hole that is deeper than the part
        (CONCAVE, 50, 50, True, 400),
        (CONVEX, 0, 50, False, 400),  # a wall that is taller than the part's
        (CONVEX, 0, 50, True, 0),
    ],
)
def test_a_face_under_a_part_counts_only_if_the_part_goes_on_into_it(kind, low_wall, low_face, tops_a_stack, counted):
    cells, none = np.array([0] * FIRST_FACE + [6000, 400]), [0] * FIRST_FACE
    tallies, fit = fit_to_the_first_face(cells)
    contacts = contacts_of(
        cells, beneath=[*none, 0, 50], below_foot=[*none, low_wall, low_face], tops_a_stack=tops_a_stack
    )
    borders = np.array([Border(FIRST_FACE, FIRST_FACE + 1, kind, 50)])
    assert unexplained_cells(tallies, fit, cells, borders, np.zeros_like(cells), contacts) == counted


def test_a_boss_counts_though_most_of_its_wall_is_too_near_an_edge_to_tell():
    cells, wall, top = np.array([0] * FIRST_FACE + [6000, 100, 400]), FIRST_FACE + 1, FIRST_FACE + 2
    tallies, fit = fit_to_the_first_face(cells)
    tallies[wall, EDGE], tallies[wall, HIDDEN], tallies[top, HIDDEN] = 60, 40, 400
    borders = np.array([Border(FIRST_FACE, wall, CONCAVE, 40), Border(wall, top, CONVEX, 40)])
    assert unexplained_cells(tallies, fit, cells, borders, np.zeros_like(cells), contacts_of(cells)) == 440
