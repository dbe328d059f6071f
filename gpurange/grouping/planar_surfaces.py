"""Polygons with holes on the plane of a face or of a group, and the operations on them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from gpurange.common.lazy import lazy
from gpurange.grouping.planes import Planes
from gpurange_kernels.runtime.language import Array

Geometry = Any
"""Of Shapely."""


@dataclass(eq=False)
class PlanarSurface:
    """One flat surface of a model being built. Its geometries are in millimetres along `axes`, from its centroid."""

    faces: tuple[int, ...]
    plane: Planes
    """A single row."""
    resolution: float
    """Millimetres: the size of a pixel on it, combined with its noise."""
    measured: Geometry = None
    intersections: list[Geometry] = field(default_factory=list)
    """The lines and points, shared with other surfaces, that it is extended to."""
    cuts: list[Geometry] = field(default_factory=list)
    """The half-planes beyond the lines that it ends at."""

    @lazy
    def axes(self) -> Array:
        """(2, 3), right-handed with the normal."""
        first = np.cross(self.plane.normal, np.eye(3)[np.abs(self.plane.normal).argmin()])
        return np.array([first, np.cross(self.plane.normal, first)]) / np.linalg.norm(first)

    def to_2d(self, points: Array) -> Array:
        return (points - self.plane.centroid) @ self.axes.T

    def to_3d(self, points: Array) -> Array:
        return self.plane.centroid + points @ self.axes

    def union(self, regions: Any) -> Geometry:
        return _polygonal(shapely.union_all(regions, grid_size=self._grid_size))

    def difference(self, region: Geometry, *others: Geometry) -> Geometry:
        for other in others:
            region = _polygonal(shapely.difference(region, other, grid_size=self._grid_size))
        return region

    def intersection(self, first: Geometry, second: Geometry) -> Geometry:
        return _polygonal(shapely.intersection(first, second, grid_size=self._grid_size))

    @property
    def _grid_size(self) -> float:
        """Results are rounded to a grid far finer than the scan, since in floating point GEOS fails on some slivers."""
        return 2.0 ** np.floor(np.log2(self.resolution / 1000))


def made_valid(region: Geometry) -> Geometry:
    return shapely.make_valid(region, method="structure", keep_collapsed=False)


def polygons_of(region: Geometry) -> list[Geometry]:
    return [part for part in shapely.get_parts(shapely.get_parts(region)) if part.area > 0]


def _polygonal(region: Geometry) -> Geometry:
    """Without the lines and points that cutting leaves."""
    if region.geom_type in ("Polygon", "MultiPolygon"):
        return region
    return shapely.MultiPolygon(polygons_of(region))
