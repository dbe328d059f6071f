"""Sorting a scan's pixels into no return, support and object."""

from typing import Annotated, NamedTuple

from gpurange_kernels.raycast import along, ray_of
from gpurange_kernels.runtime.language import Array, Vector, cells, f32, pick, u8
from gpurange_kernels.runtime.records import Axes, In, Out
from gpurange_kernels.vectors import dot

VOID, SUPPORT, OBJECT = range(3)
Image = Annotated[Array, Axes("rows", "cols")]


class Plane(NamedTuple):
    """The points x for which normal · x = offset. The normal is a unit vector toward the sensor."""

    normal: Vector
    offset: float


class Scan(NamedTuple):
    samples: Image
    scale: float
    lowest: float
    highest: float
    """A sample is a return only between these two."""
    rays: Annotated[Array, Axes(3, "rows", "cols")]
    central: bool


def classify_pixels(
    scan: In[Scan],
    labels: In[Image],
    standing: In[Annotated[Array, Axes("labels")]],
    floor: Plane,
    clearance: float,
    classes: Out[Image],
) -> None:
    """OBJECT is for the pixels of a `standing` face, and for those more than `clearance` above the floor."""
    for _, y, x in cells(1, labels.shape[0], labels.shape[1]):
        value = f32(scan.samples[y, x])
        start, step = ray_of(scan.rays, scan.central, y, x)
        height = dot(along(start, step, value * scan.scale), floor.normal) - floor.offset
        raised = (standing[labels[y, x]] > 0) | (height > clearance)
        classes[y, x] = u8(pick((value > scan.lowest) & (value < scan.highest), pick(raised, OBJECT, SUPPORT), VOID))
