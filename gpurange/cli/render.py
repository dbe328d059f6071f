"""`gpurange render`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import gpurange as gr
from gpurange.cli.options import Camera, Device, Pitch, camera_of, numbers, pitch_of
from gpurange.cli.terminal import note
from gpurange.errors import InputError

if TYPE_CHECKING:
    from gpurange.geometry.meshes import Mesh
    from gpurange.geometry.projections import Projection
    from gpurange.geometry.solids import Solid

_SHAPE = (480, 640)
_ROOM = 1.05  # round a part that is to fill the frame


def render(
    part: Annotated[
        str, Argument(metavar="PART", help="A mesh, a solid's TOML file, or an example's name, such as cup.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="SCAN", help="A .png, .pgm, .tif or .npy file.")],
    camera: Camera = None,
    pitch: Pitch = None,
    size: Annotated[str | None, Option(metavar="WIDTH,HEIGHT", help="Of the scan, in pixels.")] = None,
    rotate: Annotated[str | None, Option(metavar="x,y,z", help="Degrees about each axis; by default random.")] = None,
    distance: Annotated[float | None, Option(metavar="MM", help="From the sensor to the part's centre.")] = None,
    noise: Annotated[float | None, Option(metavar="MM", help="Standard deviation of the noise in depth.")] = None,
    scale: Annotated[float | None, Option(metavar="S", help="Millimetres a unit of a mesh file.")] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Of the noise and the random view.")] = 0,
    device: Device = "auto",
) -> None:
    """Write a synthetic scan of a part.

    With no camera it is a height map, at the pitch that fits the part into the frame. An example part is scanned by
    the sensor that the example rules are written for, unless a camera, pitch or size is given.

    The camera or pitch and the unit are written beside the scan, as SCAN.json, so it is read with no options. PNG and
    PGM files round it to 16 bits. By default it is 640 x 480, with no noise, from far enough for the part to fit.
    """
    from gpurange.common.arrays import positive
    from gpurange.geometry.mesh_files import MESH_SUFFIXES
    from gpurange.io.writing import check_scan_path, scan_files, write_files
    from gpurange.synthetic import examples

    check_scan_path(output)
    is_example = not Path(part).suffix and not Path(part).is_file()
    solid: Solid | Mesh
    if Path(part).suffix.lower() in MESH_SUFFIXES:
        solid = gr.Mesh.load(part, scale=scale)
    else:
        solid = examples.solid(part) if is_example else gr.Solid.load(part)
    projection: Projection
    if is_example and camera is None and pitch is None and size is None:
        projection, shape, step, usual_noise = examples.CAMERA, examples.SHAPE, examples.GREY_LEVEL, examples.NOISE
    else:
        (projection, shape), step, usual_noise = _sensor(solid, camera, pitch, size), 0.0, 0.0
    distance = None if distance is None else positive(distance, "--distance")
    if angles := numbers(rotate, "--rotate", "x,y,z in degrees", 3):
        pose = gr.view(solid, projection, shape, angles, distance=distance)
    else:
        pose = gr.random_view(solid, projection, shape, seed, distance=distance)
    noise = usual_noise if noise is None else noise
    rendering = gr.render(solid, pose, projection, shape, noise=noise, step=step, seed=seed, device=device)
    files = scan_files(rendering.image, output)
    write_files(files)
    written = " and ".join(map(str, reversed(files)))
    note(f"Wrote {written}: {shape[1]} x {shape[0]}, {len(rendering.faces)} faces in view")


def _sensor(
    solid: "Solid | Mesh", camera: str | None, pitch: str | None, size: str | None
) -> tuple["Projection", tuple[int, int]]:
    from gpurange.common.arrays import check_size
    from gpurange.geometry.projections import pair
    from gpurange.io.camera_search import camera_from_file

    if camera is not None and pitch is not None:
        raise InputError("both --camera and --pitch are given; give one")
    given = numbers(size and size.replace("x", ","), "--size", "WIDTH,HEIGHT", 2)
    shape = (round(given[1]), round(given[0])) if given else None
    lens: gr.Pinhole | gr.Spherical | str | None = camera_of(camera)
    steps = pitch_of(pitch)
    if isinstance(lens, str):
        sensor = camera_from_file(lens, Path(), shape)
        lens, steps = sensor.camera, sensor.pitch
    if isinstance(lens, gr.Pinhole):
        shape = shape or lens.frame
        lens.check_shape(shape)
    shape = shape or _SHAPE
    check_size(*shape)
    fitting = _ROOM * math.dist(*solid.bounds) / min(shape)
    return lens or gr.Orthographic(*pair(steps or (fitting, fitting), "--pitch", "dx,dy")), shape
