"""From beliefs to surfaces: pieces are joined, and extended to the lines and points in which their planes meet."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from gpurange.geometry.surfaces import Plane
from gpurange.grouping import parameters
from gpurange.grouping.back_projection import BackProjector
from gpurange.grouping.beliefs import Beliefs
from gpurange.grouping.curved import curved_surfaces
from gpurange.grouping.face_sets import meeting_points
from gpurange.grouping.model import Model, ModelSurface, Polygon, upward
from gpurange.grouping.planar_surfaces import Geometry, PlanarSurface, made_valid, polygons_of
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array


def build_model(scene: Scene, beliefs: Beliefs, corners: Sequence[Sequence[int]]) -> Model:
    """`corners` are the labels of each three faces that surely meet in a point."""
    projector, (flat, planes) = BackProjector(scene), beliefs.surfaces
    surfaces = [projector.surface(faces, planes[row]) for row, faces in enumerate(flat)]
    surfaces = [surface for surface in surfaces if surface.measured.area > 0]
    surface_of = {label: row for row, surface in enumerate(surfaces) for label in surface.faces}
    for rows in _surfaces_of(
        surface_of, beliefs.pairs.faces[beliefs.of_pairs("corner") >= parameters.CONNECTED].tolist()
    ):
        _extend_to_line(surfaces[rows[0]], surfaces[rows[1]])
    for rows in _surfaces_of(surface_of, corners):
        _extend_to_point([surfaces[row] for row in rows])
    finished = [_completed(surface, projector) for surface in surfaces]
    finished += curved_surfaces(scene, sorted(set(range(1, len(scene.face_table) + 1)).difference(*flat)))
    return Model(tuple(sorted(finished, key=lambda surface: surface.faces)), upward(scene.image))


def _surfaces_of(surface_of: dict[int, int], sets: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
    """The sets of surfaces that some sets of faces stand for, where each face is on a different one."""
    found = [(len(faces), {surface_of[face] for face in faces if face in surface_of}) for faces in sets]
    return sorted({tuple(sorted(rows)) for size, rows in found if len(rows) == size})


def _extend_to_line(first: PlanarSurface, second: PlanarSurface) -> None:
    """Over the stretch of their line of intersection along which both of them lie."""
    direction = np.cross(first.plane.normal, second.plane.normal)
    if (sine := np.linalg.norm(direction)) < parameters.MIN_CORNER_SINE:
        return
    direction, point = direction / sine, _common_point([first, second])
    spans = [
        (surface.to_3d(shapely.get_coordinates(surface.measured)) - point) @ direction for surface in (first, second)
    ]
    low, high = max(span.min() for span in spans), min(span.max() for span in spans)
    if low >= high:
        return
    outline_error = parameters.OUTLINE_ERROR * max(first.resolution, second.resolution) / sine
    for surface in (first, second):
        ends = surface.to_2d(point + np.outer((low, high), direction))
        surface.intersections.append(shapely.LineString(ends))
        _cut_beyond(surface, ends, outline_error)


def _cut_beyond(surface: PlanarSurface, ends: Array, outline_error: float) -> None:
    """Trim a surface that ends at a line. One that goes on past it, as a floor does under a box, is left whole."""
    along = (ends[1] - ends[0]) / np.linalg.norm(ends[1] - ends[0])
    across = np.array([-along[1], along[0]])
    if (shapely.get_coordinates(surface.measured.centroid)[0] - ends[0]) @ across > 0:
        across = -across  # away from the surface
    far = 4 * (surface.measured.length + np.abs(ends).max())  # so that this rectangle serves as a half-plane
    beyond = ends[0] + far * np.array([-along, along, along + across, across - along])
    trimmed, crossing = (
        surface.intersection(shapely.Polygon(beyond + gap * across), surface.measured).area
        for gap in (0, outline_error)
    )
    if (
        crossing <= parameters.MAX_CROSSING_SHARE * surface.measured.area
        and trimmed <= parameters.MAX_TRIMMED_SHARE * surface.measured.area
    ):
        surface.cuts.append(shapely.Polygon(beyond))


def _extend_to_point(surfaces: list[PlanarSurface]) -> None:
    point = _common_point(surfaces)
    for surface in surfaces:
        surface.intersections.append(shapely.Point(surface.to_2d(point)))


def _common_point(surfaces: list[PlanarSurface]) -> Array:
    first, *others = (surface.plane[None] for surface in surfaces)
    return meeting_points(first.followed_by(*others), np.arange(len(surfaces))[None])[0]


def _completed(surface: PlanarSurface, projector: BackProjector) -> ModelSurface:
    """What is inferred lies within the hull of the pieces and their corners, and not in free space."""
    measured = surface.difference(surface.measured, *surface.cuts) or surface.measured
    hull = shapely.GeometryCollection([measured, *surface.intersections]).convex_hull
    whole = surface.difference(hull, *surface.cuts, projector.free_space(surface, hull))
    without_slivers = _opened(surface.union([whole, measured]), surface.resolution)
    unseen = surface.difference(surface.intersection(whole, without_slivers), measured)
    inferred = shapely.MultiPolygon(list(_justified(polygons_of(unseen), surface, measured)))
    plane = Plane(tuple(surface.plane.centroid.tolist()), tuple(surface.plane.normal.tolist()))
    return ModelSurface(
        surface.faces,
        plane,
        measured=_triangles(surface, measured),
        inferred=_triangles(surface, inferred),
        measured_polygons=_polygons(surface, measured),
        inferred_polygons=_polygons(surface, inferred),
    )


def _opened(region: Geometry, width: float) -> Geometry:
    """A morphological opening, which removes what is narrower than twice `width`."""
    for distance in (-width, parameters.REGROWTH * width):
        region = made_valid(region.buffer(distance, join_style="mitre"))
    return region


def _justified(candidates: list[Geometry], surface: PlanarSurface, measured: Geometry) -> Iterator[Geometry]:
    """A part needs a reason: it fills a hole, joins two pieces, or joins a piece to a corner."""
    pieces, touching_distance = shapely.STRtree(polygons_of(measured)), surface.resolution / 100
    for part in candidates:
        touched = pieces.geometries[pieces.query(part, "dwithin", touching_distance)]
        if len(touched) > 1 or (
            len(touched) == 1
            and _fills_hole_or_reaches_corner(part, touched[0], surface.intersections, touching_distance)
        ):
            yield part


def _fills_hole_or_reaches_corner(
    part: Geometry, piece: Geometry, intersections: list[Geometry], touching_distance: float
) -> bool:
    in_hole = shapely.Polygon(piece.exterior).contains(part.representative_point())
    return in_hole or bool(shapely.dwithin(part, intersections, touching_distance).any())


def _triangles(surface: PlanarSurface, region: Geometry) -> Array:
    """(n, 3, 3), anticlockwise as the sensor sees them."""
    triangles = shapely.orient_polygons(shapely.get_parts(shapely.constrained_delaunay_triangles(region)))
    return surface.to_3d(shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3])


def _polygons(surface: PlanarSurface, region: Geometry) -> tuple[Polygon, ...]:
    rings = (shapely.get_rings(shapely.orient_polygons(part)) for part in polygons_of(region))
    placed = ([surface.to_3d(shapely.get_coordinates(ring)[:-1]) for ring in some] for some in rings)
    return tuple(Polygon(outer, tuple(holes)) for outer, *holes in placed)
