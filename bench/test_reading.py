"""`gr.read` beside the bare library's decoding of the same file: pytest bench/test_reading.py"""

import zipfile

import numpy as np
import OpenEXR
import pye57
import pytest
import tifffile
from PIL import Image
from plyfile import PlyData, PlyElement
from pypcd4 import Encoding, PointCloud
from rosbags.rosbag1 import Reader, Writer
from rosbags.typesys import Stores, get_typestore

import gpurange as gr
from gpurange.synthetic.patterns import tilted_tiles
from gpurange.synthetic.sensors import Sensor, centred_pinhole

SHAPES = {"640x480": (480, 640), "2448x2048": (2048, 2448)}
ROS = get_typestore(Stores.ROS1_NOETIC)


def camera_of(shape):
    return centred_pinhole(shape[1], shape)


def depth_of(shape):
    """uint16 millimetres: noisy, slanted tiles, with a few holes."""
    random, (rows, cols), side = np.random.default_rng(0), shape, 16
    depth = 1500 - tilted_tiles(cols // side, rows // side, side, random)
    return Sensor(camera_of(shape), shape, noise=2, step=1, dropout=0.02).measure(depth, random)


def metres_of(depth):
    return gr.RangeImage.from_depth(depth, camera_of(depth.shape), scale=0.001).points.astype("f4")


def write_pcd(path, depth, encoding):
    cloud = PointCloud.from_xyz_points(metres_of(depth).reshape(-1, 3))
    cloud.metadata.height, cloud.metadata.width = depth.shape
    cloud.save(path, encoding)


def write_ply(path, depth):
    vertices = metres_of(depth).reshape(-1).view([(axis, "f4") for axis in "xyz"])
    size = f"Photoneo PLY PointCloud ( Width = {depth.shape[1]}; Height = {depth.shape[0]})"
    PlyData([PlyElement.describe(vertices, "vertex")], obj_info=[size]).write(str(path))


def write_ptx(path, depth):
    header = f"{depth.shape[1]}\n{depth.shape[0]}\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1"
    points = np.nan_to_num(metres_of(depth)).swapaxes(0, 1).reshape(-1, 3)
    np.savetxt(path, points, "%.5f %.5f %.5f 0.5", header=header, comments="")


def write_e57(path, depth):
    fields = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), metres_of(depth)[depth > 0].T, strict=True))
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw(fields | dict(zip(("rowIndex", "columnIndex"), np.nonzero(depth), strict=True)))


def write_x3p(path, depth):
    axes = "".join(f"<{axis}><AxisType>I</AxisType><Increment>1e-4</Increment></{axis}>" for axis in ("CX", "CY"))
    size = f"<SizeX>{depth.shape[1]}</SizeX><SizeY>{depth.shape[0]}</SizeY>"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("main.xml", f"<ISO5436_2>{axes}{size}<PointDataLink>data.bin</PointDataLink></ISO5436_2>")
        archive.writestr("data.bin", (depth * 1e-6).tobytes())


def write_bag(path, depth):
    header = ROS.types["std_msgs/msg/Header"](0, ROS.types["builtin_interfaces/msg/Time"](0, 0), "")
    kind = "sensor_msgs/msg/Image"
    image = ROS.types[kind](header, *depth.shape, "16UC1", 0, 2 * depth.shape[1], depth.view("u1").ravel())
    with Writer(path) as writer:
        writer.write(writer.add_connection("/depth", kind, typestore=ROS), 1, ROS.serialize_ros1(image, kind))


def bare_pillow(path):
    with Image.open(path) as picture:
        return np.asarray(picture)


def bare_npz(path):
    with np.load(path) as archive:
        return archive["depth"]


def bare_e57(path):
    with pye57.E57(str(path)) as file:
        return file.read_scan_raw(0)


def bare_x3p(path):
    with zipfile.ZipFile(path) as archive:
        return np.frombuffer(archive.read("data.bin"))


def bare_bag(path):
    with Reader(path) as reader:
        connection, _, data = next(reader.messages())
        return ROS.deserialize_ros1(data, connection.msgtype)


FORMATS = {
    "depth.png": (lambda path, d: Image.fromarray(d).save(path), bare_pillow),
    "depth.pgm": (lambda path, d: Image.fromarray(d).save(path), bare_pillow),
    "depth.pfm": (lambda path, d: Image.fromarray(d / np.float32(1000)).save(path), bare_pillow),
    "depth.tif": (tifffile.imwrite, tifffile.imread),
    "depth-lzw.tif": (lambda path, d: tifffile.imwrite(path, d, compression="lzw"), tifffile.imread),
    "depth.exr": (
        lambda path, d: OpenEXR.File({}, {"Z": d / np.float32(1000)}).write(str(path)),
        lambda path: OpenEXR.File(str(path)),
    ),
    "depth.npy": (np.save, np.load),
    "depth.npz": (lambda path, d: np.savez_compressed(path, depth=d), bare_npz),
    "depth.bag": (write_bag, bare_bag),
    "heights.x3p": (write_x3p, bare_x3p),
    "heights.csv": (lambda path, d: np.savetxt(path, d / 100, "%.2f", ","), lambda p: np.loadtxt(p, delimiter=",")),
    "cloud.tif": (lambda path, d: tifffile.imwrite(path, metres_of(d), photometric="rgb"), tifffile.imread),
    "cloud-ascii.pcd": (lambda path, d: write_pcd(path, d, Encoding.ASCII), PointCloud.from_path),
    "cloud-binary.pcd": (lambda path, d: write_pcd(path, d, Encoding.BINARY), PointCloud.from_path),
    "cloud-compressed.pcd": (lambda path, d: write_pcd(path, d, Encoding.BINARY_COMPRESSED), PointCloud.from_path),
    "cloud.ply": (write_ply, lambda path: np.array(PlyData.read(str(path))["vertex"].data)),
    "cloud.ptx": (write_ptx, lambda path: np.loadtxt(path, skiprows=10)),
    "cloud.e57": (write_e57, bare_e57),
}


@pytest.fixture(scope="module", params=[(name, size) for size in SHAPES for name in FORMATS], ids="-".join)
def scan(request, tmp_path_factory):
    name, size = request.param
    path, depth = tmp_path_factory.mktemp("reading") / name, depth_of(SHAPES[size])
    FORMATS[name][0](path, depth)
    yield path, size
    path.unlink()


@pytest.mark.parametrize("reader", ["gpurange", "bare"])
def test_read(timed, scan, reader):
    path, size = scan
    group = f"read {path.name} {size}"
    if reader == "bare":
        timed(group, FORMATS[path.name][1], path)
        return
    options = {"depth": {"camera": camera_of(SHAPES[size])}, "heigh": {"pitch": (0.1, 0.1)}}.get(path.name[:5], {})
    assert timed(group, gr.read, path, **options).shape == SHAPES[size]
