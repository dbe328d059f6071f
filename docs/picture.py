"""Make the README's picture from generated scans: `python docs/picture.py [FILE.png]`."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.cli.demo_steps import Line
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive
from gpurange.report import inspection_pictures, pictures
from gpurange.report.belief_graph import belief_picture
from gpurange.report.viewport import Viewport

# Millimetres. The floor is z = 0, and two walls meet at x = y = 0.
FURNISHED_ROOM = (
    Primitive("box", (7000, 7000, 100), at=(3000, 3000, -50)),
    Primitive("box", (100, 7000, 4000), at=(-50, 3000, 2000)),
    Primitive("box", (7000, 100, 4000), at=(3000, -50, 2000)),
    Primitive("box", (600, 1100, 900), at=(300, 1500, 450)),
    Primitive("box", (350, 350, 4000), at=(1700, 900, 2000)),
)
EYE = (3900, 3700, 1700)


def room_scan() -> gr.RangeImage:
    """From across the room, toward its corner and a little down."""
    turn = Rotation.from_euler("zx", (-133, 102), degrees=True).as_matrix()
    camera = gr.Pinhole(620, 620, 319.5, 239.5)
    return gr.render(gr.Solid("room", FURNISHED_ROOM), rigid(turn, -turn @ EYE), camera, (480, 640), noise=1.5).image


def main(path: Path) -> None:
    line = Line(config=None, device="cpu", seed=0)
    belt, inspection, heap = line.run_belt(), line.inspect(), line.pick_from_bin()
    whole, parts = Viewport.of(belt.scene.image), inspection.detections
    limit = inspection_pictures.scale_limit(parts)
    above_scale = Viewport.of(parts.image, window=np.s_[22:-23, :])
    panels = {
        "a range image": pictures.scan_picture(belt.scene.image, whole),
        "its faces": pictures.face_picture(belt.scene, whole),
        "its parts, named and posed": pictures.detection_picture(belt.scene.image, belt.detections, whole),
        "parts inspected against CAD": inspection_pictures.with_scale(
            inspection_pictures.inspection_picture(parts.image, parts, above_scale, limit), limit
        ),
        "a bin, in the order to pick": pictures.detection_picture(heap.scene.image, heap.detections, whole),
        "a room's corners and surfaces": belief_picture(gr.group(room_scan()), whole),
    }
    inside = [np.pad(panel[4:-4, 4:-4], ((4, 4), (4, 4), (0, 0)), constant_values=18) for panel in panels.values()]
    sheet = Image.fromarray(pictures.contact_sheet(inside, list(panels), across=3))
    sheet.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=4, dither=Image.Dither.NONE).save(path, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("picture.png"))
