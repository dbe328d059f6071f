"""The planes and cylinders of a CAD mesh, which checks refer to. Millimetres, in the model's centred frame."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpurange.geometry.motions import frame_about
from gpurange.geometry.planes import fit_plane
from gpurange.inspection import parameters
from gpurange.inspection.nominal import NominalShape
from gpurange_kernels.runtime.language import Array

_COPLANAR = math.radians(0.05)
_SMOOTH = math.radians(parameters.SMOOTH_BEND)
_PRECISION = 2e-5  # of a mesh's size: the rounding of coordinates in a text file
_ROUNDNESS = 0.003  # of a radius: how far a vertex of a cylinder may lie from it
_ALONG_AXIS = 0.1  # the greatest cosine between a cylinder's axis and a normal of it
_LEAST_ARC, _FEWEST_FACETS = math.radians(55), 4  # any three flat faces that meet at equal angles lie on some cylinder
_GROWTH_STEPS = 6
_MOST_SEEDS = 200  # of the largest facets, when all features are listed


@dataclass(frozen=True, eq=False)
class PlaneFeature:
    triangles: Array
    point: Array
    """Its centroid."""
    direction: Array
    """Its normal, either way."""
    area: float


class Rim(NamedTuple):
    """The plane in which a hole's mouth or a boss's top lies."""

    point: Array
    """On the axis."""
    normal: Array
    """Away from the cylinder."""


@dataclass(frozen=True, eq=False)
class CylinderFeature:
    triangles: Array
    point: Array
    """On the axis, halfway along."""
    direction: Array
    area: float
    radius: float
    length: float
    angles: Array
    """Of its vertices round the axis, in ascending order."""
    is_hole: bool
    rims: tuple[Rim, ...]

    @property
    def arc(self) -> float:
        """Radians of the circle that it covers."""
        return _arc(self.angles)

    def covers(self, points: Array) -> Array:
        """Whether (..., 3) points lie on a side of the axis where it has surface. The end of a slot has only half."""
        places = np.searchsorted(self.angles, _angles_round(self.direction, points - self.point))
        return (_gaps(self.angles) <= _SMOOTH)[places - 1]


def _angles_round(direction: Array, offsets: Array) -> Array:
    first, second, _ = frame_about(direction)
    return np.arctan2(offsets @ second, offsets @ first)


def _gaps(angles: Array) -> Array:
    """From each of some ascending angles to the next, round the circle."""
    return np.diff(angles, append=angles[0] + 2 * np.pi)


def _arc(angles: Array) -> float:
    gaps = _gaps(angles)
    return float(gaps[gaps <= _SMOOTH].sum())


Feature = PlaneFeature | CylinderFeature


class _Cylinder(NamedTuple):
    point: Array
    direction: Array
    radius: float

    def radial(self, points: Array) -> Array:
        """The vectors from the axis to (..., 3) points."""
        offsets = points - self.point
        return offsets - (offsets @ self.direction)[..., None] * self.direction

    def distances(self, points: Array) -> Array:
        """How far they lie outside it."""
        radial = self.radial(points)
        return np.sqrt(np.vecdot(radial, radial)) - self.radius


class Features:
    """Finds the features of one mesh as they are asked for. The same feature is always the same object."""

    def __init__(self, shape: NominalShape) -> None:
        self.shape, self.mesh, self.topology = shape, shape.mesh, shape.topology
        self._corners = self.mesh.vertices[self.mesh.triangles]
        self._middles, self._boxes = self._corners.mean(1), (self._corners.min(1), self._corners.max(1))
        self._precision = _PRECISION * math.dist(*self.mesh.bounds) + shape.error / 4
        self._facets = self.topology.components(self.topology.bends < _COPLANAR)
        self._facet_areas = np.bincount(self._facets, self.topology.areas)
        self._bent = (self.topology.bends >= _COPLANAR) & (self.topology.bends < _SMOOTH)
        self._found: list[Feature] = []
        self._owners = np.full(len(self._corners), -1)

    def nearest(self, point: Array) -> tuple[float, list[int]]:
        """How far a point is from the mesh, and the triangles that are that near."""
        import trimesh

        beyond_boxes = np.maximum(np.maximum(self._boxes[0] - point, point - self._boxes[1]), 0)
        reach = np.linalg.norm(self.mesh.vertices - point, axis=1).min() + self._precision
        near = np.flatnonzero((np.linalg.norm(beyond_boxes, axis=1) <= reach) & (self.topology.areas > 0))
        feet = trimesh.triangles.closest_point(self._corners[near], np.tile(point, (len(near), 1)))
        distances = np.linalg.norm(feet - point, axis=1)
        return float(distances.min()), near[distances <= distances.min() + self._precision / 10].tolist()

    def of_triangle(self, triangle: int) -> Feature | None:
        """None if the triangle is of a surface that is neither a plane nor a cylinder."""
        if self._owners[triangle] < 0 and (feature := self._cylinder(triangle) or self._plane(triangle)):
            self._owners[feature.triangles] = self._owners[triangle] = len(self._found)
            self._found.append(feature)
        return self._found[self._owners[triangle]] if self._owners[triangle] >= 0 else None

    def largest(self) -> list[Feature]:
        """The features that the largest facets belong to, in order of area."""
        seeds = np.zeros(len(self._facet_areas), int)
        by_area = np.argsort(self.topology.areas, kind="stable")
        seeds[self._facets[by_area]] = by_area  # each facet's largest triangle
        tries = 0
        for seed in seeds[np.argsort(-self._facet_areas, kind="stable")]:
            if self._owners[seed] < 0 and (tries := tries + 1) <= _MOST_SEEDS:
                self.of_triangle(seed)
        return sorted(self._found, key=lambda feature: -feature.area)

    def point_on(self, feature: Feature) -> Array:
        """A point well inside it: the middle of its widest triangle."""
        corners = self._corners[feature.triangles]
        perimeters = np.linalg.norm(corners - np.roll(corners, 1, 1), axis=2).sum(1)
        return corners[(self.topology.areas[feature.triangles] / perimeters).argmax()].mean(0)

    def _bends_round(self, seed: int) -> list[int]:
        """The facets beyond the slight bends at the edge of the seed's facet, the longest bend first."""
        _, edges = self.topology.edges_of(np.flatnonzero(self._facets == self._facets[seed]))
        edges = edges[self._bent[edges]]
        sides = self._facets[self.topology.pairs[edges[np.argsort(-self.topology.edge_lengths[edges], kind="stable")]]]
        return list(dict.fromkeys(sides[sides != self._facets[seed]].tolist()))

    def _facet_count(self, triangles: Array) -> int:
        return len(np.unique(self._facets[triangles]))

    def _plane(self, seed: int) -> PlaneFeature | None:
        area = self._facet_areas[self._facets[seed]]
        beside = self._facet_areas[self._bends_round(seed)]
        if np.count_nonzero(beside > area / 4) >= 2 and area < 0.01 * self._facet_areas.sum():
            return None  # one of many small facets that make a curved surface
        normal = self.mesh.normals[seed]
        on_plane = np.abs((self.mesh.vertices - self._corners[seed, 0]) @ normal) <= self._precision
        members = self.topology.connected(seed, np.flatnonzero(on_plane[self.mesh.triangles].all(1)))
        areas = self.topology.areas[members]
        normal = areas * np.sign(self.mesh.normals[members] @ normal) @ self.mesh.normals[members]
        centroid = areas @ self._middles[members] / areas.sum()
        return PlaneFeature(members, centroid, normal / np.linalg.norm(normal), float(areas.sum()))

    def _cylinder(self, seed: int) -> CylinderFeature | None:
        """Two facets that meet at a slight bend suggest a cylinder. It is grown over the triangles that lie on it."""
        for other in self._bends_round(seed)[:2]:
            members = np.flatnonzero((self._facets == self._facets[seed]) | (self._facets == other))
            for _ in range(_GROWTH_STEPS):
                grown = self.topology.connected(seed, self._lying_on(self._fit_cylinder(members), members))
                members, has_grown = grown, len(grown) > len(members) and self._facet_count(grown) > 1
                if not has_grown:
                    break
            if self._facet_count(members) >= _FEWEST_FACETS:
                cylinder = self._fit_cylinder(members)
                vertices = self.mesh.vertices[np.unique(self.mesh.triangles[members])]
                angles = np.sort(_angles_round(cylinder.direction, vertices - cylinder.point))
                if _arc(angles) >= _LEAST_ARC:
                    return self._cylinder_feature(cylinder, members, angles)
        return None

    def _bends_within(self, members: Array) -> Array:
        edges, _ = self.topology.edges_of(members)
        return edges[self._bent[edges]]

    def _fit_cylinder(self, members: Array) -> _Cylinder:
        """The axis is at right angles to the normals. The circle is the algebraic least-squares one."""
        normals, topology = self.mesh.normals[members], self.topology
        direction = np.linalg.eigh((normals.T * topology.areas[members]) @ normals)[1][:, 0]
        # Where another face cuts a facet, a vertex lies on the chord. Those at the bends lie on the true circle.
        bends = self._bends_within(members)
        many = self._facet_count(members) >= _FEWEST_FACETS and len(bends) >= _FEWEST_FACETS - 1
        points = self.mesh.vertices[np.unique(topology.ends[bends] if many else self.mesh.triangles[members])]
        across, middle = frame_about(direction)[:2], points.mean(0)
        places = (points - middle) @ across.T
        *centre, rest = np.linalg.lstsq(np.column_stack([2 * places, np.ones(len(places))]), (places**2).sum(1))[0]
        return _Cylinder(middle + centre @ across, direction, math.sqrt(max(rest + np.dot(centre, centre), 0)))

    def _lying_on(self, cylinder: _Cylinder, members: Array) -> Array:
        bends = self.topology.bends[self._bends_within(members)]
        sagitta = cylinder.radius * float(np.median(bends) if len(bends) else 0) ** 2 / 8
        slack = _ROUNDNESS * min(cylinder.radius, math.dist(*self.mesh.bounds)) + self._precision
        chosen = np.flatnonzero(np.abs(self.mesh.normals @ cylinder.direction) < _ALONG_AXIS)
        # A flat that is milled on a cylinder has its corners on it too, but is a longer chord.
        middles = cylinder.distances(self._middles[chosen])
        chosen = chosen[(middles <= slack) & (middles >= -slack - 4 * sagitta)]
        misses = cylinder.distances(self._corners[chosen])
        return chosen[(misses.max(1) <= slack) & (misses.min(1) >= -slack - sagitta)]

    def _cylinder_feature(self, cylinder: _Cylinder, members: Array, angles: Array) -> CylinderFeature:
        along = (self._corners[members] - cylinder.point) @ cylinder.direction
        cylinder = cylinder._replace(point=cylinder.point + (along.min() + along.max()) / 2 * cylinder.direction)
        is_hole = self._is_hole(cylinder, float(np.ptp(along)), members)
        return CylinderFeature(
            triangles=members,
            point=cylinder.point,
            direction=cylinder.direction,
            area=float(self.topology.areas[members].sum()),
            radius=cylinder.radius,
            length=float(np.ptp(along)),
            angles=angles,
            is_hole=is_hole,
            rims=tuple(self._rims(cylinder, members, is_hole)),
        )

    def _is_hole(self, cylinder: _Cylinder, length: float, members: Array) -> bool:
        """By the model's sample points on it, whose normals point outward however the triangles are wound."""
        points, normals = self.shape.samples[:, :3], self.shape.samples[:, 3:]
        radial = cylinder.radial(points)
        on_it = np.abs(np.linalg.norm(radial, axis=1) - cylinder.radius) < 0.05 * cylinder.radius + self.shape.error
        on_it &= np.abs((points - cylinder.point) @ cylinder.direction) < length / 2
        outward = np.vecdot(radial, normals)[on_it] / cylinder.radius
        if not (np.abs(outward) > 0.8).any():  # too narrow or too deep to have samples
            outward = np.vecdot(cylinder.radial(self._middles[members]), self.mesh.normals[members])
        return bool(outward.sum() < 0)

    def _rims(self, cylinder: _Cylinder, members: Array, is_hole: bool) -> Iterator[Rim]:
        """At each end, the plane of the edges beyond which the surface turns into the material."""
        topology, (_, edges) = self.topology, self.topology.edges_of(members)
        first, second = topology.pairs[edges].T
        outer = np.where(np.isin(first, members), second, first)
        ends = self.mesh.vertices[topology.ends[edges]]
        middles, run = ends.mean(1), ends[:, 1] - ends[:, 0]
        # The direction in which the next triangle leaves the edge.
        leaving = self._middles[outer] - middles
        leaving -= run * (np.vecdot(leaving, run) / np.vecdot(run, run))[:, None]
        is_convex = (np.vecdot(leaving, cylinder.radial(middles)) > 0) == is_hole
        goes_round = np.abs(run @ cylinder.direction) < 0.9 * topology.edge_lengths[edges]
        levels = (middles - cylinder.point) @ cylinder.direction
        for side in (1, -1):
            at_end = is_convex & goes_round & (side * levels > 0)
            if np.count_nonzero(at_end) >= _FEWEST_FACETS:
                plane = fit_plane(ends[at_end].reshape(-1, 3), toward=side * cylinder.direction)
                slope = float(plane.normal @ cylinder.direction)
                if plane.rms < 0.02 * cylinder.radius and abs(slope) > 0.5:
                    level = (plane.offset - plane.normal @ cylinder.point) / slope
                    yield Rim(cylinder.point + level * cylinder.direction, plane.normal)
