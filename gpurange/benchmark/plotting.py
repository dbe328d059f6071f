"""A benchmark's record as a picture."""

import io
from pathlib import Path

import numpy as np

from gpurange.benchmark.tables import COLUMNS, ms_by_column, three_digits
from gpurange.common.extras import require
from gpurange.errors import InputError
from gpurange.report.records import Record

_SUFFIXES = (".png", ".svg", ".pdf")


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: a plot cannot be written in this format; end it in {', '.join(_SUFFIXES)}")
    require("matplotlib", "a plot", "plot")


def plot(record: Record, suffix: str) -> bytes:
    """For each input, device and batch size: the frames a second, and where the time goes."""
    from matplotlib.figure import Figure

    timed = [(run, batch) for run in record["runs"] for batch in run["batches"]]
    picture, places = Figure((11, 1.6 + 0.3 * len(timed)), layout="constrained"), np.arange(len(timed))
    picture.suptitle("\n".join(f"{name}: {device['model']}" for name, device in record["devices"].items()), size=10)
    rates, parts = picture.subplots(1, 2, sharey=True)
    speeds = [1000 / batch["ms"] for _, batch in timed]
    colours = ["0.6" if run["device"] == "cpu" else "yellowgreen" for run, _ in timed]
    rates.bar_label(
        rates.barh(places, speeds, color=colours, log=bool(timed)), list(map(three_digits, speeds)), padding=3
    )
    names = [f"{run['input']}, {run['device']}, batch of {batch['frames']}" for run, batch in timed]
    rates.set_yticks(places, names, parse_math=False)
    rates.set(xlabel="frames a second, on one thread", xmargin=0.15, ylim=(len(timed), -1))
    left = np.zeros(len(timed))
    for column in COLUMNS:
        widths = np.array([100 * ms_by_column(batch)[column] / sum(batch["kinds"].values()) for _, batch in timed])
        parts.barh(places, widths, left=left, label=column)
        left += widths
    parts.set(xlabel="per cent of the time", xlim=(0, 100))
    picture.legend(loc="outside lower right", ncols=len(COLUMNS), frameon=False)
    picture.savefig(file := io.BytesIO(), format=suffix.lower().lstrip("."))
    return file.getvalue()
