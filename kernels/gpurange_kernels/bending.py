"""Which way a surface bends: differences of normals, and warps across a border (Hoffman, sections 4.2.3 and 5.3)."""

from gpurange_kernels.runtime.language import Images, Vector, i32, pick, pixels, sqrt, unroll
from gpurange_kernels.runtime.records import In, Out
from gpurange_kernels.vectors import VectorImages, dot, minus, plus, times, vector_at

APART = 5
CHAIN = 7
"""Pixels on either side of a border in the crease test."""
_AROUND = tuple((dy, dx) for dy in (-APART, 0, APART) for dx in (-APART, 0, APART) if dy or dx)


def convexity(p: Vector, p_normal: Vector, q: Vector, q_normal: Vector) -> float:
    """1 where the normals at two points lean apart, -1 where they lean together."""
    return pick(dot(minus(p, q), minus(p_normal, q_normal)) >= 0.0, 1.0, -1.0)


def compare_normals(
    labels: In[Images], points: In[VectorImages], normals: In[VectorImages], differences: Out[Images]
) -> None:
    """The mean signed distance from a pixel's normal to those around it in its patch; 0 if there are none."""
    for f, y, x in pixels(labels):
        point, normal = vector_at(points, f, y, x), vector_at(normals, f, y, x)
        total, count = 0.0, 0.0
        for dy, dx in unroll(_AROUND):
            other = vector_at(normals, f, y + dy, x + dx)
            sign = convexity(point, normal, vector_at(points, f, y + dy, x + dx), other)
            inside = (labels[f, y + dy, x + dx] == labels[f, y, x]) & (labels[f, y, x] > 0)
            total += pick(inside, sign * sqrt(dot(minus(normal, other), minus(normal, other))), 0.0)
            count += pick(inside, 1.0, 0.0)
        differences[f, y, x] = total / pick(count > 0.0, count, 1.0)


def warp(points: VectorImages, f: int, y: int, x: int, dy: int, dx: int, first: int) -> float:
    """The squared distance from the middle of a chord to where its bisector cuts the chain of points under it."""
    last = first + CHAIN - 2
    start = vector_at(points, f, y + first * dy, x + first * dx)
    chord = minus(vector_at(points, f, y + last * dy, x + last * dx), start)
    before, after, i = times(chord, -0.5), times(chord, -0.5), i32(first)
    while i < last and dot(after, chord) < 0.0:
        i += 1
        before, after = after, minus(minus(vector_at(points, f, y + i * dy, x + i * dx), start), times(chord, 0.5))
    step = minus(after, before)
    crossing = plus(before, times(step, -dot(before, chord) / dot(step, chord)))
    return dot(crossing, crossing)
