"""`gpurange demo`: teach three parts from CAD, and then run a belt, inspect, and pick from a bin."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gpurange.cli.options import Computing, Writing
from gpurange.cli.outputs import save
from gpurange.cli.terminal import note, show, show_json

if TYPE_CHECKING:
    from gpurange.cli.demo_steps import Line, Step, Trial

_INTRODUCTION = (
    "Three parts were taught from their CAD models, and then named, posed, inspected and picked in simulated scans."
)


def demo(
    computing: Computing,
    seed: Annotated[int, Option(min=0, metavar="N", help="Another seed gives other views and noise.")] = 0,
    *,
    writing: Writing,
) -> None:
    """Name, inspect and pick taught parts in simulated scans.

    -o writes report.html, overview.png, and what the other commands need to repeat the jobs: the STL files,
    parts.grlib, checks.toml, example-rules.toml, and each scan with its results.
    """
    from gpurange.cli.demo_steps import Line, hoffman_step, hoffman_trials

    config, device = computing.settings(), computing.device
    line = Line(config, device, seed)
    trials = list(hoffman_trials(config=config, device=device, seed=seed))
    steps = [line.run_belt(), line.inspect(), line.pick_from_bin(), hoffman_step(trials)]
    page = b"" if writing.output is None and writing.report is None else _page(steps)
    if writing.output is not None:
        _save(line, steps[:-1], trials, page, writing.output)
    if writing.report is not None:
        save({writing.report: page})
    if writing.json:
        show_json({"steps": [_step_record(step) for step in steps], "trials": [_trial_record(one) for one in trials]})
    else:
        _print(steps)


def _print(steps: list["Step"]) -> None:
    from gpurange.report.descriptions import DETECTION
    from gpurange.report.inspection_fields import INSPECTION, inspections_among
    from gpurange.report.tables import table

    show(_INTRODUCTION)
    for step in steps:
        show(f"\n{step.title}. {step.account}\n ")
        parts = inspections_among(step.detections)
        show(table(*(INSPECTION.listing(parts) if parts else DETECTION.listing(step.detections))))
    show(f"\n{_tally(steps)}")


def _tally(steps: list["Step"]) -> str:
    return f"{sum(step.correct for step in steps)} of {len(steps)} jobs came out right."


def _page(steps: list["Step"]) -> bytes:
    from gpurange.report.scan_pages import ScanResults, scan_page

    scans = [ScanResults(step.scene, step.detections, title=step.title, summary=step.account) for step in steps]
    return scan_page(scans, "Demo", f"{_INTRODUCTION} {_tally(steps)}")


def _step_record(step: "Step") -> dict[str, Any]:
    from gpurange.report.results import scene_record

    outcome = {"step": step.name, "account": step.account, "correct": step.correct}
    return outcome | scene_record(step.scene, step.detections)


def _trial_record(trial: "Trial") -> dict[str, Any]:
    from gpurange.report.results import scene_record

    outcome = {"part": trial.part, "known": trial.known, "correct": trial.correct}
    return outcome | scene_record(trial.scene, trial.detections)


def _save(line: "Line", steps: list["Step"], trials: list["Trial"], page: bytes, folder: Path) -> None:
    """Everything that it takes to repeat the steps with the other commands."""
    import trimesh

    from gpurange.io.writing import encode, scan_files, write_files
    from gpurange.report.files import objects_picture, result_files
    from gpurange.report.pictures import contact_sheet
    from gpurange.synthetic.demo_cell import CHECKS
    from gpurange.synthetic.examples import RULES

    tiles = [objects_picture(step.scene.image, step.detections) for step in steps]
    files = {
        folder / "report.html": page,
        folder / "overview.png": encode(contact_sheet(tiles, [step.title for step in steps], len(tiles)), ".png"),
        folder / "checks.toml": CHECKS.encode(),
        folder / "example-rules.toml": RULES.read_bytes(),
        **scan_files(line.empty_bin, folder / "empty-bin.png"),
    }
    for name, mesh in line.models.items():
        files[folder / f"{name}.stl"] = trimesh.Trimesh(mesh.vertices, mesh.triangles).export(file_type="stl")
    for step in steps:
        files |= scan_files(step.scene.image, folder / f"{step.name}.png")
        files |= result_files(folder, step.name, step.scene, _step_record(step), step.detections)
    for trial in trials:
        files |= scan_files(trial.scene.image, folder / f"{trial.part}.png")
        files |= result_files(folder, trial.part, trial.scene, _trial_record(trial), trial.detections)
    write_files(files)
    line.library.save(folder / "parts.grlib")
    note(f"Wrote the CAD models, the library, the scans and the results to {folder}; open {folder / 'report.html'}")
