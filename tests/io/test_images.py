import json
import struct
import sys
import zipfile
import zlib

import numpy as np
import OpenEXR
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

import gpurange as gr


def exr(path, channels, **header):
    OpenEXR.File(header, {name: np.ascontiguousarray(pixels) for name, pixels in channels.items()}).write(str(path))


def pfm(path, values, order="<"):
    kind, scale = "PF" if values.ndim == 3 else "Pf", -1 if order == "<" else 1
    header = f"{kind}\n{values.shape[1]} {values.shape[0]}\n{scale}.0\n"
    path.write_bytes(header.encode() + values[::-1].astype(f"{order}f4").tobytes())


def floats(depth):
    return (depth / 1000).astype("f4")


DEPTH_WRITERS = {
    "a.png": lambda path, d: Image.fromarray(d).save(path),
    "upper.PNG": lambda path, d: Image.fromarray(d).save(path),
    "a.pgm": lambda path, d: Image.fromarray(d).save(path),
    "little.pgm": lambda path, d: path.write_bytes(b"P5 32 24 65535\n" + d.astype("<u2").tobytes()),
    "a.pfm": lambda path, d: pfm(path, floats(d)),
    "big.pfm": lambda path, d: pfm(path, floats(d), ">"),
    "a.tif": tifffile.imwrite,
    "big.tiff": lambda path, d: tifffile.imwrite(path, d, byteorder=">", bigtiff=True),
    "lzw.tif": lambda path, d: tifffile.imwrite(path, d, compression="lzw", predictor=True, tile=(16, 16)),
    "float.tif": lambda path, d: tifffile.imwrite(path, floats(d), compression="zlib", predictor=True),
    "grey.tif": lambda path, d: tifffile.imwrite(path, np.dstack([d] * 3), photometric="rgb"),
    "gdal.tif": lambda path, d: tifffile.imwrite(path, np.where(d, d, 9999), extratags=[(42113, "s", 0, "9999")]),
    "z.exr": lambda path, d: exr(path, {"Z": np.where(d, floats(d), np.float32(1e10))}),
    "grey.exr": lambda path, d: exr(path, dict.fromkeys("RGB", floats(d)) | {"A": np.ones(d.shape, "f4")}),
    "render.exr": lambda path, d: exr(
        path, {f"View.{n}": floats(d) * (n == "Depth.Z") for n in ("R", "G", "B", "Depth.Z")}
    ),
    "a.npy": np.save,
    "fortran.npy": lambda path, d: np.save(path, np.asfortranarray(d.astype(">i4"))),
    "channel.npy": lambda path, d: np.save(path, d[..., None] / 1000),
    "a.npz": lambda path, d: np.savez_compressed(path, rgb=np.zeros((24, 32, 3), "u1"), depth=d, time=3),
}
CLOUD_WRITERS = {
    "a.tif": lambda path, xyz: tifffile.imwrite(path, xyz, photometric="rgb"),
    "rows.tif": lambda path, xyz: tifffile.imwrite(path, xyz, photometric="minisblack"),
    "planar.tif": lambda path, xyz: tifffile.imwrite(path, np.moveaxis(xyz, 2, 0), photometric="rgb", planarconfig=2),
    "a.pfm": pfm,
    "rgb.exr": lambda path, xyz: exr(path, dict(zip("RGB", np.moveaxis(xyz, 2, 0), strict=True))),
    "xyz.exr": lambda path, xyz: exr(path, dict(zip("XYZ", np.moveaxis(xyz, 2, 0), strict=True))),
    "a.npy": np.save,
    "planar.npy": lambda path, xyz: np.save(path, np.moveaxis(xyz, 2, 0)),
    "xyzw.npy": lambda path, xyz: np.save(path, np.dstack([xyz, xyz[..., 0] * 0 + 1])),
    "a.npz": lambda path, xyz: np.savez(path, xyz),
}


@pytest.mark.parametrize("name", DEPTH_WRITERS)
def test_depth_images(name, tmp_path, depth, camera, points, same):
    DEPTH_WRITERS[name](tmp_path / name, depth)
    image = gr.read(str(tmp_path / name), camera)
    (tmp_path / name).write_bytes(b"overwritten")
    same(image, points)
    assert image.source.unit_from == "assumed"


@pytest.mark.parametrize("name", CLOUD_WRITERS)
def test_xyz_images(name, tmp_path, metres, points, same):
    CLOUD_WRITERS[name](tmp_path / name, metres)
    same(gr.read(tmp_path / name), points)


@pytest.mark.parametrize("kept", [0, 0.05, 0.6])
@pytest.mark.parametrize("name", ["a.png", "a.pgm", "a.pfm", "a.tif", "lzw.tif", "z.exr", "a.npy", "a.npz"])
def test_empty_and_truncated_files(name, kept, tmp_path, depth, camera, refused):
    DEPTH_WRITERS[name](path := tmp_path / name, depth)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    refused(path, "cut short" if kept else "empty", camera)


