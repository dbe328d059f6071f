"""What the host learns of the labelled pixels of each patch."""

from gpurange_kernels.matrices import added, outer
from gpurange_kernels.noise import PIXEL_AREA
from gpurange_kernels.patches import CROSSWISE, LENGTHWISE, NORMAL, ORIGIN, PATCH_WEIGHT
from gpurange_kernels.points import is_number, point_at, sight_line
from gpurange_kernels.region_moments import SUMS, add_to_sums, reach_of, region_of, widened
from gpurange_kernels.runtime.language import Array, atomic_add, cells, f32, f64, float_bits, i32, i64, pick, unroll
from gpurange_kernels.tiles import TILE, TILE_PIXELS, Moments, centred, tile_moments
from gpurange_kernels.vectors import dot, double, minus, plus, triple_at

BINS = 9
"""A patch is summed in 3 x 3 parts, along its principal axes, so that the host can see it curve."""
AREA, BIN_COLUMNS = SUMS, SUMS + 1
SUBPIXELS = 1024.0
"""Areas and places are summed in this fraction of the frame's typical pixel."""
_MIXED = -1
_STRIP = 16


def find_whole_tiles(depth: Array, labels: Array, whole: Array) -> None:
    """The label that all of a tile's returns have, or -1."""
    for f, ty, tx in cells(labels.shape[0], labels.shape[1] // TILE, labels.shape[2] // TILE):
        least, greatest = i32(2**31 - 1), i32(0)
        for i, j in unroll(TILE_PIXELS):
            label = labels[f, ty * TILE + i, tx * TILE + j]
            least = pick(is_number(depth[f, ty * TILE + i, tx * TILE + j]) & (label < least), label, least)
            greatest = pick(label > greatest, label, greatest)
        whole[f, ty, tx] = pick(least < greatest, i32(_MIXED), greatest)


def sum_patches(
    depth: Array,
    rays: Array,
    central: bool,
    labels: Array,
    whole: Array,
    moments: Array,
    squares: Array,
    footprints: Array,
    noise: Array,
    patches: Array,
    diagonal: float,
    bins: Array,
) -> None:
    """bins: (frames * patches a frame * BINS, BIN_COLUMNS), zeroed. `squares` has the moments of 2 x 2 tiles."""
    for f, y, x in cells(labels.shape[0], labels.shape[1] // (2 * TILE), labels.shape[2] // (2 * TILE)):
        label, footprint = whole[f, 2 * y, 2 * x], footprints[min(f, footprints.shape[0] - 1), y, x]
        alike = (
            (whole[f, 2 * y, 2 * x + 1] == label)
            & (whole[f, 2 * y + 1, 2 * x] == label)
            & (whole[f, 2 * y + 1, 2 * x + 1] == label)
        )
        if alike & (label >= 0):
            if label > 0:
                _add_piece(tile_moments(squares, f, y, x), label, footprint, central, noise, patches, diagonal, f, bins)
            continue
        for quarter in range(4):
            ty, tx = 2 * y + (quarter >> 1), 2 * x + (quarter & 1)
            label, left = whole[f, ty, tx], 0
            if label == _MIXED:
                left = 0xFFFF ^ _matching(labels, f, ty, tx, i32(0))
            while label > 0 or left > 0:
                piece = tile_moments(moments, f, ty, tx)
                if left > 0:
                    first = lowest_bit(left)
                    label = labels[f, ty * TILE + (first >> 2), tx * TILE + (first & 3)]
                    chosen = _matching(labels, f, ty, tx, label)
                    piece, left = _piece(depth, rays, central, f, ty, tx, chosen), left ^ chosen
                _add_piece(piece, label, footprint, central, noise, patches, diagonal, f, bins)
                label = i32(0)


def lowest_bit(bits: int) -> int:
    return (float_bits(f32(bits & -bits)) >> 23) - 127


def _matching(labels: Array, f: int, ty: int, tx: int, label: int) -> int:
    """A bit for each pixel of a tile that has this label."""
    bits = 0
    for bit, (i, j) in unroll(enumerate(TILE_PIXELS)):
        bits |= pick(labels[f, ty * TILE + i, tx * TILE + j] == label, 1 << bit, 0)
    return bits


def _piece(depth: Array, rays: Array, central: bool, f: int, ty: int, tx: int, bits: int) -> Moments:
    bit = lowest_bit(bits)
    origin, count = point_at(depth, rays, central, f, ty * TILE + (bit >> 2), tx * TILE + (bit & 3)), 1.0
    first, second = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    bits &= bits - 1
    while bits > 0:
        bit = lowest_bit(bits)
        offset = minus(point_at(depth, rays, central, f, ty * TILE + (bit >> 2), tx * TILE + (bit & 3)), origin)
        count, first, second = count + 1.0, plus(first, offset), added(second, outer(offset))
        bits &= bits - 1
    centroid, covariance = centred(count, origin, first, second)
    return count, centroid, covariance


def _add_piece(
    piece: Moments,
    label: int,
    footprint: float,
    central: bool,
    noise: Array,
    patches: Array,
    diagonal: float,
    f: int,
    bins: Array,
) -> None:
    patch, (count, centroid, _) = f * (patches.shape[0] // noise.shape[0]) + label, piece
    origin = triple_at(patches, patch, ORIGIN)
    offset = minus(centroid, origin)
    part = 3 * _third(dot(offset, triple_at(patches, patch, LENGTHWISE))) + _third(
        dot(offset, triple_at(patches, patch, CROSSWISE))
    )
    row, reach = (
        f * (bins.shape[0] // noise.shape[0]) + label * BINS + part,
        reach_of(noise, f, central, origin, diagonal),
    )
    add_to_sums(
        bins,
        row,
        widened(region_of(noise, f, central, piece)),
        f64(patches[patch, PATCH_WEIGHT]),
        double(origin),
        reach,
    )
    facing = max(abs(dot(triple_at(patches, patch, NORMAL), sight_line(centroid, central))), 0.01)
    area = count * footprint * pick(central, dot(centroid, centroid), 1.0) / (facing * noise[f, PIXEL_AREA])
    atomic_add(bins[row, AREA], i64(min(area * SUBPIXELS + 0.5, 1e15)))


def _third(deviations: float) -> int:
    return pick(deviations > -0.55, 1, 0) + pick(deviations > 0.55, 1, 0)


def count_pixels(labels: Array, counts: Array) -> None:
    """counts: (frames, patches), zeroed."""
    for f, y, strip in cells(labels.shape[0], labels.shape[1], labels.shape[2] // _STRIP):
        first, differing = labels[f, y, strip * _STRIP], i32(0)
        for j in unroll(range(_STRIP)):
            differing = i32(differing | (labels[f, y, strip * _STRIP + j] ^ first))
        if differing == 0:
            atomic_add(counts[f, first], i32(_STRIP))
        else:
            for j in unroll(range(_STRIP)):
                atomic_add(counts[f, labels[f, y, strip * _STRIP + j]], i32(1))


def write_faces(labels: Array, face_of: Array, margin: int, faces: Array) -> None:
    """Label by face, leaving out this much of the margin."""
    for f, y, x in cells(faces.shape[0], faces.shape[1], faces.shape[2]):
        faces[f, y, x] = face_of[f, labels[f, y + margin, x + margin]]
