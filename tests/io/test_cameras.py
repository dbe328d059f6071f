import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import gpurange as gr
from gpurange.io.calibration import parse

K, D = [60, 0, 15.5, 0, 62, 11.25, 0, 0, 1], [-0.1, 0.05, 0.001, 0.002, 0.01]
PLAIN, BENT = gr.Pinhole(60, 62, 15.5, 11.25), gr.Pinhole(60, 62, 15.5, 11.25, D)
FISHEYE = gr.Pinhole(60, 62, 15.5, 11.25, D[:4], lens="fisheye")
BOP = {"fx": 60, "fy": 62, "cx": 15.5, "cy": 11.25, "width": 32, "height": 24}
REALSENSE = {"fx": 60, "fy": 62, "ppx": 15.5, "ppy": 11.25, "width": 32, "height": 24}
OPEN3D = {"width": 32, "height": 24, "intrinsic_matrix": [60, 0, 0, 0, 62, 0, 15.5, 11.25, 1]}


def xml(**matrices):
    nodes = "".join(
        f'<{name} type_id="opencv-matrix"><dt>d</dt><data>\n {" ".join(map(str, values))}</data></{name}>'
        for name, values in matrices.items()
    )
    return f'<?xml version="1.0"?>\n<opencv_storage>{nodes}</opencv_storage>'


FILES = {
    "ros.yaml": (
        f"image_width: 32\nimage_height: 24\ncamera_matrix:\n  rows: 3\n  data: {K}\ndistortion_model: plumb_bob\n"
        f"distortion_coefficients:\n  data: {D}\nrectification_matrix:\n  data: [1, 0, 0, 0, 1, 0, 0, 0, 1]\n"
        "projection_matrix:\n  data: [58, 0, 15, 0, 0, 61, 11, 0, 0, 0, 1, 0]",
        BENT,
    ),
    "echo.yaml": (
        f"height: 24\nwidth: 32\ndistortion_model: equidistant\nD: {D[:4]}\nK: {K}\nroi:\n  width: 0\n---\n",
        FISHEYE,
    ),
    "opencv.yml": (
        f"%YAML:1.0\n---\ncamera_matrix: !!opencv-matrix\n   dt: d\n   data: {K}\n"
        f"distortion_coefficients: !!opencv-matrix\n   data: {D}\nper_view_errors: [1, 2, 3, 4]\n",
        BENT,
    ),
    "slam.yaml": ("%YAML:1.0\nCamera.fx: 60\nCamera.fy: 62.\nCamera.cx: 15.5\nCamera.cy: 11.25\nCamera.k1: 0\n", PLAIN),
    "kalibr.yaml": (
        f"cam0:\n  distortion_coeffs: {D[:4]}\n  distortion_model: equidistant\n  intrinsics: [60, 62, 15.5, 11.25]\n",
        FISHEYE,
    ),
    "slam3.yaml": (
        '# T265\n%YAML:1.0\nCamera.type: "KannalaBrandt8"\n'
        + "".join(f"Camera1.{key}: {BOP[key]}\n" for key in ("fx", "fy", "cx", "cy"))
        + "".join(f"Camera1.k{number}: {value}\n" for number, value in enumerate(D[:4], 1)),
        FISHEYE,
    ),
    "berkeley.intr": (json.dumps({f"_{k}": v for k, v in (BOP | {"frame": "a", "skew": 0.0, "K": 0}).items()}), PLAIN),
    "opencv.xml": (xml(M=K, D=D, R=np.eye(3).ravel()), BENT),
    "open3d.json": (json.dumps(OPEN3D), PLAIN),
    "parameters.json": (json.dumps({"extrinsic": np.eye(4).ravel().tolist(), "intrinsic": OPEN3D}), PLAIN),
    "bop.json": (json.dumps(BOP), PLAIN),
    "scene.json": (json.dumps({"1": {"cam_K": K}, "2": {"cam_K": K}}), PLAIN),
    "realsense.json": (json.dumps(REALSENSE | {"model": "distortion.brown_conrady", "coeffs": D}), BENT),
    "viewer.json": (
        json.dumps(
            {
                f"rectified.{n}.{key}": str(v * times)
                for n, times in enumerate((2, 0, 1))
                for key, v in REALSENSE.items()
            }
        ),
        PLAIN,
    ),
    "nested.json": (json.dumps(BOP | {"distortion": dict(zip(["k1", "k2", "p1", "p2", "k3"], D, strict=True))}), BENT),
    "rows.json": (json.dumps(np.reshape(K, (3, 3)).tolist()), PLAIN),
    "matrix.txt": ("# depth camera\r\n6.0e+01\t0 15.5\r\n0 62 11.25\r\n0 0 1\r\n", PLAIN),
    "four.txt": ("60 0 15.5 0\n0 62 11.25 0\n0 0 1 0\n0 0 0 1", PLAIN),
}


