"""Inspection: accuracy, and the time for a scan with its segmenting and recognising.

    python bench/inspection.py dents [--scans 30]
    python bench/inspection.py gauging [--scans 30]
    python bench/inspection.py glands FOLDER [--scans N]

The first two render the plate of the tests at 640 x 480. For `glands`, FOLDER has good scans in teach/ and others in
test/, where the good ones are named good*.png. Each is a 16-bit PNG of depths in counts of 0.02 mm. Beside those
folders, rays.npy holds (rows, cols, 2) values of x / z and y / z.
"""

import dataclasses
import functools
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import SHAPE, parser_for, show, show_share
from PIL import Image
from sklearn.metrics import roc_auc_score

import gpurange as gr
from gpurange.benchmark.timing import time_once
from gpurange.inspection.pipeline import Inspector
from gpurange.synthetic.sensors import centred_pinhole

sys.path.append(str(Path(__file__).parents[1] / "tests" / "inspection"))
from inspection_scenes import CAMERA, bump, checks_file, plate, scan_one

SENSOR = dataclasses.replace(CAMERA.sensor, projection=centred_pinhole(1000, SHAPE), shape=SHAPE)
BELT = dataclasses.replace(CAMERA, sensor=SENSOR)
TOLERANCE = 0.5
ON_TOP = [0, 10, 8]
CHECKS = {
    "hole": ("diameter", [[-13, 6, 4]], 0.5),
    "boss": ("diameter", [[12, -8, 11]], 0.5),
    "step": ("distance", [ON_TOP, [28, 0, 12]], 0.5),
    "ramp": ("angle", [ON_TOP, [-30, 0, 6.54]], 1.0),
}
NOMINAL = {"hole": 10, "boss": 12, "step": 4, "ramp": 20}
GLAND_STEP = 0.02  # millimetres a count


def inspect_each(images, library, **options):
    """Each image's objects. It prints the median time, for an inspector that is prepared once, as on a line."""
    inspector = Inspector(library, device="cpu", **options)
    inspector.inspect_all(images[:1])
    results, times = zip(*(time_once(functools.partial(inspector.inspect_all, [one])) for one in images), strict=True)
    show("a scan: median", np.median(times), "ms")
    return [objects for (objects,) in results]


def show_verdicts(good, defective):
    """A scan passes if it has objects and all pass, as for the exit status of `gpurange inspect`."""
    good, defective = ([{part.verdict for part in objects} for objects in scans] for scans in (good, defective))
    show_share("good parts passed", good.count({"pass"}), len(good))
    show_share("defective parts failed", sum("fail" in verdicts for verdicts in defective), len(defective))
    show_share("defective parts passed", defective.count({"pass"}), len(defective))


def dents(options):
    count, random, nominal = options.scans or 30, np.random.default_rng(0), plate()
    images = [scan_one(BELT, nominal, seed)[0] for seed in range(count)]
    for seed in range(count, 2 * count):
        place = random.uniform((-6, 6), (14, 17))  # on the flat top
        height = random.choice((-1, 1)) * random.uniform(1.5, 3) * TOLERANCE
        images.append(scan_one(BELT, nominal, seed, relief=bump(place, height, radius=2.5))[0])
    results = inspect_each(images, gr.teach({"plate": nominal}, like=images[0], device="cpu"), tolerance=TOLERANCE)
    show_verdicts(results[:count], results[count:])


def gauging(options):
    count, random = options.scans or 30, np.random.default_rng(0)
    truths = [{name: size + random.uniform(-0.3, 0.3) for name, size in NOMINAL.items()} for _ in range(count)]
    images = [scan_one(BELT, plate(**truth), seed)[0] for seed, truth in enumerate(truths)]
    library = gr.teach({"plate": plate(**NOMINAL)}, like=images[0], device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        results = inspect_each(images, library, tolerance=TOLERANCE, checks=checks_file(Path(folder), **CHECKS))
    for name in CHECKS:
        errors, covered = [], 0
        for objects, truth in zip(results, truths, strict=True):
            measured = objects[0].measurements.get(name) if objects else None
            if measured is not None and measured.value is not None:
                errors.append(abs(measured.value - truth[name]))
                covered += errors[-1] <= measured.uncertainty
        show_share(f"{name}: measured", len(errors), count)
        show("  95th percentile of the error", np.percentile(errors or np.nan, 95), "°" if name == "ramp" else "mm")
        show_share("  errors within the stated uncertainty", covered, count)


def glands(options):
    rays = np.load(options.folder / "rays.npy")

    def read(paths):
        paths = [path for path in sorted(paths) if ".mask" not in path.name][: options.scans]
        depths = (np.array(Image.open(path), np.float32)[..., None] for path in paths)
        return [gr.RangeImage.from_points(np.dstack([rays * z, z]), scale=GLAND_STEP) for z in depths]

    samples, tests = read(options.folder.glob("teach/*.png")), set(options.folder.glob("test/*.png"))
    good_paths = {path for path in tests if path.name.startswith("good")}
    good, defective = read(good_paths), read(tests - good_paths)
    library, took = time_once(lambda: gr.teach({"gland": samples}, device="cpu"))
    show(f"teaching from {len(samples)} scans", took / 1000, "s")
    results = inspect_each(good + defective, library)
    show_verdicts(results[: len(good)], results[len(good) :])
    # A scan in which no part is named would be rejected, so it ranks as the most anomalous.
    scores = [max((part.score for part in objects if part.name), default=sys.float_info.max) for objects in results]
    show_share("scans in which no part is named", scores.count(sys.float_info.max), len(scores))
    show("AUROC of the score", roc_auc_score(np.arange(len(scores)) >= len(good), np.log1p(scores)))


def main():
    parser = parser_for(__doc__)
    jobs = parser.add_subparsers(required=True)
    for job in (dents, gauging, glands):
        arguments = jobs.add_parser(job.__name__)
        arguments.set_defaults(job=job)
        arguments.add_argument("--scans", type=int, help="of each kind")
        if job is glands:
            arguments.add_argument("folder", type=Path)
    options = parser.parse_args()
    options.job(options)


if __name__ == "__main__":
    main()
