"""Finding the planes and cylinders of a CAD mesh, which has only triangles.

A facet is a connected set of coplanar triangles, and a bend is an edge between two facets of one curved surface.
"""

import math
from collections.abc import Iterator

import numpy as np

from gpurange.geometry.motions import frame_about
from gpurange.geometry.planes import fit_plane
from gpurange.inspection.features import (
    SMOOTH,
    Cylinder,
    CylinderFeature,
    Feature,
    PlaneFeature,
    Rim,
    angles_round,
    arc_of,
)
from gpurange.inspection.nominal import NominalShape
from gpurange_kernels.runtime.language import Array

_COPLANAR = math.radians(0.05)
_PRECISION = 2e-5  # of a mesh's size: the rounding of coordinates in a text file
_MOST_SEEDS = 200  # of the largest facets, when all features are listed
_SAME_AREA = 0.1  # the share by which the areas of a feature and of its symmetric copy may differ

# Planes
_SMALL_FACET = 0.01  # of the mesh's area; a larger facet is a plane, whatever lies beside it
_LIKE_AREA = 0.25  # of a facet's area; two neighbours that are larger make it part of a curved surface

# Cylinders
_ROUNDNESS = 0.003  # of a radius: how far a vertex of a cylinder may lie from it
_ALONG_AXIS = 0.1  # the greatest cosine between a cylinder's axis and a normal of it
_LEAST_ARC, _FEWEST_FACETS = math.radians(55), 4  # any three flat faces that meet at equal angles lie on some cylinder
_GROWTH_STEPS = 6
_DEEPEST_FACET = 4  # times the usual sagitta, which is the gap between a chord and its arc
_SAMPLE_REACH = 0.05  # of a radius, within which a sample point of the model lies on the cylinder
_RADIAL_NORMAL = 0.8  # the least cosine between such a point's normal and the radius through it

# Rims
_LENGTHWISE = 0.9  # an edge whose cosine to the axis is greater runs along the cylinder, and not round it
_RIM_FLATNESS = 0.02  # of a radius: the rms distance of a rim's vertices from their plane
_LEAST_RIM_COSINE = 0.5  # between that plane's normal and the axis


