import io
import struct
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import gpurange as gr

STORES = {True: get_typestore(Stores.ROS1_NOETIC), False: get_typestore(Stores.ROS2_HUMBLE)}


class Recorder:
    def __init__(self, folder, container):
        self.ros1, self.folder, self.container, self.entries = container == "bag", folder, container, []
        self.store = STORES[self.ros1]

    def make(self, kind, *values, **fields):
        return self.store.types[kind.replace("/", "/msg/")](*values, **fields)

    def add(self, topic, kind, *values, tail=b""):
        header = self.make("std_msgs/Header", *[0] * self.ros1, self.make("builtin_interfaces/Time", 0, 0), "")
        self.entries.append((topic, self.make(f"sensor_msgs/{kind}", header, *values), tail))

    def image(self, topic, pixels, encoding="16UC1", padding=0, tail=b""):
        data = np.pad(pixels.reshape(len(pixels), -1).view("u1"), ((0, 0), (0, padding)))
        big = pixels.dtype.byteorder == ">"
        self.add(topic, "Image", *pixels.shape[:2], encoding, big, data.shape[1], data.ravel(), tail=tail)

    def info(self, topic, fx=60.0, distortion=(), binning=0):
        n, roi = max(binning, 1), self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        k = np.array([[fx * n, 0, 15.5 * n], [0, 62 * n, 11.25 * n], [0, 0, 1]])
        matrices = np.array(distortion, float), k.ravel(), np.eye(3).ravel(), np.c_[k, np.zeros(3)].ravel()
        self.add(topic, "CameraInfo", 24 * n, 32 * n, "plumb_bob", *matrices, binning, binning, roi)

    def cloud(self, topic, xyz):
        fields = [self.make("sensor_msgs/PointField", name, 4 + 4 * n, 7, 1) for n, name in enumerate("zyx")]
        data = np.pad(np.pad(xyz[..., ::-1], ((0, 0), (0, 0), (1, 1))).reshape(len(xyz), -1), ((0, 0), (0, 2))).view(
            "u1"
        )
        self.add(topic, "PointCloud2", *xyz.shape[:2], fields, False, 20, data.shape[1], data.ravel(), False)

    def save(self):
        path = self.folder / ("a.bag" if self.ros1 else "a")
        plugin = rosbag2.StoragePlugin.MCAP if self.container == "mcap" else rosbag2.StoragePlugin.SQLITE3
        encode, connections = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr, {}
        with rosbag1.Writer(path) if self.ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
            for time, (topic, message, tail) in enumerate(self.entries, 1):
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=self.store)
                writer.write(connections[topic], time, bytes(encode(message, message.__msgtype__)) + tail)
        return path if self.container in ("bag", "folder") else next(path.glob(f"*.{self.container}"))


@pytest.fixture(params=["bag", "mcap", "db3", "folder"])
def recorder(request, tmp_path):
    return Recorder(tmp_path, request.param)


@pytest.fixture
def bag(tmp_path):
    return Recorder(tmp_path, "bag")


def test_depth_images_take_their_own_camera_info(recorder, depth, points, same):
    recorder.image("/camera/color/image_raw", np.zeros((24, 32, 3), "u1"), "rgb8")
    recorder.info("/camera/color/camera_info", fx=99.0)
    recorder.image("/camera/ir/image_raw", depth, "mono16")
    recorder.info("/camera/ir/camera_info", fx=98.0)
    recorder.image("/camera/depth/image_raw", depth, padding=6)
    recorder.info("/camera/depth/camera_info", binning=2)
    recorder.image("/camera/depth/image_raw", (depth / 1000).astype(">f4"), "32FC1")
    recorder.info("/camera/depth/camera_info", fx=30.0)
    recorder.image("/camera/depth/image_raw", depth)
    images = list(gr.read_all(recorder.save()))
    for image, stretch in zip(images, (1, 1, 2), strict=True):
        same(image, points * (stretch, 1, 1))


def test_only_a_rectified_topic_loses_its_distortion(tmp_path, depth):
    recorder = Recorder(tmp_path, "bag")
    for name in ("image_rect_raw", "image_corrected"):
        recorder.image(f"/depth/{name}", depth)
    recorder.info("/depth/camera_info", distortion=(0.1, 0, 0, 0, 0))
    path = recorder.save()
    assert gr.read(path, stream="/depth/image_rect_raw").projection.distortion == ()
    assert gr.read(path, stream="/depth/image_corrected").projection.distortion == (0.1,)


def test_organized_clouds(recorder, metres, points, same):
    recorder.cloud("/scan", metres.reshape(1, -1, 3))
    recorder.cloud("/points", metres)
    same(gr.read(recorder.save()), points)


def test_a_truncated_recording(recorder, depth, refused):
    recorder.image("/depth/image", depth)
    path = recorder.save()
    file = next(path.glob("*.db3")) if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    refused(path, "cut short")


def test_several_cameras_ask_which(bag, depth, points, same, refused):
    for side, fx in (("left", 70.0), ("right", 60.0)):
        bag.info(f"/{side}/depth/camera_info", fx, (0.1, 0, 0, 0, 0))
        bag.image(f"/{side}/depth/image_rect", depth)
    refused(path := bag.save(), "/left/depth/image_rect, /right/depth/image_rect")
    same(gr.read(path, stream="/right/depth/image_rect"), points)  # rectified, so the distortion is not applied again


def test_compressed_depth(bag, depth, points, same):
    inverse = np.where(depth, 50000 / np.maximum(depth / 1000, 0.1) - 10000, 0).round().astype("u2")
    bag.info("/depth/camera_info")
    for encoding, pixels in (("16UC1", depth), ("32FC1", inverse)):
        Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
        data = np.frombuffer(struct.pack("<iff", 0, 50000, -10000) + png.getvalue(), "u1")
        bag.add("/depth/image/compressedDepth", "CompressedImage", f"{encoding}; compressedDepth png", data)
    first, second = gr.read_all(bag.save())
    same(first, points)
    same(second, points, 0.02)


@pytest.mark.parametrize("option", [None, "Depth Units", "Depth_Units"])
def test_a_realsense_recording_states_its_unit(option, bag, depth, points, same):
    bag.info("/device_0/sensor_0/Depth_0/info/camera_info")
    if option:
        bag.entries.append((f"/device_0/sensor_0/option/{option}/value", bag.make("std_msgs/Float32", 2.5e-4), b""))
    bag.image(
        "/device_0/sensor_0/Depth_0/image/data", depth * 4, "mono16", tail=struct.pack("<f", 2.5e-4) * (not option)
    )
    same(image := gr.read(bag.save()), points)
    assert (image.source.unit, image.source.unit_from) == (0.25, "file")


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (lambda bag: bag.image("/rgb", np.zeros((4, 4, 3), "u1"), "bgr8"), r"none of its topics \(/rgb\)"),
        (lambda bag: bag.image("/depth", np.ones((4, 4), "u2")), "no camera"),
        (lambda bag: bag.cloud("/points", np.ones((1, 9, 3), "f4")), "no grid"),
    ],
)
def test_recordings_that_lack_something(record, cause, bag, refused):
    record(bag)
    refused(bag.save(), cause)


def test_a_recording_is_streamed(bag):
    for _ in range(150):
        bag.image("/depth/image", np.full((240, 320), 900, "u2"))
    path = bag.save()
    tracemalloc.start()
    count = sum(1 for _ in gr.read_all(path, gr.Pinhole(300, 300, 160, 120)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 150
    assert peak < path.stat().st_size / 3
