"""From the borders between patches to the table of boundaries between faces."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.segmentation.faces import Groups
from gpurange.segmentation.graph import Borders, PerPatch, meeting_place
from gpurange.segmentation.pairs import PairSums, PairTables, sorted_pairs
from gpurange.segmentation.parameters import LEAST_CREASE
from gpurange.segmentation.primitives import seen_normal
from gpurange.segmentation.sorting import pair_order
from gpurange.segmentation.tables import BOUNDARY, CREASE, FREE_FORM, JUMP, SMOOTH
from gpurange_kernels.components import LabelMaps
from gpurange_kernels.noise import NoiseModel, NoiseTable
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import Axes, In, width
from gpurange_kernels.vectors import dot, double, unit

_CORNER_PIXELS, _CORNER_RATIO = 5, 8  # a stretch with fewer pixels, or so many times shorter than the rest, is a corner


class FaceBorder(NamedTuple):
    """Sums over the borders between the patches of two faces."""

    faces: tuple[float, float]
    contacts: float
    ridges: float
    """The contacts that are convex."""
    turn: float
    """Degrees between the normals, summed over the contacts."""
    jumps: float
    gap: float
    """The greatest jump, in mm."""


FaceBorders = Annotated[Array, Axes("pairs", FaceBorder)]


@host
def boundary_tables(
    groups: In[Groups], face_of: In[LabelMaps], noise: In[NoiseTable], borders: In[PairTables]
) -> list[Array]:
    """A table of `BOUNDARY` for each frame. `noise` has the models under which the borders were summed."""
    tables = []
    for f in range(len(face_of)):
        totals = _sum_by_face(groups, f, face_of[f], noise[f], sorted_pairs(borders, f))
        tables.append(_classify(totals, math.degrees(max(LEAST_CREASE, groups.waviness[f]))))
    return tables


def _sum_by_face(groups: Groups, f: int, face_of: PerPatch, noise: NoiseModel, touching: PairSums) -> FaceBorders:
    """A row for each pair of faces, sorted."""
    patches, faces = touching.pairs, np.empty(touching.pairs.shape, np.int64)
    borders: Borders = touching.sums
    for border in range(len(patches)):
        a, b = face_of[patches[border, 0]], face_of[patches[border, 1]]
        faces[border, 0], faces[border, 1] = min(a, b), max(a, b)
    totals: FaceBorders = np.zeros((len(patches), width(FaceBorder)))
    row = -1
    for border in pair_order(faces):
        a, b, sums = faces[border, 0], faces[border, 1], borders[border]
        if a == 0 or a == b:  # a patch that is in no face lies in the gap between two
            continue
        row += row < 0 or totals[row].faces[0] != a or totals[row].faces[1] != b
        totals[row].faces = a, b
        totals[row].contacts += sums.contacts
        totals[row].ridges += sums.ridges
        totals[row].jumps += sums.jumps
        totals[row].gap = max(totals[row].gap, np.int32(sums.gap).view(np.float32))
        if sums.contacts > 0:
            place = meeting_place(noise, borders, border)
            one = _normal_near(groups, f, patches[border, 0], place)
            other = _normal_near(groups, f, patches[border, 1], place)
            totals[row].turn += math.degrees(math.acos(max(min(dot(one, other), 1.0), -1.0))) * sums.contacts
    return totals[: row + 1]


@borrowing
def _normal_near(groups: Groups, f: int, patch: int, place: Vector) -> Vector:
    g = groups.names[f, patch]
    if groups.shapes[f, g].shape.kind == FREE_FORM:
        return unit(double(groups.surfaces.table[f, patch].shape.axis))
    return seen_normal(groups.shapes[f, :], g, place)


def _classify(totals: FaceBorders, least_crease: float) -> Array:
    """Two faces have a jump, a crease or smooth boundary, or both if the shorter is more than the longer's corner."""
    rows, count = np.zeros(2 * len(totals), BOUNDARY), 0
    for index in range(len(totals)):
        (a, b), contacts, ridges, turn, jumps, gap = totals[index]
        for is_jump in (True, False):
            pixels, others = (jumps, contacts) if is_jump else (contacts, jumps)
            if is_jump != (jumps > contacts) and pixels < max(_CORNER_PIXELS, others // _CORNER_RATIO):
                continue
            row, count = rows[count], count + 1
            row.faces[0], row.faces[1], row.pixels = a, b, pixels
            if is_jump:
                row.kind, row.angle, row.gap = JUMP, math.nan, gap
            else:
                row.angle = math.copysign(turn / max(contacts, 1.0), 2 * ridges - contacts)
                row.kind = SMOOTH if abs(row.angle) < least_crease else CREASE
    return rows[:count].copy()