class Features:
    """Finds the features of one mesh as they are asked for. The same feature is always the same object."""

    def __init__(self, shape: NominalShape) -> None:
        self.shape, self.mesh, self.topology = shape, shape.mesh, shape.topology
        self._corners = self.mesh.vertices[self.mesh.triangles]
        self._middles, self._lows, self._highs = self._corners.mean(1), self._corners.min(1), self._corners.max(1)
        self._precision = _PRECISION * math.dist(*self.mesh.bounds) + shape.error / 4
        self._facets = self.topology.components(self.topology.bends < _COPLANAR)  # of each triangle
        self._facet_areas = np.bincount(self._facets, self.topology.areas)
        self._bent = (self.topology.bends >= _COPLANAR) & (self.topology.bends < SMOOTH)
        self._found: list[Feature] = []
        self._owners = np.full(len(self._corners), -1)  # each triangle's feature, as an index into `_found`

    def nearest(self, point: Array) -> tuple[float, list[int]]:
        """How far a point is from the mesh, and the triangles that are that near."""
        import trimesh

        # Only a triangle whose bounding box is as near as the nearest vertex can be the nearest.
        beyond_boxes = np.maximum(np.maximum(self._lows - point, point - self._highs), 0)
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

    def symmetric_copies(self, features: tuple[Feature, ...], rotations: Array) -> Iterator[tuple[Feature, ...]]:
        """What a part's symmetric rotations make of some features. The first, the identity, is skipped."""
        for rotation in rotations[1:]:
            copies = []
            for feature in features:
                # A symmetry is known only approximately, so turn a point that is well inside the face.
                _, triangles = self.nearest(rotation @ self.point_on(feature))
                copy = self.of_triangle(triangles[0])
                if copy is not None and type(copy) is type(feature) and abs(copy.area / feature.area - 1) < _SAME_AREA:
                    copies.append(copy)
            if len(copies) == len(features):
                yield tuple(copies)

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
        if np.count_nonzero(beside > _LIKE_AREA * area) >= 2 and area < _SMALL_FACET * self._facet_areas.sum():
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
                angles = np.sort(angles_round(cylinder.direction, vertices - cylinder.point))
                if arc_of(angles) >= _LEAST_ARC:
                    return self._cylinder_feature(cylinder, members, angles)
        return None

    def _bends_within(self, members: Array) -> Array:
        edges, _ = self.topology.edges_of(members)
        return edges[self._bent[edges]]

    def _fit_cylinder(self, members: Array) -> Cylinder:
        """The axis is at right angles to the normals. The circle is the algebraic least-squares one."""
        normals, topology = self.mesh.normals[members], self.topology
        direction = np.linalg.eigh((normals.T * topology.areas[members]) @ normals)[1][:, 0]
        # Where another face cuts a facet, a vertex lies on the chord. Those at the bends lie on the true circle.
        bends = self._bends_within(members)
        many = self._facet_count(members) >= _FEWEST_FACETS and len(bends) >= _FEWEST_FACETS - 1
        points = self.mesh.vertices[np.unique(topology.ends[bends] if many else self.mesh.triangles[members])]
        across, middle = frame_about(direction)[:2], points.mean(0)
        places = (points - middle) @ across.T
        # A place p on the circle about c has |p|² = 2 c · p + (r² - |c|²), which is linear in c and in that rest.
        *centre, rest = np.linalg.lstsq(np.column_stack([2 * places, np.ones(len(places))]), (places**2).sum(1))[0]
        return Cylinder(middle + centre @ across, direction, math.sqrt(max(rest + np.dot(centre, centre), 0)))

    def _lying_on(self, cylinder: Cylinder, members: Array) -> Array:
        """The triangles of the whole mesh that lie on the cylinder, as closely as the members' facets do."""
        bends = self.topology.bends[self._bends_within(members)]
        sagitta = cylinder.radius * float(np.median(bends) if len(bends) else 0) ** 2 / 8
        slack = _ROUNDNESS * min(cylinder.radius, math.dist(*self.mesh.bounds)) + self._precision
        chosen = np.flatnonzero(np.abs(self.mesh.normals @ cylinder.direction) < _ALONG_AXIS)
        # A flat that is milled on a cylinder has its corners on it too, but is a longer chord.
        middles = cylinder.distances(self._middles[chosen])
        chosen = chosen[(middles <= slack) & (middles >= -slack - _DEEPEST_FACET * sagitta)]
        misses = cylinder.distances(self._corners[chosen])
        return chosen[(misses.max(1) <= slack) & (misses.min(1) >= -slack - sagitta)]

    def _cylinder_feature(self, cylinder: Cylinder, members: Array, angles: Array) -> CylinderFeature:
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

    def _is_hole(self, cylinder: Cylinder, length: float, members: Array) -> bool:
        """By the model's sample points on it, whose normals point outward however the triangles are wound."""
        points, normals = self.shape.samples[:, :3], self.shape.samples[:, 3:]
        radial = cylinder.radial(points)
        on_it = (
            np.abs(np.linalg.norm(radial, axis=1) - cylinder.radius)
            < _SAMPLE_REACH * cylinder.radius + self.shape.error
        )
        on_it &= np.abs((points - cylinder.point) @ cylinder.direction) < length / 2
        outward = np.vecdot(radial, normals)[on_it] / cylinder.radius
        if not (np.abs(outward) > _RADIAL_NORMAL).any():  # too narrow or too deep to have samples
            outward = np.vecdot(cylinder.radial(self._middles[members]), self.mesh.normals[members])
        return bool(outward.sum() < 0)

    def _rims(self, cylinder: Cylinder, members: Array, is_hole: bool) -> Iterator[Rim]:
        """At each end, the plane of the edges beyond which the surface turns into the material."""
        topology = self.topology
        _, edges = topology.edges_of(members)
        first, second = topology.pairs[edges].T
        outer = np.where(np.isin(first, members), second, first)
        ends = self.mesh.vertices[topology.ends[edges]]
        middles, run = ends.mean(1), ends[:, 1] - ends[:, 0]
        # The direction in which the next triangle leaves the edge.
        leaving = self._middles[outer] - middles
        leaving -= run * (np.vecdot(leaving, run) / np.vecdot(run, run))[:, None]
        is_convex = (np.vecdot(leaving, cylinder.radial(middles)) > 0) == is_hole
        goes_round = np.abs(run @ cylinder.direction) < _LENGTHWISE * topology.edge_lengths[edges]
        levels = (middles - cylinder.point) @ cylinder.direction
        for side in (1, -1):
            at_end = is_convex & goes_round & (side * levels > 0)
            if np.count_nonzero(at_end) >= _FEWEST_FACETS:
                plane = fit_plane(ends[at_end].reshape(-1, 3), toward=side * cylinder.direction)
                cosine = float(plane.normal @ cylinder.direction)
                if plane.rms < _RIM_FLATNESS * cylinder.radius and abs(cosine) > _LEAST_RIM_COSINE:
                    level = (plane.offset - plane.normal @ cylinder.point) / cosine
                    yield Rim(cylinder.point + level * cylinder.direction, plane.normal)
