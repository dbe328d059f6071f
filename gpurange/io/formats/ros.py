"""ROS 1 bags and ROS 2 recordings, through rosbags, a message at a time.

It reads raw and `compressedDepth` PNG images with their `camera_info`, RealSense recordings, and `PointCloud2`. A topic
with `rect` in its name gets a camera without distortion.
"""

import functools
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpurange.common.extras import require
from gpurange.errors import InputError
from gpurange.io.formats import ros_messages
from gpurange.io.raw import METRE, Options, Raw, choose

_IMAGE, _COMPRESSED, _CLOUD, _INFO = (
    f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "PointCloud2", "CameraInfo")
)
_NOT_DEPTH = re.compile(r"(^|[/_])(ir|infra\w*|amplitude|intensity|confidence|disparity)(?![a-z])", re.IGNORECASE)
_DEPTH_UNITS = ("Depth Units", "Depth_Units")  # as the versions of RealSense's recorder spell the option
_RECTIFIED = re.compile(r"(?<![a-z])rect")  # and not "corrected" or "direct"


class _Recording:
    """Messages are decoded by the standard definitions: rosbags would compile a recording's own into code."""

    def __init__(self, reader: Any, *, ros1: bool) -> None:
        self.reader, self.ros1 = reader, ros1
        self.types = {connection.topic: connection.msgtype for connection in reader.connections if connection.msgcount}

    def messages(self, *topics: str) -> Iterator[tuple[str, Any, float | None]]:
        """The topic, the message, and the millimetres a unit that a RealSense appends to its images."""
        connections = [connection for connection in self.reader.connections if connection.topic in topics]
        store, failure = _typestore(self.ros1), require("rosbags.serde", "reading it", "ros").SerdeError
        decode = store.deserialize_ros1 if self.ros1 else store.deserialize_cdr
        for connection, _, data in self.reader.messages(connections):
            try:
                message, unit = decode(data, connection.msgtype), None
            except (failure, AssertionError):
                if not self.ros1 or connection.msgtype != _IMAGE:
                    raise
                message, unit = decode(data[:-4], _IMAGE), _millimetres(struct.unpack("<f", data[-4:])[0])
            yield connection.topic, message, unit

    def first(self, topic: str) -> Any:
        return next(self.messages(topic))[1]


def scans(path: Path, options: Options) -> Iterator[Raw]:
    ros1 = path.is_file() and path.suffix.lower() == ".bag"
    with require("rosbags.rosbag1" if ros1 else "rosbags.rosbag2", "reading it", "ros").Reader(path) as reader:
        recording = _Recording(reader, ros1=ros1)
        topic = _scan_topic(recording, options)
        if recording.types[topic] == _CLOUD:
            yield from (ros_messages.cloud(message) for _, message, _ in recording.messages(topic))
        else:
            yield from _depth_images(recording, topic, options)


def _depth_images(recording: _Recording, topic: str, options: Options) -> Iterator[Raw]:
    info_topic = _info_topic(recording, topic) if options.camera is None else None
    info = recording.first(info_topic) if info_topic else None
    sensor = topic.rsplit("/", 3)[0]  # a RealSense recording keeps each sensor's options beside its streams
    units_topics = recording.types.keys() & {f"{sensor}/option/{name}/value" for name in _DEPTH_UNITS}
    stated = _millimetres(recording.first(min(units_topics)).data) if units_topics else None
    decode = ros_messages.image if recording.types[topic] == _IMAGE else ros_messages.compressed_depth
    for name, message, unit in recording.messages(topic, info_topic or topic):
        if name != topic:
            info = message
            continue
        camera = None if info is None else ros_messages.camera(info, rectified=bool(_RECTIFIED.search(topic)))
        yield Raw(decode(message), unit=unit or stated, camera=camera)


def _scan_topic(recording: _Recording, options: Options) -> str:
    topics = [topic for topic, kind in recording.types.items() if kind in (_IMAGE, _COMPRESSED, _CLOUD)]
    if options.stream is not None and topics:
        return choose(topics, [], options, "topic")
    clouds = [topic for topic in topics if recording.types[topic] == _CLOUD]
    images = [
        topic
        for topic in topics
        if topic not in clouds and not _NOT_DEPTH.search(topic) and ros_messages.holds_depth(recording.first(topic))
    ]
    if not images and not clouds:
        raise InputError(
            f"none of its topics ({', '.join(sorted(recording.types)[:12])}) holds depth images or clouds; "
            "record the depth image with its camera_info, or the PointCloud2"
        )
    calibrated = [topic for topic in images if options.camera is not None or _info_topic(recording, topic)]
    likely = calibrated or [topic for topic in clouds if recording.first(topic).height > 1] or images
    return choose(images + clouds, likely, options, "topic")


def _info_topic(recording: _Recording, topic: str) -> str | None:
    """The camera info in the nearest namespace that holds the image."""
    spaces = {
        re.sub(r"(/info)?/?[^/]*$", "/", name, count=1): name for name, kind in recording.types.items() if kind == _INFO
    }
    around = [space for space in spaces if f"/{topic.lstrip('/')}".startswith(f"/{space.lstrip('/')}")]
    return spaces[max(around, key=len)] if around else None


def _millimetres(metres: float) -> float | None:
    return float(f"{metres * METRE:.6g}") if metres > 0 else None


@functools.cache
def _typestore(ros1: bool) -> Any:
    typesys = require("rosbags.typesys", "reading it", "ros")
    return typesys.get_typestore(typesys.Stores.ROS1_NOETIC if ros1 else typesys.Stores.ROS2_HUMBLE)
