"""`gpurange demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gpurange.cli.options import Computing, Folder, Json, Report
from gpurange.cli.outputs import check_folder, check_report, save
from gpurange.cli.terminal import note, show, show_json

if TYPE_CHECKING:
    from gpurange.cli.demo_trials import Trial

_ZOOM = 3


def demo(
    computing: Computing,
    seed: Annotated[int, Option(min=0, metavar="N", help="Another seed gives other views and noise.")] = 0,
    output: Folder = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Render the example parts and a stranger, and recognise each."""
    from gpurange.cli.demo_trials import run_demo
    from gpurange.report import tables

    check_folder(output)
    check_report(report)
    trials = list(run_demo(config=computing.settings(), device=computing.device, seed=seed))
    if output is not None:
        _save(trials, output)
    if report is not None:
        save({report: _page(trials)})
    if json:
        show_json({"trials": [_record(trial) for trial in trials]})
        return
    rows = [
        (_shown(trial), tables.name_of(found), f"{found.similarity:.2f}", len(found.faces), tables.why(found))
        for trial in trials
        for found in trial.detections
    ]
    show(tables.table(("rendered", "recognised as", ">similarity", ">faces", "why"), rows))
    show(f"\n{sum(trial.correct for trial in trials)} of {len(trials)} right.")


def _shown(trial: "Trial") -> str:
    return trial.part if trial.known else f"{trial.part} (a stranger)"


def _caption(trial: "Trial") -> str:
    from gpurange.report.tables import name_of

    names = ", ".join(map(name_of, trial.detections))
    return names if trial.known and trial.correct else f"{_shown(trial)}: {names}"


def _page(trials: list["Trial"]) -> bytes:
    from gpurange.report.scan_pages import Subject, scan_page

    subjects = [Subject(trial.scene, trial.detections, title=_caption(trial)) for trial in trials]
    return scan_page(subjects, f"Demo: {sum(trial.correct for trial in trials)} of {len(trials)} right")


def _record(trial: "Trial") -> dict[str, Any]:
    from gpurange.report.records import scene_record

    outcome = {"part": trial.part, "known": trial.known, "correct": trial.correct}
    return outcome | scene_record(trial.scene, trial.detections)


def _save(trials: list["Trial"], folder: Path) -> None:
    from gpurange.io.writing import encode, scan_files, write_files
    from gpurange.report import pictures
    from gpurange.report.files import result_files
    from gpurange.synthetic.examples import RULES

    captions = [_caption(trial) for trial in trials]
    sheet = pictures.contact_sheet([pictures.face_picture(trial.scene, _ZOOM) for trial in trials], captions)
    files = {folder / "overview.png": encode(sheet, ".png"), folder / "example-rules.toml": RULES.read_bytes()}
    files[folder / "report.html"] = _page(trials)
    for trial in trials:
        files |= scan_files(trial.scene.image, folder / f"{trial.part}.png")
        files |= result_files(folder, trial.part, trial.scene, _record(trial), trial.detections)
    write_files(files)
    note(f"Wrote the scans, the results and the rules to {folder}; open {folder / 'report.html'}")
