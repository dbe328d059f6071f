"""`gpurange segment` and `gpurange recognize`, and the steps that `inspect` and `group` share with them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gpurange as gr
from gpurange.cli.options import (
    Background,
    Computing,
    LibraryFile,
    Reading,
    Region,
    Scan,
    Writing,
    library_of,
    region_of,
)
from gpurange.cli.outputs import report_file, save
from gpurange.cli.terminal import note, show, show_json

if TYPE_CHECKING:
    from gpurange.recognition.detection import Detection
    from gpurange.segmentation.scene import Scene


def segment(
    scan: Scan,
    reading: Reading,
    computing: Computing,
    background: Background = None,
    *,
    writing: Writing,
) -> None:
    """Find a scan's faces and the boundaries between them."""
    scene, facts = segmented(scan, background, reading, computing)
    _save_and_print(scene, None, facts, writing)


def recognize(
    scan: Scan,
    library: LibraryFile,
    reading: Reading,
    computing: Computing,
    background: Background = None,
    region: Region = None,
    *,
    writing: Writing,
) -> None:
    """Name each object in a scan, or say why it is unknown."""
    known = library_of(library)
    scene, facts = segmented(scan, background, reading, computing)
    detections = gr.recognize(scene, known, device=computing.device, region=region_of(region))
    _save_and_print(scene, detections, facts | {"library": library}, writing)


def segmented(
    scan: Path, background: Path | None, reading: Reading, computing: Computing
) -> tuple["Scene", dict[str, Any]]:
    """The scene, and the device and background for its JSON."""
    from gpurange.common.devices import resolve_device
    from gpurange.report.scan_statistics import scan_record

    config, device = computing.settings(), resolve_device(computing.device).name
    image = reading.read_with_notes(scan)
    empty = None if background is None else reading.read_with_notes(background, index=0)
    scene = gr.segment(image, background=empty, config=config, device=device)
    return scene, {"device": device, "background": empty and scan_record(empty)}


def save_results(
    scene: "Scene", detections: Sequence["Detection"] | None, facts: dict[str, Any], writing: Writing
) -> dict[str, Any]:
    """Write the files that were asked for, and return the record for `--json`."""
    from gpurange.report.results import scene_record

    record = facts | scene_record(scene, detections)
    files = report_file(writing.report, scene, detections, facts=facts)
    if writing.output is not None:
        from gpurange.report.files import result_files, stem_of

        files |= result_files(writing.output, stem_of(record), scene, record, detections)
    save(files)
    return record


def show_advice(detections: Sequence["Detection"]) -> None:
    """What to do about the unknowns. Like other notes it goes to standard error, so the table stays a table."""
    from gpurange.report.wording import advice_lines

    for line in advice_lines(detections):
        note(line)


def _save_and_print(
    scene: "Scene", detections: Sequence["Detection"] | None, facts: dict[str, Any], writing: Writing
) -> None:
    from gpurange.report.descriptions import DETECTION, FACE
    from gpurange.report.tables import table

    record = save_results(scene, detections, facts, writing)
    if writing.json:
        show_json(record)
    elif detections is not None:
        show(table(*DETECTION.listing(detections)) if detections else "No objects.")
        show_advice(detections)
    else:
        show(table(*FACE.listing(scene.faces)) if scene.faces else "No faces.")
