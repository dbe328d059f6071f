"""The files and variables that the examples in the docs take for granted."""

import shutil

import numpy as np
import pytest
import trimesh
from grouping_scenes import furnished_room
from PIL import Image
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.synthetic import examples

CAMERA, SHAPE, BELT = gr.Pinhole(525, 525, 319.5, 239.5), (480, 640), 500
SOLIDS = {
    "bracket": [("box", "size = [60, 40, 6]"), ("box", "size = [6, 40, 24]\nat = [27, 0, -9]")],
    "gland": [("cylinder", "radius = 22\nheight = 8"), ("cylinder", "radius = 12\nheight = 24\nat = [0, 0, -8]")],
}


def lying(parts, middles, camera, shape, noise, seed=0):
    poses = [rigid(np.eye(3), (*at, BELT - part.bounds[1][2])) for part, at in zip(parts, middles, strict=True)]
    return gr.render(parts, poses, camera, shape, noise=noise, table=BELT, seed=seed).image.samples


def save(depth, path):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.nan_to_num(depth).round().astype("u2")).save(path)


def record(depth, path):
    store = get_typestore(Stores.ROS1_NOETIC)
    header = store.types["std_msgs/msg/Header"](0, store.types["builtin_interfaces/msg/Time"](0, 0), "")
    pixels = depth.round().astype("<u2").view("u1")
    image = store.types["sensor_msgs/msg/Image"](header, *depth.shape, "16UC1", 0, pixels.shape[1], pixels.ravel())
    with rosbag1.Writer(path) as bag:
        topic = bag.add_connection("/depth", image.__msgtype__, typestore=store)
        bag.write(topic, 1, store.serialize_ros1(image, image.__msgtype__))


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder, parts = tmp_path_factory.mktemp("examples"), []
    for name, primitives in SOLIDS.items():
        (folder / f"{name}.toml").write_text("".join(f'[[primitive]]\nshape = "{s}"\n{f}\n' for s, f in primitives))
        parts.append(mesh := gr.Mesh.of(gr.Solid.load(folder / f"{name}.toml")))
        trimesh.Trimesh(mesh.vertices, mesh.triangles).export(folder / f"{name}.stl")
    shutil.copytree(folder, folder / "parts", ignore=shutil.ignore_patterns("*.toml"))
    (folder / "camera.json").write_text('{"fx": 525, "fy": 525, "cx": 319.5, "cy": 239.5, "scale_mm": 1}')
    depth = lying(parts, [(-60, 0), (60, 20)], CAMERA, SHAPE, 0.5)
    for name in ("scan.png", "scans/1.png", "scans/2.png"):
        save(depth, folder / name)
    for seed in (1, 2):
        save(lying(parts[1:], [(30 * seed, 0)], CAMERA, SHAPE, 0.5, seed), folder / "gland" / f"{seed}.png")
    for name in ("scans", "gland"):
        shutil.copy(folder / "camera.json", folder / name)
    save(lying([], [], CAMERA, SHAPE, 0.5, 3), folder / "empty-belt.png")
    save(furnished_room(0).image.points[..., 2], folder / "room.png")
    record(depth, folder / "run.bag")
    shutil.copy(examples.RULES, folder / "rules.toml")
    meshes = {name: folder / f"{name}.stl" for name in SOLIDS}
    gr.teach(meshes, like=gr.read(folder / "scan.png")).save(folder / "parts.grlib")
    return folder


@pytest.fixture
def folder(originals, tmp_path, monkeypatch):
    """A page's own copy, as the working directory."""
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "work"))
    return tmp_path / "work"


@pytest.fixture
def variables(folder):
    image = gr.read("scan.png")
    depth = (image.samples * 4).astype("u2")
    strip = lying([gr.Mesh.load("gland.stl")], [(32, 40)], gr.Orthographic(0.1, 0.2), (400, 640), 0.02)
    heights = ((BELT - strip) * 1000).astype("i2")
    return {
        "gr": gr,
        "np": np,
        **{name: getattr(CAMERA, name) for name in ("fx", "fy", "cx", "cy")},
        **{"image": image, "empty_belt": gr.read("empty-belt.png"), "library": gr.Library.load("parts.grlib")},
        **{"scan1": gr.read("gland/1.png"), "scan2": gr.read("gland/2.png")},
        **{"depth": depth, "first_frame": depth, "frames": [depth, depth], "xyz": image.points / 1000},
        **{"heights": heights, "dx": 0.1, "dy": 0.2, "profiler": np.split(heights, 4)},
    }
