"""Taught parts on a belt: accuracy, what the evidence contributes, speed, and OpenCV's point-pair features beside them.

    python bench/teaching.py accuracy [--parts 10] [--scans 10] [--seed 0] [--data FOLDER]
    python bench/teaching.py speed    [--parts 10] ...
    python bench/teaching.py ppf      [--parts 10] [--scans 2] ...

The parts are generated, unless FOLDER has meshes in taught/ and strangers/. Every taught part is a stranger too when it
is 10% too large. Set OMP_NUM_THREADS=1.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from segmentation import opencv

import gpurange as gr
from gpurange.geometry.meshes import MESH_SUFFIXES
from gpurange.geometry.rasterizer import frame_about
from gpurange.geometry.solids import Primitive, rigid
from gpurange.recognition.evidence import weigh
from gpurange.recognition.foreground import Setting
from gpurange.recognition.identifying import SHORTLIST, largest_faces
from gpurange.recognition.teaching.resting import resting_directions

LENS, SHAPE = (1100.0, 1100.0, 319.5, 239.5), (480, 640)
CAMERA, NOISE = gr.Pinhole(*LENS), 0.15
VIEW = rigid(Rotation.from_euler("x", 160, degrees=True).as_matrix(), (0, 0, 570))
BELT = gr.Plane(tuple(VIEW[:3, 3]), tuple(VIEW[:3, 2]))
PPF_STEP = 0.07  # of the diameter; its training grows with the fourth power of the fineness
cv2.setNumThreads(1)


class Case(NamedTuple):
    name: str | None
    mesh: gr.Mesh
    pose: np.ndarray
    depth: np.ndarray


def generated(random):
    """A block or a drum, with bosses, ribs and holes."""
    size = random.uniform((45, 30, 12), (90, 60, 35))
    body = (
        ("box", tuple(size)) if random.random() < 0.7 else ("cylinder", (size[1], size[1], size[0]), (size[1] / 2,) * 2)
    )
    primitives = [Primitive(*body)]
    for cut in (False, False, True, True):
        radius, length = random.uniform(4, 10), random.uniform(25, 55)
        at = tuple(random.uniform(-0.4, 0.4, 3) * primitives[0].size)
        rotate = [(0, 0, 0), (90, 0, 0), (0, 90, 0)][random.integers(3)]
        shape = str(random.choice(["box", "cylinder"]))
        primitives.append(Primitive(shape, (2 * radius, 2 * radius, length), (radius, radius), at, rotate, cut))
    return gr.Mesh.of(gr.Solid("part", tuple(primitives)))


def parts(arguments, random):
    """The taught ones by name, and the strangers."""
    if arguments.data is None:
        return {f"part{i:03}": generated(random) for i in range(arguments.parts)}, [generated(random) for _ in range(3)]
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
    """Depth with correlated noise, and no return from steep sides."""
    depth = gr.render(meshes, poses, CAMERA, SHAPE, table=BELT, device="cpu").depth
    grain = ndimage.gaussian_filter(random.normal(size=SHAPE), 0.7)
    steep = np.hypot(*np.gradient(depth)) > 2.5
    return np.where(steep, 0, depth + grain / grain.std() * NOISE).astype(np.float32)


def cases(name, mesh, count, random):
    """Lying in any of the six broadest ways, at any yaw."""
    centre = mesh.bounds.mean(0)
    ups = resting_directions(gr.Mesh(mesh.vertices - centre, mesh.triangles))[:6]
    for up in random.choice(ups, count):
        turn = Rotation.from_euler("z", random.uniform(0, 360), degrees=True).as_matrix() @ frame_about(up)
        lift = -((mesh.vertices - centre) @ up).min()
        pose = VIEW @ rigid(turn, np.array([random.uniform(-50, 50), random.uniform(-15, 5), lift]) - turn @ centre)
        yield Case(name, mesh, pose, scan(mesh, pose, random))


def image_of(depth):
    return gr.RangeImage.from_depth(depth, CAMERA, scale=1)


def posed(case, pose, tolerance=1.0):
    """Whether 90% of the part's pixels are within the tolerance, in millimetres, of where they truly are."""
    ours, true = (gr.render(case.mesh, p, CAMERA, SHAPE, device="cpu").depth for p in (pose, case.pose))
    return (np.abs(ours - true) < tolerance).sum() > 0.9 * (np.isfinite(ours) | np.isfinite(true)).sum()


