"""The command that groups a scan's faces."""

from pathlib import Path
from typing import Annotated

from typer import Option

import gpurange as gr
from gpurange.cli.options import Background, Computing, Reading, Scan, Writing
from gpurange.cli.outputs import check_folder, check_not_input, report_file, save
from gpurange.cli.scans import segmented
from gpurange.cli.terminal import show, show_json, show_tables
from gpurange.errors import InputError


def group(
    scan: Scan,
    reading: Reading,
    computing: Computing,
    network: Annotated[str, Option(metavar="FILE|default|liscano", help="What to look for.")] = "default",
    detail: Annotated[float, Option(metavar="MM", help="Overlook relief up to this, such as mortar joints.")] = 0.0,
    model: Annotated[Path | None, Option(metavar="FILE", help="Write the joined surfaces: .ply, .obj or .glb.")] = None,
    hypergraph: Annotated[Path | None, Option(metavar="FILE", help="Write the hypergraph: .json or .dot.")] = None,
    explain: Annotated[str | None, Option(metavar="A,B", help="Say what holds down two faces' beliefs.")] = None,
    background: Background = None,
    *,
    writing: Writing,
) -> None:
    """Find which faces meet, continue or hide each other. --model needs the extra "model"."""
    from gpurange.grouping.hypergraph_files import check_hypergraph_path
    from gpurange.grouping.model import check_model_path
    from gpurange.grouping.pipeline import checked_detail
    from gpurange.report.files import result_files, stem_of, structure_files
    from gpurange.report.results import scene_record, structure_listings, structure_record

    declared, detail = gr.Network.load(network), checked_detail(detail)
    pair = _labels(explain) if explain else None
    for path, check in ((model, check_model_path), (hypergraph, check_hypergraph_path)):
        if path is not None:
            check(path)
            check_folder(path.parent)
            check_not_input(path, scan, background)
    scene, facts = segmented(scan, background, reading, computing)
    if hypergraph is not None and scene.image.source and scene.image.source.camera_file:
        check_not_input(hypergraph, Path(scene.image.source.camera_file), what="the scan's camera file")
    structure = gr.group(scene, network=declared, detail=detail)
    faces_record = facts | scene_record(scene)
    record = faces_record | structure_record(structure)
    if pair:
        record["explanation"] = _explanation(structure, pair)
    files: dict[Path, bytes] = {}
    if writing.output is not None:
        files |= result_files(writing.output, stem_of(record), scene, faces_record)
        files |= structure_files(writing.output, stem_of(record), structure, record)
    if model is not None:
        files[model] = structure.model().encoded(model.suffix.lower())
    if hypergraph is not None:
        files[hypergraph] = structure.hypergraph.encoded(hypergraph.suffix.lower())
    save(files | report_file(writing.report, scene, None, structure, facts=facts))
    if writing.json:
        show_json(record)
    elif pair:
        show(record["explanation"])
    elif listings := structure_listings(structure):
        show_tables(*listings)
    else:
        show("No relations.")


def _explanation(structure: "gr.Structure", faces: tuple[int, ...]) -> str:
    for relation in structure.relations:
        if relation.faces == faces:
            return relation.explain()
    raise InputError(f"faces {faces[0]}, {faces[1]} are not neighbours; leave out --explain to list the pairs")


def _labels(given: str) -> tuple[int, ...]:
    words = [word.strip() for word in given.split(",")]
    if len(words) != 2 or not all(word.isdecimal() for word in words):
        raise InputError(f"--explain is {given!r}; give the labels of two faces, such as 3,7")
    return tuple(sorted(map(int, words)))
