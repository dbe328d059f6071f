"""Taught parts on a belt: accuracy, what the evidence contributes, speed, and OpenCV's point-pair features beside them.

    python bench/recognition.py accuracy [--parts 10] [--scans 10] [--seed 0] [--data FOLDER]
    python bench/recognition.py speed    [--parts 10] ...
    python bench/recognition.py ppf      [--parts 10] [--scans 2] ...

The parts are generated, unless FOLDER has meshes in taught/ and strangers/. Every taught part is a stranger too when it
is 10% too large. Set OMP_NUM_THREADS=1.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from common import SHAPE, depth_agreement, parser_for, show, show_share
from opencv_planes import plane_finder, whole_millimetres
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.benchmark.timing import time_alone, time_in_turns, time_once
from gpurange.geometry.mesh_files import MESH_SUFFIXES
from gpurange.geometry.motions import rigid
from gpurange.recognition.evidence import weigh
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.measuring import largest_faces
from gpurange.recognition.teaching.resting import resting_directions
from gpurange.synthetic.belts import Belt
from gpurange.synthetic.parts import machined_part
from gpurange.synthetic.sensors import Sensor, centred_pinhole

CAMERA = centred_pinhole(1100, SHAPE)
SENSOR = Sensor(CAMERA, SHAPE, noise=0.15, noise_blur=0.7, max_slope=2.5)
BELT = Belt(SENSOR, distance=570, tilt=20)
PPF_STEP = 0.07  # of the diameter; its training grows with the fourth power of the fineness


class Case(NamedTuple):
    name: str | None
    mesh: gr.Mesh
    pose: np.ndarray
    depth: np.ndarray


def parts(arguments, random):
    """The taught ones by name, and the strangers."""
    if arguments.data is None:
        taught = {f"part{number:03}": machined_part(random) for number in range(arguments.parts)}
        return taught, [machined_part(random) for _ in range(3)]
    taught, strangers = (
        {
            p.stem: gr.Mesh.load(p)
            for p in sorted((arguments.data / kind).iterdir())
            if p.suffix.lower() in MESH_SUFFIXES
        }
        for kind in ("taught", "strangers")
    )
    return taught, list(strangers.values())


def scan(meshes, poses, random):
    return SENSOR.measure(BELT.depth(meshes, poses), random)


def cases(name, mesh, count, random):
    """Lying in any of the six broadest ways, at any yaw."""
    ups = resting_directions(gr.Mesh(mesh.vertices - mesh.bounds.mean(0), mesh.triangles), error=0.0)[:6]
    for up in random.choice(ups, count):
        yaw, x, y = random.uniform((0, -50, -15), (360, 50, 5))
        pose = BELT.place(mesh, up, yaw, x, y)
        yield Case(name, mesh, pose, scan([mesh], [pose], random))


def posed(case, pose, tolerance=1.0):
    """Whether 90% of the part's pixels are within the tolerance, in millimetres, of where they truly are."""
    return depth_agreement(case.mesh, pose, case.pose, SENSOR.image(case.depth), tolerance) > 0.9


def recognize(depth, library):
    return gr.recognize(SENSOR.image(depth), library, device="cpu")


def show_count(label, outcomes):
    show_share(label, int(np.sum(outcomes)), len(outcomes))


def accuracy(known, strangers, library):
    found = [[one for one in recognize(case.depth, library) if one.name] for case in known]
    right = [[one.name for one in some] == [case.name] for some, case in zip(found, known, strict=True)]
    show_count("named right", right)
    show_count("named wrong", [bool(some) and not good for some, good in zip(found, right, strict=True)])
    show_count(
        "posed", [good and posed(case, some[0].pose) for some, good, case in zip(found, right, known, strict=True)]
    )
    show_count(
        "strangers rejected", [[one.name for one in recognize(case.depth, library)] == [None] for case in strangers]
    )

    def verdict(case):
        foreground = Foreground(gr.segment(SENSOR.image(case.depth), device="cpu"), longest=library.longest)
        return weigh(largest_faces(foreground, max(foreground.regions, key=lambda region: region.mask.sum())), library)

    verdicts = [verdict(case) for case in known]
    ranks = np.array(
        [v.ranking.tolist().index(library.names.index(c.name)) for v, c in zip(verdicts, known, strict=True)]
    )
    accepted = np.array([v.objection is None for v in verdicts])
    show_count("evidence: the right part is first", ranks == 0)
    show_count("verification off: named right", accepted & (ranks == 0))
    show_count("verification off: named wrong", accepted & (ranks > 0))
    show_count("verification off: strangers rejected", [verdict(case).objection is not None for case in strangers])


