"""Compiling ahead of use, by running each feature once on small generated scans.

The tests fail if these jobs leave a kernel or a host stage unreached, or if other calls need a build that they did not
make. A new feature therefore needs a job here.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gpurange as gr
from gpurange.common.extras import is_installed
from gpurange.config import Config
from gpurange.geometry.solids import Primitive
from gpurange.report.files import result_files
from gpurange.report.scan_pages import ScanResults, scan_page
from gpurange.stream.engine import Engine, EngineSettings
from gpurange.synthetic import examples
from gpurange.synthetic.sensors import centred_pinhole
from gpurange.synthetic.warm_up import scans_of_shapes
from gpurange_kernels.runtime.device import to_host

_SHAPE, _TABLE = (96, 128), 400.0  # pixels; millimetres from the sensor
_CAMERAS = (
    centred_pinhole(260, _SHAPE),
    gr.Pinhole(260, 260, 63.5, 47.5, distortion=(0.05, 0, 0, 0, 0)),
    gr.Orthographic(1.5, 1.5),
)
_PART = gr.Solid("part", (Primitive("box", (70, 50, 24)), Primitive("cylinder", (24, 24, 44), (12, 12), (-16, 6, 10))))
_BLOCK = gr.Solid("block", (Primitive("box", (70, 50, 44)),))


def _segmenting(device: str) -> None:
    configs = [Config(), Config.hoffman(), Config(min_face_pixels=4)]
    for config in configs:
        for background in (None, scans_of_shapes()[0].background):
            Engine(EngineSettings(config, background=background), device, detach=True).warm_up()
        for scan in scans_of_shapes():
            scene = gr.segment(scan.image, config=config, device=device)
            _ = scene.smoothed, scene.jumps, scene.normals, scene.boundaries
            gr.measure_noise(scan.image, device=device)


def _rendering(device: str) -> None:
    for camera in _CAMERAS:
        for part in (_PART, gr.Mesh.of(_PART)):
            _part_on_a_table(part, camera, device)


def _rule_files(device: str) -> None:
    library = gr.Library.load(examples.RULES)
    Engine(EngineSettings(Config(), library), device).warm_up()
    scan = examples.scan(examples.solid("cup"), seed=1, device=device).image
    _report(gr.segment(scan, device=device), library, device)


def _taught_parts(device: str) -> None:
    scans = [_part_on_a_table(_PART, camera, device) for camera in _CAMERAS]
    samples = [_part_on_a_table(_PART, _CAMERAS[0], device, turn) for turn in (20, 90, 140, 230, 300)]
    for source in (_PART, samples):
        library = gr.teach({"part": source}, like=scans[0], device=device)
        for background in (None, scans_of_shapes()[0].background):
            Engine(EngineSettings(Config(), library, background), device).warm_up()
        for scan in scans:
            _report(gr.segment(scan, device=device), library, device)
        gr.inspect_all([*scans, *map(_with_a_dent, scans)], library, device=device)
    block = gr.teach({"block": _BLOCK}, like=scans[0], device=device)
    gr.recognize(_with_a_crumb(_part_on_a_table(_BLOCK, _CAMERAS[0], device)), block, device=device)
    dented = _with_a_dent(_part_on_a_table(_BLOCK, _CAMERAS[0], device))  # a symmetric part that fails is posed again
    gr.inspect(dented, block, device=device)


def _grouping(device: str) -> None:
    Engine(EngineSettings(Config(), group=True), device).warm_up()
    for scan in scans_of_shapes():
        structure = gr.group(scan.image, device=device)
        scan_page([ScanResults(structure.scene, structure=structure)])
        if is_installed("model"):
            structure.model()


def _part_on_a_table(part: gr.Solid | gr.Mesh, camera: Any, device: str, turn: float = 25) -> gr.RangeImage:
    pose = gr.view(part, camera, _SHAPE, (180, 0, turn), distance=_TABLE - 22)
    return gr.render(part, pose, camera, _SHAPE, noise=0.1, table=_TABLE, device=device).image


def _with_a_dent(scan: gr.RangeImage) -> gr.RangeImage:
    samples = to_host(scan.samples).copy()
    samples[44:50, 72:78] += 3 / scan.scale
    return dataclasses.replace(scan, samples=samples)


def _with_a_crumb(scan: gr.RangeImage) -> gr.RangeImage:
    """Beside the part, so that recognition asks whether it is a piece of it."""
    samples = to_host(scan.samples).copy()
    samples[42:54, 12:24] -= 15 / scan.scale
    return dataclasses.replace(scan, samples=samples)


def _report(scene: gr.Scene, library: gr.Library, device: str) -> None:
    detections = gr.recognize(scene, library, device=device)
    scan_page([ScanResults(scene, detections)])
    result_files(Path(), "unwritten", scene, {}, detections)


JOBS: dict[str, Callable[[str], None]] = {
    "segmenting": _segmenting,
    "rendering": _rendering,
    "rule files": _rule_files,
    "taught parts": _taught_parts,
    "grouping": _grouping,
}
"""Each takes the name of a device."""
