"""Recognition among many objects: accuracy, and the time for a scan with its segmenting.

    python bench/clutter.py bin [--data FOLDER] [--scans N]
    python bench/clutter.py real FOLDER [--scans N]

`bin` renders heaps in a bin. By default they are of the demo's parts. Otherwise FOLDER has meshes in taught/, and a
heaps.json that lists for each heap {"part": "taught/NAME", "pose": 4 x 4} in millimetres, with the bin's floor at z = 0
round the origin. A part from any other folder is a stranger.

For `real`, FOLDER has 16-bit depth images, and an index.json that lists for each {"file", "camera": [fx, fy, cx, cy],
"scale": millimetres a count, "models": the folder of PLY meshes, "objects": [{"name", "pose": 4 x 4}]}.
"""

import functools
import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import SHAPE, depth_agreement, depth_of, parser_for, show, show_share

import gpurange as gr
from gpurange.benchmark.timing import time_alone
from gpurange.geometry.motions import rigid
from gpurange.synthetic import demo_cell
from gpurange.synthetic.belts import Belt
from gpurange.synthetic.demo_cell import Item
from gpurange.synthetic.sensors import Sensor, centred_pinhole
from gpurange.synthetic.supports import open_bin

SENSOR = Sensor(centred_pinhole(1100, SHAPE), SHAPE, noise=0.15, noise_blur=0.7, max_slope=2.5)
TABLE = Belt(SENSOR, distance=700, tilt=10)
BIN_WALL, BIN_HEIGHT = 5, 100


class Scan(NamedTuple):
    image: gr.RangeImage
    items: list[Item]
    """What it truly holds."""
    wanted: list[bool]
    """For each item, whether it should be found."""


class PoseLimits(NamedTuple):
    """A pose is right if the part's depths are within `distance` millimetres of the truth at `share` of its pixels."""

    distance: float
    share: float


def with_visibility(image, items):
    """The taught parts that are at least 70% visible are wanted."""
    depths = [depth_of(item.mesh, item.pose, image) for item in items]
    nearest = np.min(depths, axis=0)
    shares = [np.mean((depth == nearest)[np.isfinite(depth)]) for depth in depths]
    return Scan(image, items, [bool(item.name) and share >= 0.7 for item, share in zip(items, shares, strict=True)])


def demo_heaps(count, random):
    meshes, scans = demo_cell.cad_models(), []
    for _ in range(count or 10):
        items = [demo_cell.empty_bin(), *demo_cell.in_bin(3 * list(meshes.items()), random)]
        scans.append(with_visibility(demo_cell.scan(items, random), items))
    return meshes, scans


def stored_heaps(folder, count, random):
    mesh_of = functools.cache(lambda part: gr.Mesh.load(folder / f"{part}.ply"))
    scans = []
    for heap in json.loads((folder / "heaps.json").read_text())[:count]:
        items, reach = [], np.zeros(2)
        for entry in heap:
            kind, _, name = entry["part"].partition("/")
            mesh, pose = mesh_of(entry["part"]), np.vstack([entry["pose"][:3], (0, 0, 0, 1)])
            reach = np.maximum(reach, np.abs(mesh.vertices @ pose[:2, :3].T + pose[:2, 3]).max(0))
            on_table = TABLE.pose @ rigid(np.eye(3), (0, 0, BIN_WALL)) @ pose
            items.append(Item(name if kind == "taught" else None, mesh, on_table))
        items.append(Item(None, gr.Mesh.of(open_bin(*2 * (reach + BIN_WALL), BIN_HEIGHT, BIN_WALL)), TABLE.pose))
        depth = TABLE.depth([item.mesh for item in items], [item.pose for item in items])
        scans.append(with_visibility(SENSOR.scan(depth, random), items))
    return {path.stem: mesh_of(f"taught/{path.stem}") for path in sorted(folder.glob("taught/*.ply"))}, scans


def real_frames(folder, count):
    entries, scans = json.loads((folder / "index.json").read_text())[:count], []
    meshes = {path.stem: gr.Mesh.load(path) for path in sorted((folder / entries[0]["models"]).glob("*.ply"))}
    for entry in entries:
        image = gr.read(folder / entry["file"], gr.Pinhole(*entry["camera"]), scale=entry["scale"])
        items = [Item(one["name"], meshes[one["name"]], np.array(one["pose"])) for one in entry["objects"]]
        scans.append(Scan(image, items, [True] * len(items)))
    return meshes, scans


def matches(scan, named, limits):
    """For each named detection, the index of the item that it rightly names and poses, or None. None is used twice."""
    unmatched = dict(enumerate(scan.items))
    for found in named:
        shares = {
            index: depth_agreement(item.mesh, found.pose, item.pose, scan.image, limits.distance)
            for index, item in unmatched.items()
            if item.name == found.name
        }
        best = max(shares, key=shares.get, default=None)
        if best is not None and shares[best] >= limits.share:
            del unmatched[best]
            yield best
        else:
            yield None


def measure(meshes, scans, limits):
    library = gr.teach(meshes, like=scans[0].image, device="cpu")
    counts, times = Counter(), []
    for scan in scans:
        timing = time_alone(functools.partial(gr.recognize, scan.image, library, device="cpu"), min_rounds=1)
        matched = list(matches(scan, [found for found in timing.result if found.name], limits))
        counts["wanted"] += sum(scan.wanted)
        counts["found"] += sum(scan.wanted[index] for index in matched if index is not None)
        counts["named"] += len(matched)
        counts["wrong"] += matched.count(None)
        counts["first right"] += bool(matched) and matched[0] is not None
        times.append(timing.median)
    print(f"{len(scans)} scans, {len(meshes)} parts taught")
    show_share("parts found", counts["found"], counts["wanted"])
    show_share("detections with a wrong name or pose", counts["wrong"], counts["named"])
    show_share("scans whose first pick is right", counts["first right"], len(scans))
    show("a scan: median", np.median(times), "ms")
    show("  slowest", max(times), "ms")


def main():
    parser = parser_for(__doc__)
    jobs = parser.add_subparsers(dest="job", required=True)
    heaps, real = jobs.add_parser("bin"), jobs.add_parser("real")
    heaps.add_argument("--data", type=Path)
    real.add_argument("data", type=Path, metavar="FOLDER")
    for job in (heaps, real):
        job.add_argument("--scans", type=int, help="at most so many")
    options, random = parser.parse_args(), np.random.default_rng(0)
    if options.job == "real":
        measure(*real_frames(options.data, options.scans), PoseLimits(distance=20, share=0.7))
    elif options.data:
        measure(*stored_heaps(options.data, options.scans, random), PoseLimits(distance=2, share=0.8))
    else:
        measure(*demo_heaps(options.scans, random), PoseLimits(distance=2, share=0.8))


if __name__ == "__main__":
    main()
