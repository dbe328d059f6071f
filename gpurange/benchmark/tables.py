"""A benchmark's record as tables of text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpurange.report.records import Record

COLUMNS = {
    "kernels": ("kernel", "fill"),
    "transfers": ("upload", "download"),
    "host stages": ("host",),
    "other": ("other",),
}
_STAGES_SHOWN = 10


class Table(NamedTuple):
    """A heading that starts with ">" is aligned right."""

    title: str
    headings: Sequence[str]
    rows: list[Sequence[str]]

    def markdown(self) -> str:
        rule = ["--:" if heading.startswith(">") else "---" for heading in self.headings]
        lines = [[heading.lstrip(">") for heading in self.headings], rule, *self.rows]
        return f"{self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def summary_tables(record: Record, every_stage: bool = False) -> Iterator[Table]:
    """Unless `every_stage`, only each device's slowest stages, for the input nearest to 640 x 480."""
    devices = [(name, d["model"], three_digits(d["copy_gb_per_s"])) for name, d in record["devices"].items()]
    software = ", ".join(f"{name} {version}" for name, version in record["software"].items())
    yield Table(software, ("device", "hardware", ">copies GB/s"), [*devices])
    if not (runs := [run for run in record["runs"] if not run["disagreement"]]):
        return
    yield _totals(runs, record["parts"])
    yield _pipelines(runs)
    typical = min(runs, key=lambda run: abs(run["rows"] * run["cols"] - 640 * 480))["input"]
    for run in runs:
        if every_stage or run["input"] == typical:
            yield stage_table(record, run, None if every_stage else _STAGES_SHOWN)


def ms_by_column(batch: Record) -> dict[str, float]:
    return {column: sum(batch["kinds"][kind] for kind in kinds) for column, kinds in COLUMNS.items()}


def three_digits(value: float) -> str:
    """To about three significant digits, and to at most three decimals."""
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3
    return f"{value:,.{decimals}f}"


def _totals(runs: list[Record], parts: int) -> Table:
    rows: list[Sequence[str]] = []
    for run in runs:
        for batch in run["batches"]:
            numbers = 1000 / batch["ms"], batch["ms"], *ms_by_column(batch).values()
            rows.append((run["input"], run["device"], str(batch["frames"]), *map(three_digits, numbers)))
    work = f"Segmenting, and recognising {parts} parts" if parts else "Segmenting"
    headings = ("input", "device", ">batch", ">frames/s", ">in all", *(f">{column}" for column in COLUMNS))
    return Table(f"{work}, on one thread: the median milliseconds a frame", headings, rows)


def _pipelines(runs: list[Record]) -> Table:
    rows: list[Sequence[str]] = []
    for run in runs:
        line, first = run["line"], run["first_call"]
        speeds = map(three_digits, (line["frames_per_s"], line["p50_ms"], line["p99_ms"]))
        start = three_digits(first["ms"] / 1000), str(first["compiled"])
        rows.append((run["input"], run["device"], str(line["threads"]), *speeds, str(line["latencies"]), *start))
    headings = ">threads", ">frames/s", ">p50 ms", ">p99 ms", ">of frames", ">first call s", ">compiled"
    title = "A Pipeline: its rate when full, its latency a frame at a time, and what the first call adds"
    return Table(title, ("input", "device", *headings), rows)


def stage_table(record: Record, run: Record, most: int | None = None) -> Table:
    """Of a run's largest batch."""
    batch, copying = run["batches"][-1], record["devices"][run["device"]]["copy_gb_per_s"]
    rows: list[Sequence[str]] = []
    for stage in batch["stages"][:most]:
        moves = stage["kind"] in COLUMNS["kernels"] and stage["bytes"] > 0 and stage["ms"] > 0
        share = f"{stage['bytes'] / stage['ms'] / 1e6 / copying:.0%}" if moves else ""
        rows.append((stage["name"], stage["kind"], f"{stage['calls']:.3g}", three_digits(1000 * stage["ms"]), share))
    title = f"{'The slowest stages' if most else 'The stages'} of {run['input']} on {run['device']}"
    headings = ("stage", "kind", ">calls a batch", ">µs a frame", ">of bandwidth, at most")
    return Table(f"{title}, in batches of {batch['frames']}", headings, rows)
