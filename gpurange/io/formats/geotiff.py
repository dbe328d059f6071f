"""The tags with which a GeoTIFF places an elevation model on a map: its pixel size, position and units.

The model becomes a height map in its map's frame, with GDAL's scale and offset applied. Heights are in the map's unit
unless they have their own. If only the code of a projection other than UTM is given, metres are assumed. A raster in
degrees gets the pixel size of its middle latitude, and its south-west pixel is the origin. Nothing is reprojected.
"""

import math
import re
from typing import Any

import numpy as np

from gpurange.errors import InputError
from gpurange.io.raw import METRE, Raw
from gpurange_kernels.runtime.language import Array

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _GDAL_METADATA = 33550, 33922, 34264, 42112
_GEOGRAPHIC_MODEL, _PIXEL_IS_POINT, _DEGREE = 2, 2, 9102
_FOOT, _US_FOOT = 304.8, 1200 / 3937 * METRE
_UNIT_BY_EPSG_CODE = {9001: METRE, 9002: _FOOT, 9003: _US_FOOT, 9036: 1000 * METRE, 1033: 10.0, 1025: 1.0}
_UNIT_BY_NAME = {
    r"ftus|us.?survey.?f|foot.?us": _US_FOOT,
    r"\b(ft|foot|feet)\b": _FOOT,
    r"\b(cm|centimet(er|re)s?)\b": 10.0,
    r"\b(mm|millimet(er|re)s?)\b": 1.0,
    r"\b(m|met(er|re)s?)\b|\butm\b": METRE,
}
_UTM_ZONES = range(32601, 32761)  # the EPSG codes of WGS 84's, which are in metres
_EQUATORIAL_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137 * METRE, 6.69438e-3  # of WGS 84


def is_georeferenced(page: Any) -> bool:
    return page.samplesperpixel == 1 and (_PIXEL_SCALE in page.tags or _TRANSFORMATION in page.tags)


def elevation_model(page: Any, values: Array, invalid: tuple[float, ...]) -> Raw:
    """A page's values as a height map in the map's frame: x east, y north, z up."""
    keys = page.geotiff_tags or {}
    to_map = _raster_to_map(page)
    # Raster coordinates count from the first pixel's corner, unless its value is that of a point.
    centre = 0.0 if keys.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT else 0.5
    steps, first_pixel = to_map[:2, :2], to_map[:2] @ (centre, centre, 0, 1)
    if in_degrees := keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC_MODEL:
        if keys.get("GeogAngularUnitsGeoKey", _DEGREE) != _DEGREE:
            raise InputError("its pixel size is an angle, and not in degrees; project it onto a map in metres")
        latitude = (first_pixel + steps @ values.shape[::-1] / 2)[1]
        steps, map_unit = _millimetres_per_degree(latitude)[:, None] * steps, None
    else:
        map_unit = _map_unit(keys)
        steps, first_pixel = steps * (map_unit or METRE), first_pixel * (map_unit or METRE)

    # Our height maps have y growing toward the first row. One that is stored south up is turned over.
    along_row, up_column = steps[:, 0], -steps[:, 1]
    to_last_row = (len(values) - 1) * steps[:, 1]
    if np.linalg.det(steps) > 0:
        values, up_column, to_last_row = values[::-1], -up_column, np.zeros(2)
    dx, dy = math.hypot(*along_row), math.hypot(*up_column)
    if not dx * dy > 0 or abs(along_row @ up_column) > 1e-3 * dx * dy:
        raise InputError("its pixels are sheared, or have no size; resample it north up")
    rotation = np.eye(3)
    rotation[:2, :2] = np.column_stack([along_row / dx, up_column / dy])
    corner = np.zeros(2) if in_degrees else first_pixel + to_last_row

    band = _band_metadata(page)
    height_unit = _stated_unit(keys.get("VerticalUnitsGeoKey"), band.get("unittype", "")) or map_unit
    factor = float(band.get("scale", to_map[2, 2] or 1))
    offset = float(band.get("offset", to_map[2, 3] if to_map[2, 2] else 0))
    return Raw(
        values,
        "heights",
        unit=height_unit and height_unit * factor,
        usual_unit=METRE * factor,
        pitch=(dx, dy),
        invalid=invalid,
        rotation=rotation,
        shift=[*corner, offset * (height_unit or METRE)],
    )


def _raster_to_map(page: Any) -> Array:
    """The 4 x 4 matrix from (column, row, stored value, 1) to the map's coordinates."""
    if _PIXEL_SCALE not in page.tags:
        return np.reshape(page.tags.valueof(_TRANSFORMATION), (4, 4))
    dx, dy, dz = (*page.tags.valueof(_PIXEL_SCALE), 0)[:3]
    tie_point = np.ravel(page.tags.valueof(_TIE_POINTS, [0] * 6))
    matrix = np.diag([dx, -dy, dz, 1.0])
    matrix[:3, 3] = tie_point[3:6] - matrix[:3, :3] @ tie_point[:3]
    return matrix


def _map_unit(keys: dict[str, Any]) -> float | None:
    """Millimetres per unit of x and y. Files that give only the code of their projection often also name it."""
    if size := keys.get("ProjLinearUnitSizeGeoKey"):
        return size * METRE
    citation = f"{keys.get('GTCitationGeoKey', '')} {keys.get('PCSCitationGeoKey', '')}"
    is_utm = int(keys.get("ProjectedCSTypeGeoKey", 0)) in _UTM_ZONES
    return _stated_unit(keys.get("ProjLinearUnitsGeoKey"), citation) or (METRE if is_utm else None)


def _stated_unit(code: int | None, text: str) -> float | None:
    if not code:
        return next((unit for name, unit in _UNIT_BY_NAME.items() if re.search(name, text, re.IGNORECASE)), None)
    if code not in _UNIT_BY_EPSG_CODE:
        raise InputError(f"its unit of length, EPSG {int(code)}, is not supported; export it in metres or feet")
    return _UNIT_BY_EPSG_CODE[code]


def _band_metadata(page: Any) -> dict[str, str]:
    """The band's scale, offset and unittype, where GDAL has recorded them."""
    return dict(re.findall(r'role="(\w+)"[^>]*>([^<]+)<', page.tags.valueof(_GDAL_METADATA, "")))


def _millimetres_per_degree(latitude: float) -> Array:
    """Of longitude and of latitude, from the ellipsoid's two radii of curvature there."""
    # The radii are a / w across the meridian and a (1 - e²) / w³ along it, where w² = 1 - e² sin²(latitude).
    w_squared = 1 - _ECCENTRICITY_SQUARED * math.sin(math.radians(latitude)) ** 2
    east_west = _EQUATORIAL_RADIUS / math.sqrt(w_squared)
    north_south = east_west * (1 - _ECCENTRICITY_SQUARED) / w_squared
    return np.radians([east_west * math.cos(math.radians(latitude)), north_south])
