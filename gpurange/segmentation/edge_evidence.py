"""The turn and the step at each border between two patches, and their sums over the borders between and within groups.

They come from the planes of the small patches on either side, so they hold however a whole group is bowed or curved.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.segmentation.graph import Graph, Links, meeting_place
from gpurange.segmentation.parameters import (
    LOW_STEP,
    LOW_STEP_CONTRAST,
    LOW_STEP_LENGTH,
    LOW_STEP_SHARE,
    LOW_STEP_TURN,
    NULL_STEP,
)
from gpurange_kernels.noise import distance_ratio, frontal_variance, quantisation_at
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, width
from gpurange_kernels.segment_parameters import LEAST_JUMP
from gpurange_kernels.vectors import dot, minus


class Evidence(NamedTuple):
    """Sums over the pixels at which patches meet."""

    contacts: float
    turn: float
    """The angle between their normals, in radians: positive where convex."""
    unsigned_turn: float
    step: float
    """The height of one plane over the other, in standard deviations of the pixels about those planes."""
    step_in_noise: float
    """The same height in standard deviations of the noise, which are smaller where a patch is bowed or rough."""
    parallel: float
    """The contacts at which the patches are about parallel. One that straddles a step is tilted, and shows none."""
    parallel_step: float
    """`step` over those alone, in units of the least that stands out from the steps at the scan's other borders."""


EvidenceTable = Annotated[Array, Axes("rows", Evidence)]


def rate_borders(graph: Graph) -> EvidenceTable:
    """For each border. The step is that of its first patch."""
    table: EvidenceTable = np.zeros((len(graph.pairs), width(Evidence)))
    all_steps = all_contacts = 0.0
    for border in range(len(table)):
        contacts = float(graph.borders[border].contacts)
        if contacts > 0:
            first, second = graph.pairs[border, 0], graph.pairs[border, 1]
            a, b, place = graph.planes[first], graph.planes[second], meeting_place(graph.noise, graph.borders, border)
            change = minus(a.normal, b.normal)
            turn = math.copysign(math.sqrt(dot(change, change)), dot(change, minus(a.point, b.point)))
            step = dot(b.normal, minus(place, b.point)) - dot(a.normal, minus(place, a.point))
            quantum = quantisation_at(graph.noise, distance_ratio(graph.noise, place))
            step = math.copysign(max(abs(step) - 0.5 * quantum, 0.0), step)  # rounding may have moved either plane
            deviation = math.sqrt(a.variance + b.variance)
            parallel = contacts if abs(turn) < LOW_STEP_TURN else 0.0
            table[border] = Evidence(
                contacts=contacts,
                turn=contacts * turn,
                unsigned_turn=contacts * abs(turn),
                step=contacts * step / deviation,
                step_in_noise=contacts * step / math.sqrt(frontal_variance(graph.noise, place)),
                parallel=parallel,
                parallel_step=parallel * step / deviation,
            )
            all_steps, all_contacts = all_steps + abs(table[border].step), all_contacts + contacts
    least_step = max(LOW_STEP, LOW_STEP_CONTRAST * all_steps / max(all_contacts, 1.0))
    for border in range(len(table)):
        table[border].parallel_step /= least_step
    return table


def sum_between(graph: Graph, found: Links, borders: EvidenceTable) -> EvidenceTable:
    """For each link between two groups. The step is that of the smaller."""
    between: EvidenceTable = np.zeros((len(found.ends), width(Evidence)))
    for border in range(len(borders)):
        link = found.of_border[border]
        if link >= 0:
            in_order = graph.parents[graph.pairs[border, 0]] == found.ends[link, 0]
            between[link] = _added(between[link], borders[border], 1.0 if in_order else -1.0)
    return between


def sum_within(graph: Graph, found: Links, borders: EvidenceTable) -> EvidenceTable:
    """For each group, over the borders between those of its patches that are no strays."""
    within: EvidenceTable = np.zeros((len(graph.parents), width(Evidence)))
    on_shape = np.zeros(len(graph.parents), np.bool_)
    for s in range(len(graph.samples)):
        on_shape[graph.patch_of[s]] |= graph.samples[s].trust > 0
    for border in range(len(borders)):
        first, second = graph.pairs[border, 0], graph.pairs[border, 1]
        if found.of_border[border] < 0 and on_shape[first] and on_shape[second]:
            within[graph.parents[first]] = _added(within[graph.parents[first]], borders[border], 0.0)
    return within


def _added(a: Evidence, b: Evidence, sign: float) -> Evidence:
    """`sign` is that with which the steps of `b` count."""
    return Evidence(
        contacts=a.contacts + b.contacts,
        turn=a.turn + b.turn,
        unsigned_turn=a.unsigned_turn + b.unsigned_turn,
        step=a.step + sign * b.step,
        step_in_noise=a.step_in_noise + sign * b.step_in_noise,
        parallel=a.parallel + b.parallel,
        parallel_step=a.parallel_step + sign * b.parallel_step,
    )


def step_cost(edge: Evidence, flat: bool) -> float:
    """A border's mean step, over the highest that is no edge.

    Between `flat` groups a step that is a jump by the noise alone is an edge, however bowed the patches beside it are.
    """
    if not flat:
        return abs(edge.step) / edge.contacts / math.sqrt(LEAST_JUMP)
    return max(abs(edge.step) / NULL_STEP, abs(edge.step_in_noise) / math.sqrt(LEAST_JUMP)) / edge.contacts


def is_low_step(edge: Evidence) -> bool:
    """Whether two surfaces run parallel along a long border, with one above the other all the way.

    A curved shape can slope across such a step, and it is too low for a jump at any one pixel.
    """
    is_long = edge.parallel > max(LOW_STEP_LENGTH, LOW_STEP_SHARE * edge.contacts)
    return is_long and abs(edge.parallel_step) > edge.parallel