@pytest.fixture
def scan(tmp_path, depth):
    (tmp_path / "depth").mkdir()
    Image.fromarray(depth).save(tmp_path / "depth" / "000007.png")
    return tmp_path / "depth" / "000007.png"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_camera_files(name, encoding, scan, tmp_path):
    (tmp_path / name).write_text(FILES[name][0], encoding)
    image = gr.read(scan, tmp_path / name)
    assert image.projection == FILES[name][1]
    assert image.source.camera_file == str(tmp_path / name)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    values=st.lists(st.floats(2, 5000), min_size=4, max_size=4),
    gap=st.sampled_from([" ", "\t", ",", ", ", ";"]),
    frame=st.sampled_from(
        ["{}\n{}\n{}", "[[{}],\r\n [{}],\r\n [{}]]\r\n", "K = [{}; {}; {}]", "Left camera\n{}\n{}\n{}\n\n"]
    ),
    by_columns=st.booleans(),
)
def test_any_text_matrix(values, gap, frame, by_columns):
    fx, fy, cx, cy = values
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    text = frame.format(*(gap.join(f"{v:.17e}" for v in row) for row in (matrix.T if by_columns else matrix)))
    assert [found.camera for found in parse(text.encode(), ".txt")] == [gr.Pinhole(*values)]


def test_distortion_from_a_camera_file_makes_a_wall_flat(tmp_path):
    (tmp_path / "camera.yaml").write_text(FILES["ros.yaml"][0])
    col, row = np.meshgrid((np.arange(32) - 15.5) / 60, (np.arange(24) - 11.25) / 62)
    x, y, (k1, k2, p1, p2, k3) = col, row, D
    for _ in range(30):
        r2 = x * x + y * y
        radial = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3
        x, y = (
            (col - 2 * p1 * x * y - p2 * (r2 + 2 * x * x)) / radial,
            (row - p1 * (r2 + 2 * y * y) - 2 * p2 * x * y) / radial,
        )
    np.save(tmp_path / "wall.npy", 1 / (x + 0.5 * y + 1))
    np.testing.assert_allclose(gr.read(tmp_path / "wall.npy").points @ (1, 0.5, 1), 1000, atol=1e-3)
    assert np.ptp(gr.read(tmp_path / "wall.npy", PLAIN).points @ (1, 0.5, 1)) > 3


@pytest.mark.parametrize(
    "name",
    [
        "depth/000007.png.json",
        "depth/000007.json",
        "depth/camera.json",
        "depth/Depth_Intrinsics.json",
        "depth/primesense.intr",
        "scene_camera.json",
    ],
)
def test_a_camera_file_beside_the_scan_is_found_and_named(name, scan, tmp_path):
    (tmp_path / "depth" / "000007.txt").write_text("1 0 0 5\n0 1 0 6\n0 0 1 7\n0 0 0 1")
    (tmp_path / "depth" / "000008.json").write_text(json.dumps(BOP | {"fx": 99}))
    (tmp_path / name).write_text(json.dumps(BOP))
    image = gr.read(scan)
    assert (image.projection, image.source.camera_file) == (PLAIN, str(tmp_path / name))


def test_bop_gives_each_frame_its_camera_and_unit(scan, tmp_path):
    frames = {"6": {"cam_K": [99, *K[1:]], "depth_scale": 1.0}, "7": {"cam_K": K, "depth_scale": 0.1}}
    (tmp_path / "scene_camera.json").write_text(json.dumps(frames))
    image = gr.read(scan)
    assert (image.projection, image.scale, image.source.unit_from) == (PLAIN, 0.1, "camera file")
    assert (gr.read(scan, scale=3).scale, gr.read(scan, scale=3).source.unit_from) == (3, "option")


@pytest.mark.parametrize(("camera", "stated"), [(BOP, 0.25), (REALSENSE, 0.00025), (OPEN3D, 3999.9998)])
def test_each_convention_for_depth_scale(camera, stated, scan, tmp_path):
    (tmp_path / "c.json").write_text(json.dumps(camera | {"depth_scale": stated}))
    assert gr.read(scan, tmp_path / "c.json").scale == 0.25


