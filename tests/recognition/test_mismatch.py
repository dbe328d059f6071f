"""Which unexplained faces count against a fit."""

import numpy as np
import pytest

from gpurange.recognition.mismatch import OVERFLOW, Assessment, unexplained_cells
from gpurange.recognition.region_image import CONCAVE, CONVEX, FIRST_FACE, Border
from gpurange_kernels.runtime.records import width
from gpurange_kernels.verify import MATCH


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
    contacts = np.array([0.0] * (FIRST_FACE + 1) + [contact] * pieces)
    tallies = np.zeros((len(cells), OVERFLOW + 1), np.int64)
    tallies[FIRST_FACE, MATCH] = 6000
    fit = Assessment._make(np.zeros(width(Assessment)).tolist())._replace(matched=6000.0, outside_weight=1.0)
    borders = np.zeros((0, width(Border)), np.int64)
    assert unexplained_cells(tallies, fit, cells, borders, np.zeros_like(cells), contacts) == counted


@pytest.mark.parametrize(("kind", "blurred", "counted"), [(CONVEX, 0.3, 100), (CONCAVE, 0.3, 0), (CONVEX, 0.05, 0)])
def test_in_a_heap_a_face_that_continues_a_coarse_match_counts_against_it(kind, blurred, counted):
    cells = np.array([0] * FIRST_FACE + [300, 100, 5000])
    tallies = np.zeros((len(cells), OVERFLOW + 1), np.int64)
    tallies[FIRST_FACE, MATCH] = 300
    fit = Assessment._make(np.zeros(width(Assessment)).tolist())
    fit = fit._replace(matched=300.0, outside_weight=1.0, blurred=blurred)
    borders = np.array([Border(FIRST_FACE, FIRST_FACE + 1, kind, 25)])
    assert unexplained_cells(tallies, fit, cells, borders, np.zeros_like(cells), np.zeros(len(cells))) == counted
