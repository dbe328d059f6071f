"""The primitives that a face may lie on. Millimetres and degrees, in the input's frame."""

from dataclasses import dataclass

from gpurange_kernels.runtime.language import Vector


@dataclass(frozen=True)
class Plane:
    """A plane, as in the `surface` of a planar face.

    Attributes
    ----------
    point : (float, float, float)
        Any point on it, in millimetres.
    normal : (float, float, float)
        Unit length, toward the sensor.

    Examples
    --------
    >>> floor = Plane(point=(0, 0, 500), normal=(0, 0, -1))
    >>> sum(n * (x - p) for n, x, p in zip(floor.normal, (10, 20, 480), floor.point))  # a point's height
    20
    """

    point: Vector
    normal: Vector


@dataclass(frozen=True)
class Cylinder:
    """A circular cylinder with no ends. The face's `sense` says whether it is a shaft or a bore.

    Attributes
    ----------
    point : (float, float, float)
        On the axis, level with the face's centroid, in millimetres.
    axis : (float, float, float)
        Unit length.
    radius : float
        Millimetres.

    Examples
    --------
    >>> shaft = Cylinder(point=(0, 0, 500), axis=(1, 0, 0), radius=12.5)
    >>> 2 * shaft.radius
    25.0
    """

    point: Vector
    axis: Vector
    radius: float


@dataclass(frozen=True)
class Sphere:
    """A sphere. The face's `sense` says whether it is a ball or a socket.

    Attributes
    ----------
    centre : (float, float, float)
        Millimetres.
    radius : float
        Millimetres.

    Examples
    --------
    >>> ball = Sphere(centre=(0, 0, 500), radius=20)
    >>> ball.centre[2] - ball.radius  # the depth of its nearest point
    480
    """

    centre: Vector
    radius: float


@dataclass(frozen=True)
class Cone:
    """A circular cone with no base.

    Attributes
    ----------
    apex : (float, float, float)
        Millimetres.
    axis : (float, float, float)
        Unit length, from the apex into the opening.
    half_angle : float
        Degrees between the axis and the surface.

    Examples
    --------
    >>> countersink = Cone(apex=(0, 0, 510), axis=(0, 0, -1), half_angle=45)
    >>> 2 * countersink.half_angle  # the angle that a drawing states
    90
    """

    apex: Vector
    axis: Vector
    half_angle: float


Surface = Plane | Cylinder | Sphere | Cone
