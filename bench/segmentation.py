"""`gr.segment` beside OpenCV's plane finder, for time and for accuracy, on one thread and on scans that you supply.

    python bench/segmentation.py speed [FOLDER]
    python bench/segmentation.py accuracy FOLDER

`speed` times simulated belts, and any 16-bit depth images in the folder. Its index.json lists for each {"file",
"camera": [fx, fy, cx, cy], "scale": millimetres a count}. For `accuracy`, the folder has the abw.test.N.range and
.gt-seg files of Hoover et al.'s comparison of range segmenters.
"""

import functools
import itertools
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import parser_for, share
from opencv_planes import plane_finder, whole_millimetres
from PIL import Image

import gpurange as gr
from gpurange.benchmark.agreement import overlap_table
from gpurange.benchmark.tables import Table
from gpurange.benchmark.timing import time_alone, time_in_turns
from gpurange.synthetic import belts

REPEATS = 31
CROP = 128  # pixels
SECOND_CALIBRATION = {0, 19, 21, 25, 27, 28, 29}  # ABW's test images were taken under two
TUNINGS = list(itertools.product((8, 12, 20, 40), (100, 400), (0.001, 0.002, 0.004)))


def ours(depth, camera, scale):
    scene = gr.segment(gr.RangeImage.from_depth(depth, camera, scale=scale), device="cpu")
    return scene.labels, scene.face_table


def timed_scans(folder):
    """The name, uint16 depths, camera and scale of each."""
    for scan in json.loads((folder / "index.json").read_text()) if folder else ():
        depth = np.array(Image.open(folder / scan["file"])).astype(np.uint16)
        yield scan["file"], depth, gr.Pinhole(*scan["camera"]), scan["scale"]
    for size in ("640x480", "2448x2048"):
        belt = belts.depth_frames(belts.CAMERA_SHAPES[size], count=1)
        yield f"a simulated belt, {size}", belt.frames[0], belt.sensor.projection, belt.sensor.step


def speed(folder):
    rows = []
    for name, depth, camera, scale in timed_scans(folder):
        jobs = {
            "gpurange": functools.partial(ours, depth, camera, scale),
            "OpenCV": functools.partial(plane_finder(camera, depth.shape), whole_millimetres(depth, scale)),
        }
        our_ms, their_ms = (time_alone(job, min_rounds=REPEATS).median for job in jobs.values())
        in_turns = time_in_turns(jobs, min_rounds=REPEATS)
        crop_ms = time_alone(functools.partial(ours, *middle(depth, camera), scale), min_rounds=REPEATS).median
        ratios = our_ms / their_ms, in_turns["gpurange"].median / in_turns["OpenCV"].median, crop_ms / our_ms
        rows.append((name, f"{our_ms:.1f}", f"{their_ms:.1f}", *(f"{ratio:.2f}" for ratio in ratios)))
    title = "Each side by itself, as on a line; then taking turns, so that each empties the other's caches"
    crop = f">gpurange's middle {CROP} x {CROP} over its whole"
    headings = "scan", ">gpurange, ms", ">OpenCV, ms", ">ratio", ">ratio, taking turns", crop
    print(Table(title, headings, rows).markdown())


def middle(depth, camera):
    """A crop of the depths, and its camera."""
    top, left = ((length - CROP) // 2 for length in depth.shape)
    cropped = gr.Pinhole(camera.fx, camera.fy, camera.cx - left, camera.cy - top)
    return depth[top : top + CROP, left : left + CROP].copy(), cropped


def abw_scans(folder):
    """Depth in millimetres, camera and true labels. Labels under 10 mark shadows and noise."""
    for path in sorted(folder.glob("abw.test.*.range")):
        counts, truth = (np.fromfile(p, np.uint8)[32:].reshape(512, 512) for p in (path, path.with_suffix(".gt-seg")))
        second = int(path.suffixes[-2][1:]) in SECOND_CALIBRATION
        nearest, per_mm, focal = (785.410786, 0.773545, 1610.981722) if second else (771.016866, 0.791686, 1586.072821)
        depth = ((counts / per_mm + nearest) * (counts > 0)).astype(np.float32)
        yield depth, gr.Pinhole(focal, focal * 1.4508, 255, 255), truth * (truth >= 10)


class Counts(NamedTuple):
    faces: int
    found: int
    other_regions: int


def hoover(truth, labels):
    """A true face is found when it and one region cover 80% of each other."""
    shared = overlap_table(truth, labels)
    larger = np.maximum.outer(shared.sum(1), shared.sum(0))
    correct = ((shared >= 0.8 * larger) & (shared > 0))[1:, 1:].sum()
    faces, regions = np.count_nonzero(shared.sum(1)[1:]), np.count_nonzero(shared.sum(0)[1:])
    return Counts(faces, correct, regions - correct)


def accuracy(folder):
    scans = list(abw_scans(folder)) if folder else []
    if not scans:
        raise SystemExit("give a folder of abw.test.N.range files")

    def planes(depth, camera, **settings):
        mask = plane_finder(camera, depth.shape)(np.where(depth > 0, depth / 1000, np.nan), **settings)
        return (mask.astype(int) + 1) % 256

    def totals(segmenter, **settings):
        each = [hoover(truth, segmenter(depth, camera, **settings)) for depth, camera, truth in scans]
        return Counts._make(np.sum(each, axis=0))

    tuned = [totals(planes, block_size=block, min_size=least, threshold=limit) for block, least, limit in TUNINGS]
    rows = {
        "gpurange, no settings": totals(lambda depth, camera: ours(depth, camera, 1)[0]),
        "OpenCV, its defaults": totals(planes),
        f"OpenCV, the best of {len(TUNINGS)} settings on these images": max(tuned, key=lambda counts: counts.found),
    }
    cells = [(name, share(n.found, n.faces), f"{n.other_regions / len(scans):.1f}") for name, n in rows.items()]
    print(Table(f"{len(scans)} images", ("", "faces found", "other regions an image"), cells).markdown())


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("measure", choices=("speed", "accuracy"))
    parser.add_argument("folder", type=Path, nargs="?")
    options = parser.parse_args()
    {"speed": speed, "accuracy": accuracy}[options.measure](options.folder)