def test_several_cameras_ask_which(scan, tmp_path, refused):
    (path := tmp_path / "c.xml").write_text(xml(RGB_matrix=[99, *K[1:]], RGB_dist=[0.3] * 5, IR_matrix=K, IR_dist=D))
    refused(scan, r"c\.xml#RGB_matrix, .*c\.xml#IR_matrix", path)
    refused(scan, "'thermal' is not the name", f"{path}#thermal")
    assert gr.read(scan, f"{path}#ir").projection == BENT


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("c.json", json.dumps(BOP | {"width": 640, "height": 480}), "640 x 480 pixels, but the image is 32 x 24"),
        ("c.json", '{"fx": 60,', "not valid JSON"),
        ("c.json", json.dumps(REALSENSE | {"model": "ftheta", "coeffs": D}), "'ftheta' is not supported"),
        ("c.json", json.dumps({"K": [60, 5, *K[2:]]}), "skew"),
        ("c.yaml", "K: [0, 0, 0, 0, 0, 0, 0, 0, 0]", "no calibrated camera"),
        ("c.yaml", "fx: !!python/object/apply:sys.exit [3]", "no calibrated camera"),
        ("c.yaml", f"K: {K}\nD: [0.1, n/a, 0, 0]", "not a list of up to 14 numbers"),
        ("c.xml", xml(K1=K, D1=D, K2=[99, *K[1:]], D2=D), "#K1, .*#K2"),
        ("c.xml", "<a>", "not valid XML"),
        ("c.txt", "1 2 3", "no calibrated camera"),
        ("c.txt", None, "cannot be opened"),
    ],
)
def test_bad_camera_files(name, text, cause, scan, tmp_path, refused):
    if text:
        (tmp_path / name).write_text(text)
    refused(scan, cause, tmp_path / name)


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_matrix_for_another_resolution_is_refused_though_it_gives_no_size(factor, scan, tmp_path, refused):
    (tmp_path / "K.txt").write_text(f"{60 * factor} 0 {16 * factor - 0.5}\n0 {60 * factor} {12 * factor - 0.5}\n0 0 1")
    refused(scan, f"about {32 * factor:.0f} x {24 * factor:.0f} pixels, but the image is 32 x 24")


def test_a_camera_or_pitch_in_numbers_keeps_the_scans_own_unit_and_codes(scan, camera, depth):
    own = scan.with_name(f"{scan.name}.json")
    own.write_text('{"pitch": [1, 1], "scale_mm": 0.25, "invalid": [0]}')
    heights = gr.read(scan, pitch=(2, 3))
    assert (heights.projection, heights.source.unit, heights.valid.sum()) == (
        gr.Orthographic(2, 3),
        0.25,
        (depth > 0).sum(),
    )
    own.write_text('{"fx": 50, "fy": 50, "cx": 16, "cy": 12, "scale_mm": 0.25}')
    assert (gr.read(scan, camera).projection, gr.read(scan, camera).source.unit) == (camera, 0.25)
    own.write_text("{")
    assert gr.read(scan, camera).source.unit_from == "assumed"


def test_orb_slam3_states_the_unit_and_size_apart_from_the_camera(scan, tmp_path, refused):
    text = FILES["slam3.yaml"][0] + "RGBD.DepthMapFactor: 5000.0\nCamera.height: 24\nCamera.width: 32\n"
    (tmp_path / "c.yaml").write_text(text)
    assert gr.read(scan, tmp_path / "c.yaml").scale == 0.2
    (tmp_path / "c.yaml").write_text(text.replace("width: 32", "width: 40"))
    refused(scan, "40 x 24 pixels", tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("camera", "counts", "unit"),
    [(REALSENSE, 250, 10), (REALSENSE, 2500, 10), (BOP, 250, 10), (BOP, 45000, 0.01), (None, 250, 10)],
)
def test_a_depth_scale_of_a_hundredth(camera, counts, unit, tmp_path):
    np.savez(tmp_path / "a.npz", np.full((24, 32), counts, "u2"), **({} if camera else {"depth_scale": 0.01}))
    (tmp_path / "camera.json").write_text(json.dumps(camera | {"depth_scale": 0.01} if camera else BOP))
    assert gr.read(tmp_path / "a.npz").scale == unit


@pytest.mark.parametrize(("name", "cx"), [("disp0GT.pfm", 15.5), ("disp1.pfm", 18)])
def test_middlebury_disparity(name, cx, tmp_path, depth, points, same, refused):
    (tmp_path / "calib.txt").write_text(
        "cam0=[60 0 15.5; 0 62 11.25; 0 0 1]\r\ncam1=[60 0 18 ; 0 62 11.25; 0 0 1]\r\n"
        "doffs=2.5\r\nbaseline=193.001\r\nwidth=32\r\nheight=24\r\nndisp=20\r\n"
    )
    with np.errstate(divide="ignore"):
        Image.fromarray((193.001 * 60 / depth - 2.5).astype("f4")).save(tmp_path / name)
    same(gr.read(tmp_path / name), points - points[..., 2:] * ((cx - 15.5) / 60, 0, 0))
    Image.fromarray(depth).save(tmp_path / "disp0.png")
    refused(tmp_path / "disp0.png", "whole numbers")
    same(gr.read((tmp_path / "disp0.png").rename(tmp_path / "depth.png")), points)