def timed(job, *arguments, repeats=3):
    """Its result, and its least time in milliseconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job(*arguments)
        times.append(time.perf_counter() - start)
    return result, 1e3 * min(times)


def recognize(depth, library):
    return gr.recognize(image_of(depth), library, device="cpu")


def share(label, outcomes):
    print(f"{label:66} {int(np.sum(outcomes)):4} of {len(outcomes)}", flush=True)


def accuracy(known, strangers, library, _):
    found = [[one for one in recognize(case.depth, library) if one.name] for case in known]
    right = [[one.name for one in some] == [case.name] for some, case in zip(found, known, strict=True)]
    share("named right", right)
    share("named wrong", [bool(some) and not good for some, good in zip(found, right, strict=True)])
    share("posed", [good and posed(case, some[0].pose) for some, good, case in zip(found, right, known, strict=True)])
    share("strangers rejected", [[one.name for one in recognize(case.depth, library)] == [None] for case in strangers])

    def verdict(case):
        setting = Setting(gr.segment(image_of(case.depth), device="cpu"), longest=library.longest)
        return weigh(largest_faces(setting, max(setting.regions(), key=lambda region: region.mask.sum())), library)

    verdicts = [verdict(case) for case in known]
    ranks = np.array(
        [v.ranking.tolist().index(library.names.index(c.name)) for v, c in zip(verdicts, known, strict=True)]
    )
    accepted = np.array([v.objection is None for v in verdicts])
    share("evidence: the right part is first", ranks == 0)
    share(f"evidence: the right part is among the {SHORTLIST} shortlisted", ranks < SHORTLIST)
    share("verification off: named right", accepted & (ranks == 0))
    share("verification off: named wrong", accepted & (ranks > 0))
    share("verification off: strangers rejected", [verdict(case).objection is not None for case in strangers])


def speed(known, strangers, library, random):
    find_planes = opencv(LENS, SHAPE)
    baseline = np.median([timed(find_planes, np.round(case.depth).astype(np.uint16))[1] for case in known[:20]])
    print(f"{'OpenCV: depthTo3d, FALS normals and findPlanes':66} {baseline:7.1f} ms")
    heaps = []
    for first in range(0, min(len(known), 30) - 2, 3):
        some = [known[i] for i in random.permutation(len(known))[first : first + 3]]
        shifts = [rigid(np.eye(3), VIEW[:3, :3] @ (60 * (i - 1), 0, 0)) for i in range(3)]
        heaps.append(scan([c.mesh for c in some], [s @ c.pose for s, c in zip(shifts, some, strict=True)], random))
    kinds = {
        "a taught part": [c.depth for c in known],
        "a stranger": [c.depth for c in strangers],
        "three in a heap": heaps,
    }
    for label, frames in kinds.items():
        median, late = np.percentile([timed(recognize, depth, library)[1] for depth in frames[:200]], (50, 90))
        what = f"segment and recognise {label}, {len(library.names)} parts"
        print(f"{what:66} {median:7.1f} ms, {median / baseline:.2f} times OpenCV's; 90th percentile {late:.1f} ms")


def ppf(known, _, library, __):
    """It is given the part's pixels with the belt removed, and is told which part they show. It counts as right if any
    of its three best poses is, before or after its ICP."""
    theirs, ours, times = [], [], []
    for name, part in zip(library.names, library.objects, strict=True):
        model = part.models[0]
        cloud, detector = model.samples.copy(), cv2.ppf_match_3d.PPF3DDetector(PPF_STEP, 0.05)
        detector.trainModel(cloud)
        for case in (case for case in known if case.name == name):
            scene = gr.segment(image_of(case.depth), device="cpu")
            (found, *_), our_time = timed(recognize, case.depth, library)
            points = np.dstack([scene.image.points, scene.normals])[found.mask & np.isfinite(scene.normals).all(2)]
            poses, their_time = timed(_match, detector, cloud, points.astype(np.float32), repeats=1)
            poses = [pose @ rigid(np.eye(3), -model.centre) for pose in poses]
            theirs.append([any(posed(case, pose, limit) for pose in poses) for limit in (1, 5)])
            ours.append([found.name == name and posed(case, found.pose, limit) for limit in (1, 5)])
            times.append((their_time, our_time))
    for who, outcomes, took in zip(
        ("ppf_match_3d, told the part", "gpurange"), (theirs, ours), np.median(times, 0), strict=True
    ):
        for limit, column in zip((1, 5), np.transpose(outcomes), strict=True):
            share(f"{who}: posed within {limit} mm", column)
        print(f"{who + ': median time':66} {took:7.1f} ms")


def _match(detector, cloud, points):
    guesses = detector.match(points, 1 / 5, PPF_STEP)[:3]
    poses = [guess.pose.copy() for guess in guesses]
    if guesses:
        poses += [one.pose for one in cv2.ppf_match_3d.ICP(100).registerModelToScene(cloud[:3000], points, guesses)[1]]
    sound = [pose for pose in poses if np.isfinite(pose).all() and np.linalg.det(pose[:3, :3]) > 0]
    return [rigid(Rotation.from_matrix(pose[:3, :3]).as_matrix(), pose[:3, 3]) for pose in sound]


def main():
    jobs = {job.__name__: job for job in (accuracy, speed, ppf)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    parser.add_argument("--parts", type=int, default=10)
    parser.add_argument("--scans", type=int, default=10, help="of each part")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    random = np.random.default_rng(arguments.seed)
    taught, others = parts(arguments, random)
    library, took = timed(lambda: gr.teach(taught, like=image_of(scan([], [], random)), device="cpu"), repeats=1)
    print(
        f"taught {len(taught)} parts in {took / 1e3:.0f} s: {len(library.rules)} rules", *library.lookalikes, sep="\n"
    )
    library.prepare("cpu")
    known = [case for name, mesh in taught.items() for case in cases(name, mesh, arguments.scans, random)]
    strangers = [case for mesh in others for case in cases(None, mesh, 10, random)]
    for mesh in list(taught.values())[:20]:
        strangers += cases(None, gr.Mesh(mesh.vertices * 1.1, mesh.triangles), 2, random)
    for job in arguments.jobs:
        jobs[job](known, strangers, library, random)


if __name__ == "__main__":
    main()
