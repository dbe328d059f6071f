"""Background removal against a scan of the empty scene (Hoffman, section 2.3)."""

from gpurange_kernels.points import is_number
from gpurange_kernels.roughness import band_of, reach
from gpurange_kernels.runtime.language import MARGIN, NAN, Array, cells, pick, pixels, u8, unroll

_TOLERANCE = 1.5  # roughnesses: 2.5 standard deviations, as in the thesis
_LEAST_TOLERANCE = 1 / 16  # pixel pitches


def _tolerance(depth: float, roughness: Array, spacing: Array, central: bool, f: int) -> float:
    noisy, least = _TOLERANCE * roughness[f, band_of(depth, central)], _LEAST_TOLERANCE * spacing[f]
    return pick(noisy > least, noisy, least) * reach(depth, central)


def sample_offsets(
    depth: Array, reference: Array, roughness: Array, spacing: Array, central: bool, stride: int, samples: Array
) -> None:
    """samples: (frames, 2, rows, cols), the depth behind the one reference frame and the tolerance on it."""
    for f, row, col in cells(samples.shape[0], samples.shape[2], samples.shape[3]):
        y, x = MARGIN + row * stride, MARGIN + col * stride
        samples[f, 0, row, col] = depth[f, y, x] - reference[0, y, x]
        samples[f, 1, row, col] = _tolerance(depth[f, y, x], roughness, spacing, central, f)


def mark_foreground(
    raw: Array,
    depth: Array,
    reference: Array,
    shifts: Array,
    roughness: Array,
    spacing: Array,
    central: bool,
    foreground: Array,
) -> None:
    """A return is foreground unless it matches the shifted reference."""
    for f, y, x in pixels(depth):
        z = depth[f, y, x]
        empty, tolerance = reference[0, y, x] + shifts[f], _tolerance(z, roughness, spacing, central, f)
        # Smoothing drags the background in the notches of an outline toward the object.
        at_step = False
        for dy in unroll(range(-2, 3)):
            for dx in unroll(range(-2, 3)):
                at_step = at_step | (empty - raw[f, y + dy, x + dx] > 6.0 * tolerance)
        dragged = at_step & (abs(raw[f, y, x] - empty) < 3.0 * tolerance)
        matches = (abs(z - empty) < tolerance) | dragged
        foreground[f, y, x] = u8(pick(matches, False, is_number(z)))


def keep_labelled(labels: Array, depth: Array) -> None:
    for f, y, x in pixels(depth):
        depth[f, y, x] = pick(labels[f, y, x] > 0, depth[f, y, x], NAN)
