"""From beliefs to surfaces: pieces are joined, and extended to the lines and points in which their planes meet."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import shapely

from gpurange.geometry.surfaces import Plane
from gpurange.grouping.beliefs import Beliefs
from gpurange.grouping.curved import curved_surfaces
from gpurange.grouping.hypergraph import CONNECTED
from gpurange.grouping.instances import meeting_points
from gpurange.grouping.model import Model, ModelSurface, Polygon
from gpurange.grouping.sheets import Projector, Region, Sheet, mended, parts
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array

if TYPE_CHECKING:
    from gpurange.grouping.structure import Corner

_LEAST_SINE = 0.17  # planes within ten degrees of each other have no line that can be trusted
_RAGGED = 8.0  # grains by which an outline may miss its true place
_MOST_TRIMMED, _STRAY = 0.2, 0.01  # the shares of a sheet that may lie past a line that ends it, and well past


def build_model(scene: Scene, beliefs: Beliefs, corners: Sequence["Corner"]) -> Model:
    projector, (flat, planes) = Projector(scene), beliefs.surfaces
    sheets = [projector.sheet(faces, planes[row]) for row, faces in enumerate(flat)]
    sheets = [sheet for sheet in sheets if sheet.measured.area > 0]
    sheet_of = {label: row for row, sheet in enumerate(sheets) for label in sheet.faces}
    for rows in _among(sheet_of, beliefs.pairs.faces[beliefs.of_pairs("corner") >= CONNECTED].tolist()):
        _extend_to_line(sheets[rows[0]], sheets[rows[1]])
    for rows in _among(sheet_of, [corner.faces for corner in corners if corner.belief >= CONNECTED]):
        _extend_to_point([sheets[row] for row in rows])
    surfaces = [_flat_surface(sheet, projector) for sheet in sheets]
    surfaces += curved_surfaces(scene, sorted(set(range(1, len(scene.face_table) + 1)).difference(*flat)))
    return Model(tuple(sorted(surfaces, key=lambda surface: surface.faces)))


def _among(sheet_of: dict[int, int], sets: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
    """The sets of sheets that some sets of faces stand for, where each face is on a different one."""
    found = [(len(faces), {sheet_of[face] for face in faces if face in sheet_of}) for faces in sets]
    return sorted({tuple(sorted(rows)) for size, rows in found if len(rows) == size})


def _extend_to_line(first: Sheet, second: Sheet) -> None:
    """Over the stretch of their line of intersection along which both of them lie."""
    direction = np.cross(first.plane.normal, second.plane.normal)
    if (sine := np.linalg.norm(direction)) < _LEAST_SINE:
        return
    direction, point = direction / sine, _common_point([first, second])
    spans = [(sheet.placed(shapely.get_coordinates(sheet.measured)) - point) @ direction for sheet in (first, second)]
    low, high = max(span.min() for span in spans), min(span.max() for span in spans)
    for sheet in (first, second) if low < high else ():
        ends = sheet.flat(point + np.outer((low, high), direction))
        sheet.anchors.append(shapely.LineString(ends))
        ragged = _RAGGED * max(first.grain, second.grain) / sine
        _cut_beyond(sheet, ends, ragged)


def _cut_beyond(sheet: Sheet, ends: Array, ragged: float) -> None:
    """Trim a sheet that ends at a line. One that goes on past it, as a floor does under a box, is left whole."""
    along = (ends[1] - ends[0]) / np.linalg.norm(ends[1] - ends[0])
    across = np.array([-along[1], along[0]])
    across *= -1 if (shapely.get_coordinates(sheet.measured.centroid)[0] - ends[0]) @ across > 0 else 1
    far = 4 * (sheet.measured.length + np.abs(ends).max())
    beyond = ends[0] + far * np.array([-along, along, along + across, across - along])
    trimmed, crossing = (
        sheet.overlap(shapely.Polygon(beyond + gap * across), sheet.measured).area for gap in (0, ragged)
    )
    if crossing <= _STRAY * sheet.measured.area and trimmed <= _MOST_TRIMMED * sheet.measured.area:
        sheet.cuts.append(shapely.Polygon(beyond))


def _extend_to_point(sheets: list[Sheet]) -> None:
    point = _common_point(sheets)
    for sheet in sheets:
        sheet.anchors.append(shapely.Point(sheet.flat(point)))


def _common_point(sheets: list[Sheet]) -> Array:
    first, *others = (sheet.plane[None] for sheet in sheets)
    return meeting_points(first.followed_by(*others), np.arange(len(sheets))[None])[0]


def _flat_surface(sheet: Sheet, projector: Projector) -> ModelSurface:
    """What is inferred lies within the hull of the pieces and their anchors, wherever the sensor did not see past."""
    measured = sheet.minus(sheet.measured, *sheet.cuts) or sheet.measured
    hull = shapely.GeometryCollection([measured, *sheet.anchors]).convex_hull
    whole = sheet.minus(hull, *sheet.cuts, projector.seen_through(sheet, hull))
    unseen = sheet.minus(sheet.overlap(whole, _without_hairs(sheet.union([whole, measured]), sheet.grain)), measured)
    inferred = shapely.MultiPolygon(list(_wanted(parts(unseen), sheet, measured)))
    plane = Plane(tuple(sheet.plane.centroid.tolist()), tuple(sheet.plane.normal.tolist()))
    triangles = _triangles(sheet, measured), _triangles(sheet, inferred)
    return ModelSurface(sheet.faces, plane, *triangles, _polygons(sheet, measured), _polygons(sheet, inferred))


def _without_hairs(region: Region, width: float) -> Region:
    for distance in (-width, 1.5 * width):
        region = mended(region.buffer(distance, join_style="mitre"))
    return region


def _wanted(candidates: list[Region], sheet: Sheet, measured: Region) -> Iterator[Region]:
    """A part needs a reason: it fills a hole, joins two pieces, or joins a piece to a corner."""
    pieces, touch = shapely.STRtree(parts(measured)), sheet.grain / 100
    for part in candidates:
        met = pieces.geometries[pieces.query(part, "dwithin", touch)]
        if len(met) > 1 or (len(met) == 1 and _is_held(part, met[0], sheet.anchors, touch)):
            yield part


def _is_held(part: Region, piece: Region, anchors: list[Region], touch: float) -> bool:
    in_hole = shapely.Polygon(piece.exterior).contains(part.representative_point())
    return in_hole or bool(shapely.dwithin(part, anchors, touch).any())


def _triangles(sheet: Sheet, region: Region) -> Array:
    """(n, 3, 3), anticlockwise as the sensor sees them."""
    triangles = shapely.orient_polygons(shapely.get_parts(shapely.constrained_delaunay_triangles(region)))
    return sheet.placed(shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3])


def _polygons(sheet: Sheet, region: Region) -> tuple[Polygon, ...]:
    rings = (shapely.get_rings(shapely.orient_polygons(part)) for part in parts(region))
    placed = ([sheet.placed(shapely.get_coordinates(ring)[:-1]) for ring in some] for some in rings)
    return tuple(Polygon(outer, tuple(holes)) for outer, *holes in placed)
