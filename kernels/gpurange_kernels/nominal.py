"""The nominal surface: what each pixel of a scan would show of a perfect part.

Inspection works on windows of scans, one for each part, padded to a common size and stacked. The rasteriser says
which triangle a pixel's ray meets, and the ray is then intersected with that triangle's plane. The rasteriser's screen
therefore need not be the scan's own grid, and any projection will do.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.noise import slant_factor
from gpurange_kernels.poses import direction_to_sensor, pose_at
from gpurange_kernels.raster import EMPTY, Buffers, ViewLayout, ViewOptics, Views, project
from gpurange_kernels.rays import ray_start, ray_step
from gpurange_kernels.runtime.language import INF, NAN, Array, Images, Vector, f32, i32, pick, pixels
from gpurange_kernels.runtime.records import Axes, In, Out
from gpurange_kernels.vectors import dot, times

NO_TRIANGLE = -1
_LATERAL_VARIANCE = 0.01  # square pixels, of a return's place across its ray
_GRAZING_REACH = 4.0  # pixels; a triangle that is seen edge on has a plane that the ray may meet anywhere


class Sampling(NamedTuple):
    """How the sensor samples one part. Lengths are millimetres, at the part's distance."""

    central: float
    """1 if the rays leave the origin, 0 if they are parallel."""
    rows: float
    cols: float
    """The size of the part's own window, without padding or margin."""
    row_step: float
    col_step: float
    pitch: float
    """The geometric mean of the two steps."""
    sigma: float
    slant: float
    """The variance along the ray is sigma² (1 + slant tan²) on a surface that is turned away."""
    up: Vector
    floor: float
    """A point x stands on the support where up · x exceeds this. Without a support, every point does."""


class Ray(NamedTuple):
    numbers: Vector
    """As `Projection.rays` gives them."""


class Windows(NamedTuple):
    """Padding and margins are NaN, and not `own`."""

    sampling: Annotated[Array, Axes("frames", Sampling)]
    rays: Annotated[Array, Axes("frames", Ray, "rows", "cols")]
    depth: Images
    """NaN where there is no return."""
    own: Images
    """1 where the return is of the object that is being inspected."""


class Facet(NamedTuple):
    """A triangle's plane, normal · x = offset, in the model's frame."""

    normal: Vector
    offset: float
    chord_error: float
    """How far the curved surface that it stands for may bulge from it."""


class Facets(NamedTuple):
    """Those of all meshes, end to end."""

    first: Annotated[Array, Axes("meshes")]
    table: Annotated[Array, Axes("facets", Facet)]


class Nominal(NamedTuple):
    depth: float
    """Infinite beside the part, and NaN outside the window."""
    normal: Vector
    """Toward the sensor; 0 beside the part."""
    chord_error: float


NominalImages = Annotated[Array, Axes("frames", Nominal, "rows", "cols")]


def squared_facing(ray: Vector, central: bool, normal: Vector) -> float:
    """The squared cosine of the angle between a surface's normal and the line of sight."""
    step = ray_step(ray, central)
    return dot(step, normal) * dot(step, normal) / dot(step, step)


def normal_variance(sampling: Sampling, cos2: float) -> float:
    """Of a return's distance from its surface.

    The noise is along the ray, so only its share cos² shows along the normal. The rest of the normal lies across the
    ray, where a return's place is taken to be uncertain by a tenth of a pixel.
    """
    along_ray = sampling.sigma * sampling.sigma * slant_factor(sampling.slant, cos2)
    return along_ray + _LATERAL_VARIANCE * sampling.pitch * sampling.pitch * (1.0 - cos2)


def screen_cell(view: ViewLayout, optics: ViewOptics, ray: Vector) -> int:
    """The index within a view of the pixel that a ray passes through, or -1."""
    place = project(optics.lens, ray)
    row, col = place.row + 0.5, place.col + 0.5
    inside = row > 0.0 and col > 0.0 and row < f32(view.rows) and col < f32(view.cols)
    return i32(i32(row) * view.cols + i32(col)) if inside else -1


def sample_nominal(
    windows: In[Windows],
    views: In[Views],
    levels: In[Buffers],
    hits: In[Buffers],
    facets: In[Facets],
    nominal: Out[NominalImages],
    triangles: Out[Images],
) -> None:
    """`levels` and `hits` are the rasteriser's. The poses may have moved by a part of a pixel since it drew them."""
    for f, y, x in pixels(triangles):
        view, optics, ray = views.layout[f], views.optics[f], windows.rays[f, y, x].numbers
        central, triangle = optics.lens.central > 0.0, NO_TRIANGLE
        depth, normal, chord_error = pick(ray[2] == ray[2], INF, NAN), (0.0, 0.0, 0.0), 0.0
        cell = view.first_pixel + screen_cell(view, optics, ray)
        if cell >= view.first_pixel and hits[cell] != EMPTY:
            triangle = hits[cell]
            facet, pose = facets.table[facets.first[view.mesh] + triangle], pose_at(views.poses, f)
            # The ray start + depth * step meets the plane n · (x - origin) = offset at the depth gap / approach.
            turned = direction_to_sensor(pose, facet.normal)
            approach = dot(ray_step(ray, central), turned)
            gap = facet.offset + dot(turned, pose.origin) - dot(turned, ray_start(ray, central))
            drawn = (f32(levels[cell]) / optics.gain + optics.near) / ray[2]
            near_drawn = abs(gap - drawn * approach) < _GRAZING_REACH * windows.sampling[f].pitch * abs(approach)
            depth = gap / approach if near_drawn else drawn
            normal, chord_error = times(turned, pick(approach > 0.0, -1.0, 1.0)), facet.chord_error
        nominal[f, y, x] = Nominal(depth, normal, chord_error)
        triangles[f, y, x] = triangle
