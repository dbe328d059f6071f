"""The cleats of a belt under a profiler: like ribs across its whole width, which move with it.

One scan cannot tell a cleat from a bar that lies across the belt, so a rib is an object unless more is known. It is a
cleat if the scan of the empty belt has one like it, in any place, or if a stream has shown such ribs at a steady pitch.
"""

from collections.abc import Sequence

import numpy as np

from gpurange.recognition.foreground.parameters import MOST_BOW
from gpurange.recognition.foreground.profiler import Belt
from gpurange.recognition.foreground.ribs import Rib, find_ribs, runs_of
from gpurange.recognition.foreground.stored_depths import StoredDepths
from gpurange.segmentation.scene import Scene
from gpurange_kernels.foreground import CELL, OBJECT, SUPPORT
from gpurange_kernels.runtime.language import MARGIN, Array


def _is_one_of(rib: Rib, cleats: Sequence[Rib], rows: int) -> bool:
    """Whether it is like one of them, or like the piece of one that an end of a scan of so many rows would leave."""
    is_cut_off = rib.start == 0 or rib.stop == rows
    return any(rib.is_like(cleat) or (is_cut_off and rib.fits_in(cleat)) for cleat in cleats)


def remove_cleats(
    classes: Array, counts: Array, scene: Scene, belt: Belt, cleats: Sequence[Rib], least_breadth: float
) -> None:
    """Make support of each rib that is like one of the `cleats`, and unbroken for over `least_breadth` millimetres.

    `classes` and `counts` are one frame's of `Classified`. A part that lies against a cleat keeps its faces.
    """
    scan, face_pixels = StoredDepths.of(scene.image), scene.face_table["pixels"]
    unpadded = classes[MARGIN : MARGIN + scan.values.shape[0], MARGIN : MARGIN + scan.values.shape[1]]
    bow = MOST_BOW * belt.pitch * len(belt.section)  # a stiff cleat does not follow the belt's crown
    for rib in find_ribs(belt.motion):
        if not _is_one_of(rib, cleats, len(scan.values)):
            continue
        rows = rib.blurred_rows
        depths = scan.values[rows] * scan.scale  # before any negation, since the values may be unsigned
        heights = -depths - belt.section - belt.motion.offsets[rows, None]
        labels, on_rib = scene.labels[rows], (unpadded[rows] == OBJECT) & (heights < rib.height + rib.tolerance + bow)
        is_mostly_on_rib = 2 * np.bincount(labels[on_rib], minlength=len(face_pixels) + 1) > np.append(0, face_pixels)
        on_rib &= is_mostly_on_rib[labels]  # this holds for label 0, the pixels on no face
        if np.diff(runs_of(on_rib.any(0))).max(initial=0) * belt.pitch > least_breadth:
            unpadded[rows][on_rib] = SUPPORT
            y, x = np.nonzero(on_rib)
            np.subtract.at(counts[0], ((rows.start + y) // CELL, x // CELL), 1)
            np.add.at(counts[1], ((rows.start + y) // CELL, x // CELL), 1)
