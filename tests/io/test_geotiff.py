import numpy as np
import pytest
import tifffile

import gpurange as gr

HEIGHTS = 100 + np.random.default_rng(0).uniform(0, 12, (6, 7)).round(2)
ROW, COL = np.mgrid[:6, :7]
NORTH_UP = {33550: (2, 0.5, 0), 33922: (0, 0, 0, 5e5, 5e6, 0)}
CENTRES = np.dstack([5e5 + 2 * (COL + 0.5), 5e6 - 0.5 * (ROW + 0.5), HEIGHTS])
MODEL, RASTER, PROJECTION, MAP_UNIT, HEIGHT_UNIT = 1024, 1025, 3072, 3076, 4099


def geotiff(folder, keys, tags=NORTH_UP, values=HEIGHTS):
    directory = [1, 1, 0, len(keys), *(n for key in sorted(keys) for n in (key, 0, 1, keys[key]))]
    extra = [(code, "s", 0, v) if isinstance(v, str) else (code, "d", len(v), v) for code, v in tags.items()]
    tifffile.imwrite(folder / "a.tif", values, extratags=[*extra, (34735, "H", len(directory), directory)])
    return gr.read(folder / "a.tif")


@pytest.mark.parametrize(
    ("keys", "units", "origin"),
    [
        ({MAP_UNIT: 9001}, 1000, "file"),
        ({PROJECTION: 32633}, 1000, "file"),
        ({PROJECTION: 2056}, 1000, "assumed"),
        ({MAP_UNIT: 9002}, 304.8, "file"),
        ({MAP_UNIT: 9003, HEIGHT_UNIT: 9001}, (1200_000 / 3937, 1200_000 / 3937, 1000), "file"),
    ],
)
def test_the_pixel_size_position_and_units(keys, units, origin, tmp_path, same):
    same(image := geotiff(tmp_path, {MODEL: 1} | keys), CENTRES * units)
    assert image.source.unit_from == origin


def test_pixels_that_are_points_and_a_tie_point_inside(tmp_path, same):
    tags = NORTH_UP | {33922: (3, 2, 0, *CENTRES[2, 3, :2], 0)}
    same(geotiff(tmp_path, {MODEL: 1, RASTER: 2, MAP_UNIT: 9001}, tags), CENTRES * 1000)


@pytest.mark.parametrize("south_up", [False, True])
def test_a_turned_raster(south_up, tmp_path, same):
    matrix = np.eye(4)
    matrix[:2], matrix[2, 2] = [[1.6, 0.3, 0, 700], [1.2, -0.4, 0, 900]], 0
    matrix[:2, 1] *= -1 if south_up else 1
    expected = np.dstack([np.dstack([COL + 0.5, ROW + 0.5]) @ matrix[:2, :2].T + (700, 900), HEIGHTS]) * 1000
    image = geotiff(tmp_path, {MODEL: 1, MAP_UNIT: 9001}, {34264: tuple(matrix.ravel())})
    same(image, expected[::-1] if south_up else expected)


def test_gdals_scale_offset_and_no_data(tmp_path, same):
    counts = np.where(ROW == COL, -9999, np.rint((HEIGHTS - 100) * 100)).astype("i2")
    items = '<Item name="OFFSET" sample="0" role="offset">100</Item><Item name="SCALE" role="scale">0.01</Item>'
    tags = NORTH_UP | {42112: f"<GDALMetadata>{items}</GDALMetadata>", 42113: "-9999"}
    expected = np.where((ROW == COL)[..., None], np.nan, CENTRES * 1000)
    same(geotiff(tmp_path, {MODEL: 1, MAP_UNIT: 9001}, tags, counts), expected)


def test_degrees_become_lengths_at_the_scans_latitude(tmp_path):
    image = geotiff(tmp_path, {MODEL: 2}, {33550: (1e-5, 1e-5, 0), 33922: (0, 0, 0, 10, 60, 0)})
    # At 60 degrees north, a degree of longitude is 55.80 km and one of latitude 111.41 km.
    np.testing.assert_allclose((image.projection.dx, image.projection.dy), (558.0, 1114.1), rtol=1e-4)
    np.testing.assert_allclose(image.points[..., 2], HEIGHTS * 1000, atol=0.01)
