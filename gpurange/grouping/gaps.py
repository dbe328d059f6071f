"""How two faces lie to each other at the two ends of one normal ray.

Planes are compared in disparity, which is linear in the line of sight: see `planes.disparity_planes`. Helpers that
branch take values and not arrays, whose reference counts would cost more than the arithmetic.
"""

import math
from typing import NamedTuple

from gpurange.geometry.contours import Pixel
from gpurange.grouping.host_scan import ViewRays, back_projected, depth_at, view_ray_at
from gpurange.grouping.parameters import (
    BORDER_SLACK,
    EXTRAPOLATION_GROWTH,
    MAX_CURVED_SLOPE,
    PARALLEL_COSINE,
    STEP_SIGMAS,
)
from gpurange_kernels.runtime.language import Images, Vector
from gpurange_kernels.vectors import dot, minus, times


class Direction(NamedTuple):
    """A unit vector in the image."""

    down: float
    across: float


class Sensor(NamedTuple):
    central: bool
    noise_power: int
    """Noise grows with this power of the depth."""
    pitch: float
    """Millimetres between pixels, at unit depth."""
    detail: float
    """Millimetres of relief to overlook."""


class FacePlane(NamedTuple):
    disparity: Vector
    """Its product with a line of sight is the plane's disparity there."""
    normal: Vector
    noise: float
    """Along the line of sight, at unit depth."""
    flat: float
    """1, or 0 for a curved face."""
    ray_range: float
    """The pixels that its normal rays may travel."""


class RayEnd(NamedTuple):
    """The scan at one end of a normal ray."""

    depth: float
    view_ray: Vector
    inner_view_ray: Vector
    """The line of sight a few pixels into the face, as far as its border may be misplaced."""
    sideways: Vector
    """The change in the line of sight for one pixel along the outline."""


class Gap(NamedTuple):
    step: float
    """The least step between the faces, in tolerances: positive if the first is in front, 0 if their planes cross."""
    width: float
    """Millimetres between the ray's ends."""
    alignment: float
    """From 0 to 1, how well the outline follows the line in which the planes meet."""


def ray_end(depth: Images, view_rays: ViewRays, pixel: Pixel, direction: Direction, inward_steps: int) -> RayEnd:
    down, across = advanced(Pixel(0, 0), direction, inward_steps)
    left = view_ray_at(view_rays, Pixel(pixel.row + across, pixel.col - down))
    right = view_ray_at(view_rays, Pixel(pixel.row - across, pixel.col + down))
    return RayEnd(
        depth=depth_at(depth, pixel),
        view_ray=view_ray_at(view_rays, pixel),
        inner_view_ray=view_ray_at(view_rays, Pixel(pixel.row + down, pixel.col + across)),
        sideways=times(minus(left, right), 0.5 / math.sqrt(down * down + across * across)),
    )


def measure_gap(sensor: Sensor, a: FacePlane, b: FacePlane, on_a: RayEnd, on_b: RayEnd, steps: int) -> Gap:
    """Between two faces that are `steps` pixels apart along a ray."""
    point_a = back_projected(on_a.view_ray, on_a.depth, sensor.central)
    apart = minus(point_a, back_projected(on_b.view_ray, on_b.depth, sensor.central))
    width, span = math.sqrt(dot(apart, apart)), steps + 2 * BORDER_SLACK
    tolerance = _depth_tolerance(sensor, a, on_a.depth, b, on_b.depth)
    tolerance *= 1 + EXTRAPOLATION_GROWTH * span / max(a.ray_range, b.ray_range)
    if a.flat == 0 or b.flat == 0:  # with no plane to extend, compare the measured depths and allow for a slope
        rise = MAX_CURVED_SLOPE * (steps + BORDER_SLACK) * _pitch(sensor, min(on_a.depth, on_b.depth))
        return Gap((on_b.depth - on_a.depth) / (tolerance + rise), width, 1.0)

    # The planes' difference in disparity is linear along the ray: it is least at an end, unless it changes sign.
    difference = minus(a.disparity, b.disparity)
    at_start, at_end = dot(difference, on_a.inner_view_ray), dot(difference, on_b.inner_view_ray)
    least = at_start if abs(at_start) < abs(at_end) else at_end
    if at_start * at_end <= 0:
        least = 0.0
    depth_step = least * (on_a.depth * on_b.depth if sensor.central else 1.0)  # 1/za - 1/zb = (zb - za) / (za zb)

    # The planes meet where the difference is 0, so the alignment is the squared cosine of its gradient to the ray.
    alignment = 1.0
    if cosine(a, b) < PARALLEL_COSINE:
        along_ray, along_outline = (at_end - at_start) / span, dot(difference, on_a.sideways)
        alignment = along_ray**2 / (along_ray**2 + along_outline**2 + 1e-300)
    return Gap(depth_step / tolerance, width, alignment)


def gap_area(sensor: Sensor, face: FacePlane, end: RayEnd, width: float) -> float:
    """Beside one pixel of outline. A width is taken between the pixels' centres, so one pixel of it is no gap."""
    pitch = _pitch(sensor, end.depth)
    depth_per_disparity = end.depth * end.depth if sensor.central else 1.0
    rise = dot(face.disparity, end.sideways) * depth_per_disparity * face.flat
    return max(width - pitch, 0.0) * math.sqrt(pitch * pitch + rise * rise)


def clearance(sensor: Sensor, face: FacePlane, depth: float, view_ray: Vector) -> float:
    """How many tolerances a return lies in front of the face's plane; NaN if there is no return."""
    disparity = dot(face.disparity, view_ray)
    # The plane's depth less the return's. For a central sensor it is to first order, which stays finite at the horizon.
    in_front = (1 - disparity * depth) * depth if sensor.central else -disparity - depth
    return in_front / _depth_tolerance(sensor, face, depth, face, depth)


def cosine(a: FacePlane, b: FacePlane) -> float:
    return dot(a.normal, b.normal)


def advanced(pixel: Pixel, direction: Direction, steps: int) -> Pixel:
    row, col = pixel.row + direction.down * steps, pixel.col + direction.across * steps
    return Pixel(math.floor(row + 0.5), math.floor(col + 0.5))


def _depth_tolerance(sensor: Sensor, a: FacePlane, depth_a: float, b: FacePlane, depth_b: float) -> float:
    """The difference in depth that the two faces' noise and the level of detail account for."""
    sigma_a, sigma_b = a.noise, b.noise
    for _ in range(sensor.noise_power):
        sigma_a, sigma_b = sigma_a * depth_a, sigma_b * depth_b
    return STEP_SIGMAS * math.sqrt(sigma_a * sigma_a + sigma_b * sigma_b) + sensor.detail


def _pitch(sensor: Sensor, depth: float) -> float:
    return sensor.pitch * (depth if sensor.central else 1.0)
