"""Kernels that between them use all of the language, where Python and C++ would most easily part ways."""

import numpy as np

from gpurange_kernels.runtime.language import (
    INF,
    NAN,
    atomic_add,
    atomic_load,
    atomic_max,
    atomic_min,
    atomic_store,
    atomic_swap_if,
    barrier,
    block_max,
    block_min,
    block_sum,
    blocks,
    cells,
    f32,
    f64,
    float_bits,
    i32,
    i64,
    lanes,
    local,
    pick,
    scratch,
    sqrt,
    u8,
    u32,
    unroll,
)

STEPS = ((0, 1), (2, -3))
TENTH = 0.1
WIDTH = 16


def integers(a, b, out):
    for _, _, t in cells(1, 1, len(a)):
        x, y = a[t], b[t]
        out[t, 0], out[t, 1], out[t, 2] = x // y, x % y, x >> 1
        out[t, 3] = x & 1 == 1
        out[t, 4] = i64(x) * y * 6364136223846793005
        out[t, 5] = u32(u32(x) * 2654435761) >> 7
        out[t, 6] = (i64(1) << 40) + (abs(y) % 8 << 3) + 2**33
        out[t, 7] = u8(x) - u8(y) < 0
        out[t, 8] = i32(u8(x)) - u8(y)
        out[t, 9] = min(x, y, 3) - max(x, i64(y)) + ~x
        out[t, 10] = (x > 0) + (y > 0) + (-3 < x <= y) + (not x) + ((x > 0) & ~(y > 0) | (x == y))
        out[t, 11] = u32(x) > y
        out[t, 12] = i64(x) // y + u32(x) % 7 + (u8(x) + u8(y) > y)
        x, y = y, x
        x //= 2
        out[t, 13] = x - y


def mixed_integers(a, b, out):
    for _, i, j in cells(1, len(a), len(b)):
        x, y = a[i], b[j]
        out[0, i, j], out[1, i, j], out[2, i, j] = x + y, x - y, x * y
        out[3, i, j], out[4, i, j], out[5, i, j] = x & y, x ^ y, x >> 1
        out[6, i, j], out[7, i, j], out[8, i, j] = x < y, x - y < 0, (x | y) - x > y
        if y:
            out[9, i, j], out[10, i, j] = x // y, x % y


def floats(a, b, single, double):
    for _, _, t in cells(1, 1, a.shape[0]):
        x, y = a[t], b[t]
        single[t, 0], single[t, 1], single[t, 2] = x * y + TENTH, x / y, sqrt(abs(x))
        single[t, 3], single[t, 4], single[t, 5] = min(x, y), max(x, y), min(max(x, -1.0), 1.0, y)
        single[t, 6] = pick(x > 0, -x, NAN)
        single[t, 7] = f64(x) * y + TENTH
        single[t, 8] = y
        single[t, 8] /= 3.0
        single[t, 9] = f32(float_bits(y) >> 8) if abs(y) < INF else -INF
        single[t, 10] = f32(i32(pick(abs(x) < 1e6, x, 0.0)))
        total = f64(0)
        total += x * TENTH
        total /= y
        double[t, 0], double[t, 1], double[t, 2] = total, sqrt(abs(total)), pick(x < y, x, total)
        double[t, 3] = min(total, x) * (t + 1)


def _ordered(x, y):
    if x > y:
        return (y, x), True
    return (x, y), False


def _note(out, t, value):
    if value < 0:
        return
    out[t, 0] = value


def _trace(matrix):
    total = 0
    for i in range(matrix.shape[0]):
        total += matrix[i, i]
    return total


def control(a, b, out):
    count, _ = out.shape
    for _, t, _ in cells(1, count, 1):
        pair = _ordered(a[t], b[t])
        (low, high), swapped = pair
        _note(out, t, low)
        out[t, 1], out[t, 2] = pair[0][1], pick(swapped, (i64(low), 1), (high, 2))[0]
        int = new = 0  # C++ keywords
        stop = 9
        for i in range(1, stop, 2):
            stop -= 1
            i += 1
            int += i
        for i in range(high % 9, -2, -3):
            new = new * 3 + i
        while True:
            stop += 1
            if stop % 2 and t:
                continue
            if stop > 8 or not t:
                break
        out[t, 3], out[t, 4], out[t, 5] = int, new, stop
        out[t, 6] = a[t - 1] if t > 0 else -1
        matrix = local((2, 2), i32)
        for k in unroll(range(2)):
            matrix[k, k] = STEPS[k][1] * low
        out[t, 7] = _trace(matrix) + (low, high, i32(stop))[t % 3] + STEPS[t % 2][0]
        if t % 2:
            continue
        out[t, 8] = t > 0 and a[t - 1] > 0


def atomics(values, small, large, owners):
    for f, y, x in cells(values.shape[0], values.shape[1], values.shape[2]):
        value = values[f, y, x]
        atomic_add(small[0, f], value)
        atomic_min(small[1, f], value)
        atomic_max(small[2, f], value)
        atomic_add(large[0, f], i64(value) << 30)
        atomic_min(large[1, f], i64(value) << 30)
        atomic_max(large[2, f], i64(value) << 30)
        atomic_add(large[3, f], atomic_add(small[3, f], 1))
        if atomic_swap_if(owners[f], 0, 1) == 0:
            atomic_store(small[4, f], atomic_load(owners[f]) + 6)
        atomic_add(small[5, f], atomic_swap_if(large[4, f], 0, 1 << 40) == 0)


def _sum_of(partial):
    half = WIDTH // 2
    while half > 0:
        barrier()
        for i in lanes(half):
            partial[0, i] += partial[0, i + half]
        half //= 2
    barrier()
    return partial[0, 0]


def cooperation(rows, shares):
    for row in blocks(rows.shape[0]):
        partial = scratch((1, WIDTH), np.float64)
        for i in lanes(WIDTH):
            partial[0, i] = 0.0
            for j in range(i, rows.shape[1], WIDTH):
                partial[0, i] += rows[row, j]
        total = _sum_of(partial)
        for j in lanes(rows.shape[1]):
            shares[row, j] = rows[row, j] / total


def _reduce_row(rows, row, found):
    total, least, greatest = i64(0), rows[row, 0], rows[row, 0]
    for j in lanes(rows.shape[1]):
        total += i64(rows[row, j]) << 32
        least, greatest = min(least, rows[row, j]), max(greatest, rows[row, j])
    total, least, greatest = block_sum(total), block_min(least), block_max(greatest)
    for j in lanes(3):
        found[row, j] = (total, i64(least), i64(greatest))[j]


def warp_reductions(rows, found):
    for row in blocks(rows.shape[0], 32):
        _reduce_row(rows, row, found)


def wide_reductions(rows, found):
    for row in blocks(rows.shape[0], 512):
        _reduce_row(rows, row, found)


def conversions(flags, shorts, words, longs, flag, short, wide, real, out):
    for _, _, t in cells(1, 1, out.shape[0]):
        out[t] = f64(shorts[t] * short + words[t] + longs[t] + wide) * real + f32(flags[t] ^ flag)
        flags[t], shorts[t], words[t], longs[t] = words[t] & 2, longs[t], shorts[t], real


def visit(counts):
    frames, rows, cols = counts.shape
    for f, y, x in cells(frames, rows, cols):
        counts[f, y, x] += 1
