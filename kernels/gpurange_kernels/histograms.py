"""Rows of logarithmic bins in a block's scratch memory, for quantiles of variances measured in pixel areas."""

from gpurange_kernels.runtime.language import Array, atomic_add, f32, float_bits, i32, i64, lanes, pick

HISTOGRAM_BINS = 128
_BINS_AN_OCTAVE, _LOWEST_OCTAVE = 4, -14


def clear_histograms(histograms: Array) -> None:
    for cell in lanes(histograms.shape[0] * HISTOGRAM_BINS):
        histograms[cell // HISTOGRAM_BINS, cell % HISTOGRAM_BINS] = 0


def tally(histograms: Array, row: int, value: float) -> None:
    index = (float_bits(abs(value)) >> 21) - (127 + _LOWEST_OCTAVE) * _BINS_AN_OCTAVE
    atomic_add(histograms[row, min(max(index, 0), HISTOGRAM_BINS - 1)], i32(1))


def tallied(histograms: Array, row: int) -> int:
    total = 0
    for index in range(HISTOGRAM_BINS):
        total += histograms[row, index]
    return total


def _position(histograms: Array, row: int, share: float) -> float:
    """A quantile as a fractional bin number; 0 if there are no samples."""
    wanted = share * f32(tallied(histograms, row))
    for index in range(HISTOGRAM_BINS):
        count = f32(histograms[row, index])
        if count > wanted:
            return f32(index) + wanted / count
        wanted -= count
    return 0.0


def quantile(histograms: Array, row: int, share: float) -> float:
    """0 if it falls in the lowest bin."""
    position = _position(histograms, row, share)
    octaves = position / f32(_BINS_AN_OCTAVE)
    value = (1.0 + octaves - f32(i32(octaves))) * f32(i64(1) << i32(octaves)) / f32(1 << -_LOWEST_OCTAVE)
    return pick(position < 1.0, 0.0, value)


def dispersion(histograms: Array, row: int) -> float:
    """The summed distance from the median, in bins, capped so that edges and flat terraces weigh little."""
    middle, total = _position(histograms, row, 0.5), 0.0
    for index in range(HISTOGRAM_BINS):
        total += f32(histograms[row, index]) * min(abs(f32(index) + 0.5 - middle), 10.0)
    return total
