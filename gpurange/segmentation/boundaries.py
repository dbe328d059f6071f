"""From the borders between patches to the table of boundaries between faces."""

import math

import numpy as np

from gpurange.segmentation import tables
from gpurange.segmentation.graph import Borders, Graph, PerPatch, meeting_place
from gpurange.segmentation.pairs import PairSums, distinct_pairs
from gpurange.segmentation.parameters import LEAST_CREASE
from gpurange.segmentation.primitives import Shapes, seen_normal, waviness
from gpurange.segmentation.tables import CREASE, FREE_FORM, JUMP, SMOOTH
from gpurange_kernels.borders import Border
from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import In, columns
from gpurange_kernels.union_find import Pairs, find_root
from gpurange_kernels.vectors import dot


def boundary_table(graph: Graph, shapes: Shapes, face_of: PerPatch, noise: NoiseModel, borders: PairSums) -> Array:
    """`noise` is the model under which the borders were summed."""
    turns, bent = _sum_turns(graph, shapes, noise, borders.pairs, borders.sums)
    faces, boundary_of = distinct_pairs(face_of[borders.pairs])
    sums = columns(Border, borders.sums)
    summands = sums.jumps, sums.contacts, sums.ridges, turns
    jumps, contacts, ridges, turns = (np.bincount(boundary_of, values, len(faces)) for values in summands)
    gaps = np.zeros(len(faces), np.int32)
    np.maximum.at(gaps, boundary_of, sums.gap.astype(np.int32))
    angles = np.copysign(turns / np.maximum(contacts, 1), 2 * ridges - contacts)
    rows = np.zeros((len(faces), 2), tables.BOUNDARY)
    rows["faces"] = faces[:, None]
    jump, meeting = rows[:, 0], rows[:, 1]
    jump["kind"], jump["pixels"], jump["angle"], jump["gap"] = JUMP, jumps, np.nan, gaps.view(np.float32)
    meeting["kind"] = np.where(abs(angles) < max(math.degrees(LEAST_CREASE), bent), SMOOTH, CREASE)
    meeting["pixels"], meeting["angle"] = contacts, angles
    # A few pixels of the other kind are only the corner where the boundary ends.
    kept = rows["pixels"] >= np.maximum(5, rows["pixels"][:, ::-1] // 8)
    kept[np.arange(len(faces)), (contacts >= jumps).astype(int)] = True
    return rows[kept]


@host
def _sum_turns(
    graph: Graph, shapes: In[Shapes], noise: NoiseModel, pairs: In[Pairs], borders: In[Borders]
) -> tuple[Array, float]:
    """Each border's angle times its length; and the sensor's waviness. Both in degrees."""
    turns = np.zeros(len(pairs))
    for border in range(len(pairs)):
        if borders[border].contacts > 0:
            place = meeting_place(noise, borders, border)
            one = _normal_near(graph, shapes, pairs[border, 0], place)
            other = _normal_near(graph, shapes, pairs[border, 1], place)
            turns[border] = math.degrees(math.acos(max(min(dot(one, other), 1.0), -1.0))) * borders[border].contacts
    return turns, math.degrees(waviness(graph))


@borrowing
def _normal_near(graph: Graph, shapes: Shapes, patch: int, place: Vector) -> Vector:
    g = find_root(graph.parents, patch)
    return graph.planes[patch].normal if shapes[g].shape.kind == FREE_FORM else seen_normal(shapes, g, place)
