"""`gpurange.batch`."""

import dataclasses
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from gpurange.archive.summary import Summary
from gpurange.common.extras import EXTRAS, require
from gpurange.config import Config
from gpurange.errors import InputError
from gpurange.geometry.projections import Pinhole, Spherical
from gpurange.image import RangeImage
from gpurange.io.raw import FilePath, Options
from gpurange.recognition.box import Box
from gpurange.recognition.library import Library
from gpurange.report.files import check_report_path
from gpurange.report.records import version
from gpurange.stream.engine import EngineSettings, whole_number


def batch(
    inputs: FilePath | Iterable[FilePath],
    output: FilePath,
    *,
    library: Library | FilePath | None = None,
    inspect: bool = False,
    tolerance: float | None = None,
    checks: FilePath | None = None,
    group: bool = False,
    labels: bool = False,
    list_file: FilePath | None = None,
    retry_failed: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    background: RangeImage | None = None,
    region: ArrayLike | None = None,
    config: Config | None = None,
    device: str = "auto",
    progress: Callable[[Summary], object] | None = None,
    report: FilePath | None = None,
    **reading: Any,
) -> Summary:
    """Process files into Parquet datasets, on Dask. Run again, it does only what is missing.

    Parameters
    ----------
    inputs : path or iterable of paths
        Files, folders, globs or URLs.
    output : path
        A folder or URL for the datasets, whose numbers are millimetres and degrees.
    library : Library or path, optional
        The parts to recognise.
    inspect : bool
        Also pass or fail each part, and store its defects and measurements.
    tolerance, checks : optional
        As for `inspect`. The workers must see the checks file at the same path.
    group, labels : bool
        Also store the relations between faces, and a label image for each scan.
    list_file : path, optional
        Names further inputs, one a line or separated by NULs.
    retry_failed : bool
        Do again the inputs that have an error row, though they have not changed.
    workers : int, optional
        The size of the cluster that it starts on this machine; by default one process a core. They are
        new processes, so a script must call this under `if __name__ == "__main__":`.
    scheduler : str or distributed.Client, optional
        A Dask cluster to use in place of that one.
    background, config, device
        As for `segment`.
    region : ((x0, y0, z0), (x1, y1, z1)), optional
        As for `recognize`.
    progress : callable, optional
        Called with the `Summary` so far, at least twice a second.
    report : path, optional
        An .html file, for a page of the counts, the timings, the errors and some of the unknowns.
    **reading
        The options of `read_all`, such as `camera` and `scale`.

    Returns
    -------
    Summary
        Counts over all the inputs given, also those that an earlier run did.

    Examples
    --------
    In a script, with the scans' camera file beside them::

        if __name__ == "__main__":
            summary = gpurange.batch("scans/", "results", library="parts.grlib")
            print(summary.parts, summary.unknowns, summary.errors)
    """
    for package in EXTRAS["batch"]:
        require(package, "batch", "batch")
    from gpurange.archive import places
    from gpurange.archive.inputs import Inputs
    from gpurange.archive.reporting import Reporter
    from gpurange.archive.run import run
    from gpurange.archive.worker import Job

    if (workers := whole_number(workers, "workers")) and scheduler is not None:
        raise InputError("both workers and a scheduler are given; a scheduler brings its own workers")
    if report is not None:
        check_report_path(Path(_text(report)))
    known = Library.load(library) if isinstance(library, str | os.PathLike) else library
    config = Config() if config is None else config
    checks = None if checks is None else Path(_text(checks)).absolute()
    engine_settings = EngineSettings(
        config, known, background, bool(group), bool(inspect), tolerance, checks, Box.of(region)
    )
    engine_settings.inspector("cpu")  # a mistake in the checks is reported before any work
    job = Job(engine_settings, _options(reading), device, places.name_of(_text(output)), bool(labels), version())
    paths = [inputs] if isinstance(inputs, str | os.PathLike) or not isinstance(inputs, Iterable) else inputs
    found = Inputs(map(_text, paths), None if list_file is None else _text(list_file))
    show = progress or (lambda summary: None)
    reporter = None if report is None else Reporter(Path(_text(report)), job, found, show)
    summary = run(
        job, found, workers=workers, scheduler=scheduler, retry_failed=retry_failed, progress=reporter or show
    )
    if reporter is not None:
        reporter.write(summary)
    return summary


def _text(path: Any) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"a path is needed, not {path!r:.60}; for frames in memory, use gpurange.Pipeline")
    return os.fsdecode(path)


def _options(reading: dict[str, Any]) -> Options:
    """With the camera file by a path that holds in any worker's folder."""
    options = Options.named(reading)
    if options.camera is None or isinstance(options.camera, Pinhole | Spherical):
        return options
    return dataclasses.replace(options, camera=str(Path(_text(options.camera)).absolute()))