def speed(known, strangers, library):
    find_planes = plane_finder(CAMERA, SHAPE)
    kinds = {"a taught part": [case.depth for case in known], "a stranger": [case.depth for case in strangers]}
    for label, frames in kinds.items():
        ours, theirs = [], []
        for depth in frames[:200]:
            jobs = {
                "gpurange": functools.partial(recognize, depth, library),
                "OpenCV": functools.partial(find_planes, whole_millimetres(depth)),
            }
            timings = time_in_turns(jobs, warm_up=False)
            ours.append(timings["gpurange"].median)
            theirs.append(timings["OpenCV"].median)
        show(f"segment and recognise {label}, {len(library.names)} parts: median", np.median(ours), "ms")
        show("  90th percentile", np.percentile(ours, 90), "ms")
        show("  OpenCV's depthTo3d, FALS normals and findPlanes, taking turns", np.median(theirs), "ms")
        show("  ours over OpenCV's", np.median(ours) / np.median(theirs))


def ppf(known, _, library):
    """It is given the part's pixels with the belt removed, and is told which part they show. It counts as right if any
    of its three best poses is, before or after its ICP."""
    theirs, ours, times = [], [], []
    for name, part in zip(library.names, library.objects, strict=True):
        model = part.models[0]
        cloud, detector = model.samples.copy(), cv2.ppf_match_3d.PPF3DDetector(PPF_STEP, 0.05)
        detector.trainModel(cloud)
        for case in (case for case in known if case.name == name):
            scene = gr.segment(SENSOR.image(case.depth), device="cpu")
            our_timing = time_alone(functools.partial(recognize, case.depth, library))
            found = our_timing.result[0]
            points = np.dstack([scene.image.points, scene.normals])[found.mask & np.isfinite(scene.normals).all(2)]
            poses, their_time = time_once(functools.partial(_match, detector, cloud, points.astype(np.float32)))
            poses = [pose @ rigid(np.eye(3), -model.centre) for pose in poses]
            theirs.append([any(posed(case, pose, limit) for pose in poses) for limit in (1, 5)])
            ours.append([found.name == name and posed(case, found.pose, limit) for limit in (1, 5)])
            times.append((their_time, our_timing.best))
    for who, outcomes, took in zip(
        ("ppf_match_3d, told the part", "gpurange"), (theirs, ours), np.median(times, 0), strict=True
    ):
        for limit, column in zip((1, 5), np.transpose(outcomes), strict=True):
            show_count(f"{who}: posed within {limit} mm", column)
        show(f"{who}: median time", took, "ms")


def _match(detector, cloud, points):
    hypotheses = detector.match(points, 1 / 5, PPF_STEP)[:3]
    poses = [guess.pose.copy() for guess in hypotheses]
    if hypotheses:
        poses += [
            one.pose for one in cv2.ppf_match_3d.ICP(100).registerModelToScene(cloud[:3000], points, hypotheses)[1]
        ]
    sound = [pose for pose in poses if np.isfinite(pose).all() and np.linalg.det(pose[:3, :3]) > 0]
    return [rigid(Rotation.from_matrix(pose[:3, :3]).as_matrix(), pose[:3, 3]) for pose in sound]


def main():
    jobs = {job.__name__: job for job in (accuracy, speed, ppf)}
    parser = parser_for(__doc__)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    parser.add_argument("--parts", type=int, default=10)
    parser.add_argument("--scans", type=int, default=10, help="of each part")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    random = np.random.default_rng(arguments.seed)
    taught, others = parts(arguments, random)
    library, took = time_once(lambda: gr.teach(taught, like=SENSOR.image(scan([], [], random)), device="cpu"))
    print(
        f"taught {len(taught)} parts in {took / 1e3:.0f} s: {len(library.rules)} rules", *library.lookalikes, sep="\n"
    )
    library.prepare("cpu")
    known = [case for name, mesh in taught.items() for case in cases(name, mesh, arguments.scans, random)]
    strangers = [case for mesh in others for case in cases(None, mesh, 10, random)]
    for mesh in list(taught.values())[:20]:
        strangers += cases(None, gr.Mesh(mesh.vertices * 1.1, mesh.triangles), 2, random)
    for job in arguments.jobs:
        jobs[job](known, strangers, library)


if __name__ == "__main__":
    main()
