"""The commands that work on one scan."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gpurange as gr
from gpurange.cli.options import (
    Background,
    Computing,
    Folder,
    Json,
    LibraryFile,
    Reading,
    Region,
    Report,
    Scan,
    library_of,
    region_of,
)
from gpurange.cli.outputs import check_folder, check_report, report_file, save
from gpurange.cli.terminal import note, show, show_json

if TYPE_CHECKING:
    from gpurange.recognition.detection import Detection
    from gpurange.segmentation.scene import Scene


def segment(
    scan: Scan,
    reading: Reading,
    computing: Computing,
    background: Background = None,
    output: Folder = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Find a scan's faces and the boundaries between them."""
    check_folder(output)
    check_report(report)
    scene, facts = segmented(scan, background, reading, computing)
    _save_and_print(scene, None, facts, output, report, json)


def recognize(
    scan: Scan,
    library: LibraryFile,
    reading: Reading,
    computing: Computing,
    background: Background = None,
    region: Region = None,
    output: Folder = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Name each object in a scan, or say why it is unknown."""
    check_folder(output)
    check_report(report)
    known = library_of(library)
    scene, facts = segmented(scan, background, reading, computing)
    detections = gr.recognize(scene, known, device=computing.device, region=region_of(region))
    _save_and_print(scene, detections, facts | {"library": library}, output, report, json)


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
    scene: "Scene",
    detections: Sequence["Detection"] | None,
    facts: dict[str, Any],
    output: Path | None,
    report: Path | None,
) -> dict[str, Any]:
    """Write the files that were asked for, and return the record for `--json`."""
    from gpurange.report.results import scene_record

    record = facts | scene_record(scene, detections)
    files = report_file(report, scene, detections, facts=facts)
    if output is not None:
        from gpurange.report.files import result_files, stem_of

        files |= result_files(output, stem_of(record), scene, record, detections)
    save(files)
    return record


def show_advice(detections: Sequence["Detection"]) -> None:
    """What to do about the unknowns. Like other notes it goes to standard error, so the table stays a table."""
    from gpurange.report.wording import advice_lines

    for line in advice_lines(detections):
        note(line)


def _save_and_print(
    scene: "Scene",
    detections: Sequence["Detection"] | None,
    facts: dict[str, Any],
    output: Path | None,
    report: Path | None,
    json: bool,
) -> None:
    from gpurange.report.descriptions import DETECTION, FACE
    from gpurange.report.tables import table

    record = save_results(scene, detections, facts, output, report)
    if json:
        show_json(record)
    elif detections is not None:
        show(table(*DETECTION.listing(detections)) if detections else "No objects.")
        show_advice(detections)
    else:
        show(table(*FACE.listing(scene.faces)) if scene.faces else "No faces.")
