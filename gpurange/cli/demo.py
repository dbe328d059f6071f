"""`gpurange demo`: scan the example parts and one that no rule describes, and recognise each."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

import gpurange as gr
from gpurange.cli.options import Computing, Folder, Json, Report
from gpurange.cli.outputs import check_folder, check_report, save
from gpurange.cli.terminal import note, show, show_json


class Trial(NamedTuple):
    """One rendered part, and what was found in its scan."""

    part: str
    known: bool
    """Whether the library has rules for it."""
    scene: "gr.Scene"
    detections: "gr.Detections"

    @property
    def correct(self) -> bool:
        """It came back as one object: under its own name if it is known, and otherwise under none."""
        return [found.name for found in self.detections] == [self.part if self.known else None]

    @property
    def title(self) -> str:
        return self.part if self.known else f"{self.part} (a stranger)"


def run_demo(*, config: "gr.Config | None" = None, device: str = "auto", seed: int = 0) -> Iterator[Trial]:
    """Each part is seen from a random direction, with noise."""
    from gpurange.synthetic import examples

    library = gr.Library.load(examples.RULES)
    for number, part in enumerate((*examples.PARTS, examples.STRANGERS[0])):
        image = examples.scan(examples.solid(part), (seed, number), device).image
        scene = gr.segment(image, config=config, device=device)
        yield Trial(part, part in library.names, scene, gr.recognize(scene, library))


def demo(
    computing: Computing,
    seed: Annotated[int, Option(min=0, metavar="N", help="Another seed gives other views and noise.")] = 0,
    output: Folder = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Render the example parts and a stranger, and recognise each."""
    from gpurange.report.descriptions import why
    from gpurange.report.formatting import name_of
    from gpurange.report.tables import table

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
        (trial.title, name_of(found.name), f"{found.similarity:.2f}", len(found.faces), why(found))
        for trial in trials
        for found in trial.detections
    ]
    show(table(("rendered", "recognised as", ">similarity", ">faces", "why"), rows))
    show(f"\n{sum(trial.correct for trial in trials)} of {len(trials)} right.")


def _caption(trial: Trial) -> str:
    from gpurange.report.formatting import name_of

    names = ", ".join(name_of(found.name) for found in trial.detections)
    return names if trial.known and trial.correct else f"{trial.title}: {names}"


def _page(trials: list[Trial]) -> bytes:
    from gpurange.report.scan_pages import ScanResults, scan_page

    scans = [ScanResults(trial.scene, trial.detections, title=_caption(trial)) for trial in trials]
    return scan_page(scans, f"Demo: {sum(trial.correct for trial in trials)} of {len(trials)} right")


def _record(trial: Trial) -> dict[str, Any]:
    from gpurange.report.results import scene_record

    outcome = {"part": trial.part, "known": trial.known, "correct": trial.correct}
    return outcome | scene_record(trial.scene, trial.detections)


def _save(trials: list[Trial], folder: Path) -> None:
    from gpurange.io.writing import encode, scan_files, write_files
    from gpurange.report import pictures
    from gpurange.report.files import result_files
    from gpurange.report.viewport import Viewport
    from gpurange.synthetic.examples import RULES

    captions = [_caption(trial) for trial in trials]
    sheet = pictures.contact_sheet(
        [pictures.face_picture(trial.scene, Viewport.of(trial.scene.image, 384)) for trial in trials], captions
    )
    files = {folder / "overview.png": encode(sheet, ".png"), folder / "example-rules.toml": RULES.read_bytes()}
    files[folder / "report.html"] = _page(trials)
    for trial in trials:
        files |= scan_files(trial.scene.image, folder / f"{trial.part}.png")
        files |= result_files(folder, trial.part, trial.scene, _record(trial), trial.detections)
    write_files(files)
    note(f"Wrote the scans, the results and the rules to {folder}; open {folder / 'report.html'}")
