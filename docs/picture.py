"""Make the README's picture from a generated scan: `python docs/picture.py [FILE.png]`."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.solids import rigid
from gpurange.report import pictures
from gpurange.report.viewport import Viewport
from gpurange.synthetic import examples

CAMERA, SHAPE = gr.Pinhole(2250, 2250, 407.5, 407.5), (816, 816)
NOISE = 0.05  # mm
INSIDE = np.s_[8:-8, 8:-8]  # the outermost pixels have no normals to be shaded by
TAUGHT = ("cup", "engine", "nut", "plug", "tunnel", "wedge")
# A part, its turn about x, y and z in degrees, and its place on the belt in millimetres.
LAID_OUT = [
    ("engine", (0, 0, 25), (-100, 120)),
    ("nut", (0, 0, 10), (100, 125)),
    ("tee", (0, 0, 35), (85, -85)),
    ("cup", (0, 0, 200), (-72, -105)),
]
BELT = rigid(Rotation.from_euler("x", 145, degrees=True).as_matrix(), (0, 25, 1060))


def belt_scan(layout: list) -> gr.RangeImage:
    """The parts lying on a belt, seen from above and in front."""
    solids, poses = [examples.solid(name) for name, *_ in layout], []
    for solid, (_, angles, (x, y)) in zip(solids, layout, strict=True):
        turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
        poses.append(BELT @ rigid(turn, (x, y, -(gr.Mesh.of(solid).vertices @ turn[2]).min())))
    belt = gr.Plane(tuple(BELT[:3, 3]), tuple(BELT[:3, 2]))
    return gr.render(solids, poses, CAMERA, SHAPE, noise=NOISE, table=belt).image


def main(path: Path) -> None:
    image = belt_scan(LAID_OUT)
    scene = gr.segment(image)
    detections = gr.recognize(scene, gr.teach({name: examples.solid(name) for name in TAUGHT}, like=image))
    print(*detections, sep="\n")
    view = Viewport.of(image)
    panels = (
        pictures.scan_picture(image, view),
        pictures.face_picture(scene, view),
        pictures.detection_picture(image, detections, view),
    )
    sheet = pictures.contact_sheet(
        [panel[INSIDE] for panel in panels], ["a scan", "its faces", "the parts, named and posed"], across=3
    )
    coarser = Image.fromarray(sheet).reduce(2).point(lambda level: level // 5 * 5)  # for a small file
    coarser.save(path, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("picture.png"))