@pytest.mark.parametrize(("side", "cause"), [(32000, "128 million"), (11000, "cut short")])
def test_headers_that_claim_too_much(side, cause, tmp_path, depth, camera, refused):
    Image.fromarray(depth).save(png := tmp_path / "a.png")
    chunk = b"IHDR" + struct.pack(">IIBBBBB", side, side, 16, 0, 0, 0, 0)
    png.write_bytes(png.read_bytes()[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + png.read_bytes()[33:])
    (tmp_path / "a.pgm").write_bytes(b"P5 %d %d 65535\n\0\0" % (side, side))
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (side, side)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "depth.npy")
    tifffile.imwrite(tmp_path / "a.tif", depth, metadata=None)
    tifffile.imwrite(tmp_path / "packed.tif", depth, metadata=None, compression="zlib")
    for name, strips in (("a.tif", ["RowsPerStrip"]), ("packed.tif", [])):
        with tifffile.TiffFile(tmp_path / name, mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength", *strips):
                file.pages[0].tags[tag].overwrite(side)
    for path in tmp_path.iterdir():
        refused(path, cause, camera)


def test_colour_images_are_refused(tmp_path, camera, refused):
    colour = np.random.default_rng(0).integers(0, 256, (24, 32, 3), "u1")
    for name in ("a.png", "a.jpg", "a.tif", "a.ppm"):
        Image.fromarray(colour).save(tmp_path / name)
    Image.fromarray(colour).quantize().save(tmp_path / "palette.png")
    tifffile.imwrite(tmp_path / "deep.tif", colour.astype("u2") * 257, photometric="rgb")
    exr(tmp_path / "a.exr", {"RGB": (colour / 255).astype("f4")})
    np.save(tmp_path / "a.npy", colour)
    for path in tmp_path.iterdir():
        refused(path, "colour", camera)
        refused(path, "colour", camera, scale=1)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_eight_bits_need_a_scale(mode, tmp_path, depth, camera, refused):
    Image.fromarray((depth // 8).astype("u1")).convert(mode).save(path := tmp_path / "a.png")
    refused(path, "8 bits", camera)
    np.testing.assert_array_equal(np.nan_to_num(gr.read(path, camera, scale=8).points[..., 2]), depth // 8 * 8)


@pytest.mark.parametrize("name", ["a.tif", "a.npy", "a.pgm"])
def test_files_of_many_scans(name, tmp_path, depth, camera, refused):
    frames, path = np.array([depth + 10 * n for n in range(5)]), tmp_path / name
    if name == "a.pgm":
        path.write_bytes(b"".join(b"P5 32 24 65535\n" + frame.astype(">u2").tobytes() for frame in frames))
    else:
        DEPTH_WRITERS[name](path, frames)
    images = list(gr.read_all(path, camera, scale=2))
    np.testing.assert_array_equal([image.samples for image in images], frames)
    assert [(image.source.index, image.scale) for image in images] == [(n, 2) for n in range(5)]
    np.testing.assert_array_equal(gr.read(path, camera).samples, frames[0])
    np.testing.assert_array_equal(gr.read(path, camera, index=3).samples, frames[3])
    refused(path, "no scan at index 5", camera, index=5)


def test_a_thumbnail_is_not_a_scan(tmp_path, depth, camera):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(np.zeros((6, 8), "u1"), subfiletype=1)
        file.write(depth)
    assert [image.shape for image in gr.read_all(tmp_path / "a.tif", camera)] == [(24, 32)]


def test_a_cropped_exr_keeps_its_place_in_the_frame(tmp_path, depth, camera, points, same):
    windows = {"dataWindow": ((4, 6), (27, 19)), "displayWindow": ((0, 0), (31, 23))}
    exr(tmp_path / "a.exr", {"Z": floats(depth)[6:20, 4:28]}, **{k: tuple(np.int32(v)) for k, v in windows.items()})
    expected = np.full_like(points, np.nan)
    expected[6:20, 4:28] = points[6:20, 4:28]
    same(gr.read(tmp_path / "a.exr", camera), expected)


def test_an_archive_of_several_arrays_asks_which_and_brings_its_camera(tmp_path, depth, points, same, refused):
    matrix = [[60, 0, 15.5], [0, 62, 11.25], [0, 0, 1]]
    np.savez(path := tmp_path / "a.npz", left=depth + 5, right=depth, K=matrix)
    refused(path, "left, right")
    refused(path, "no array 'middle'", stream="middle")
    same(gr.read(path, stream="right"), points)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_pickles_are_never_loaded(name, save, tmp_path, camera, refused):
    save(tmp_path / name, np.full((2, 2), Trap()))
    refused(tmp_path / name, "pickled", camera)


def test_a_missing_library_names_its_extra(tmp_path, depth, camera, refused, monkeypatch):
    DEPTH_WRITERS["z.exr"](tmp_path / "a.exr", depth)
    monkeypatch.setitem(sys.modules, "OpenEXR", None)
    refused(tmp_path / "a.exr", r"gpurange\[exr\]", camera)


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(
    values=arrays("u2", array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 2047)),
    gaps=st.lists(st.sampled_from([" ", "\n", "\t", "\r\n", "\n# 12 by 7\n", " #\n "]), min_size=3, max_size=3),
    largest=st.sampled_from([2047, 10000, 65535]),
    end=st.sampled_from([" ", "\n", "\r\n"]),
    plain=st.booleans(),
)
def test_any_pgm_header_gives_the_stored_values_unstretched(tmp_path_factory, values, gaps, largest, end, plain):
    fields = [values.shape[1], values.shape[0], largest]
    header = "P2" * plain + "P5" * (not plain) + "".join(f"{g}{f}" for g, f in zip(gaps, fields, strict=True)) + end
    body = " ".join(map(str, values.ravel())).encode() if plain else values.astype(">u2").tobytes()
    (path := tmp_path_factory.mktemp("pgm") / "a.pgm").write_bytes(header.encode() + body)
    np.testing.assert_array_equal(gr.read(path, gr.Pinhole(9, 9, 0, 0), scale=1).samples, values)


def test_an_imagej_stack_with_one_page_header_gives_every_scan(tmp_path, depth, camera):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([depth * n for n in range(1, 6)]), imagej=True, truncate=True)
    assert [image.samples.max() // depth.max() for image in gr.read_all(tmp_path / "a.tif", camera)] == [1, 2, 3, 4, 5]


def test_three_like_frames_as_channels_are_no_cloud(tmp_path, depth, refused):
    tifffile.imwrite(
        tmp_path / "a.tif", np.stack([depth, depth, depth + 1]), photometric="rgb", planarconfig="separate"
    )
    refused(tmp_path / "a.tif", "not the x, y and z")


def test_points_with_further_fields_are_not_taken_for_depths(tmp_path, metres, camera, points, same, refused):
    np.save(path := tmp_path / "a.npy", np.dstack([metres, metres]))
    refused(path, r"its shape is \(24, 32, 6\)", camera)
    np.save(path, np.tile(np.dstack([metres, metres[..., 2]]).reshape(-1, 4), (2, 1)))
    same(gr.read(path), points)
    same(gr.read(path, gr.Pinhole(60, 62, 15.5, 11.25, size=(32, 24))), points)


def test_a_stack_of_planar_clouds(tmp_path, metres, points, same):
    np.save(tmp_path / "a.npy", np.stack([np.moveaxis(metres, -1, 0)] * 2))
    _, second = gr.read_all(tmp_path / "a.npy")
    same(second, points)


def test_an_archive_may_state_the_unit_of_its_counts(tmp_path, depth, camera, points, same):
    np.savez(tmp_path / "a.npz", depth=depth * 4, depth_scale=0.00025)
    same(image := gr.read(tmp_path / "a.npz", camera), points)
    assert image.source.unit_from == "file"


@pytest.mark.parametrize(("channel", "rest"), [("R", 0), ("R", 1), ("B", 0.5)])
def test_depth_in_one_channel_of_a_colour_exr(channel, rest, tmp_path, depth, camera, points, same):
    exr(tmp_path / "a.exr", dict.fromkeys("RGBA", np.full(depth.shape, rest, "f4")) | {channel: floats(depth)})
    same(gr.read(tmp_path / "a.exr", camera), points)


@pytest.mark.parametrize("rest", [0, 1])
def test_a_facing_wall_in_one_channel_of_a_colour_exr(rest, tmp_path, camera):
    exr(tmp_path / "a.exr", dict.fromkeys("GBA", np.full((24, 32), rest, "f4")) | {"R": np.full((24, 32), 0.75, "f4")})
    assert (gr.read(tmp_path / "a.exr", camera).points[..., 2] == 750).all()


def test_two_exr_parts_with_depth_ask_which(tmp_path, depth, camera, points, same, refused):
    parts = [OpenEXR.Part({}, {"Z": floats(depth) * n}, name) for n, name in ((1, "left"), (2, "right"))]
    OpenEXR.File(parts).write(str(path := tmp_path / "a.exr"))
    refused(path, "left.Z, right.Z", camera)
    same(gr.read(path, camera, stream="left.Z"), points)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_lidars_range_image(transposed, tmp_path, same, refused):
    ranges = np.random.default_rng(0).integers(5000, 60000, (16, 90)).astype("u2")
    elevation, azimuth = np.radians(np.meshgrid(-15 + 2 * np.arange(16), 180 - 4 * np.arange(90), indexing="ij"))
    rays = np.dstack([np.cos(elevation) * np.sin(azimuth), np.sin(elevation), np.cos(elevation) * np.cos(azimuth)])
    turned = (lambda grid: grid.swapaxes(0, 1)) if transposed else (lambda grid: grid)
    np.save(path := tmp_path / "a.npy", turned(ranges))
    expected = turned(rays * ranges[..., None])
    same(gr.read(path, gr.Spherical(180, -4, -15, 2, transposed)), expected, 0.02)
    refused(path, "would turn 720 degrees", gr.Spherical(180, -8, -15, 2, transposed))
    angles = {"azimuth": 180, "azimuth_step": -4, "elevation": -15, "elevation_step": 2, "transposed": transposed}
    (tmp_path / "camera.json").write_text(json.dumps(angles))
    same(gr.read(path), expected, 0.02)
