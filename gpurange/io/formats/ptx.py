"""Leica's PTX: for each scan a header of ten lines, then its points column by column in the scanner's frame."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpurange.common.text import open_text
from gpurange.io.raw import Options, Raw, check_header, organized


def scans(path: Path, options: Options) -> Iterator[Raw]:
    with open_text(path) as file:
        lines = filter(str.strip, file)
        while header := list(itertools.islice(lines, 10)):
            if len(header) < 10:
                raise ValueError("a scan's header has fewer than ten lines")
            cols, rows = int(header[0]), int(header[1])
            check_header(rows, cols, rows * cols * len("0 0 0\n"), path.stat().st_size)
            position, matrix = np.array(header[2].split(), float), np.loadtxt(header[6:]).reshape(4, 4).T
            first = next(lines, None)
            check_header(rows, cols, 1, first is not None)
            points = itertools.chain([first or ""], itertools.islice(lines, rows * cols - 1))
            xyz = np.loadtxt(points, usecols=(0, 1, 2), ndmin=2)
            check_header(rows, cols, rows * cols, len(xyz))
            rotation, shift = matrix[:3, :3], matrix[:3, 3]
            # Points that were registered before export come with a unit matrix, and only the position tells.
            viewpoint = position if position.any() and not shift.any() else None
            grid = organized(xyz, cols, rows)
            grid = grid.swapaxes(0, 1) if grid.ndim == 3 else grid
            yield Raw(grid, "cloud", viewpoint=viewpoint, from_laser_scanner=True, rotation=rotation, shift=shift)
