"""`gpurange info`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gpurange as gr
from gpurange.cli.options import Device, Json, Reading, library_of
from gpurange.cli.terminal import show, show_json
from gpurange.common.extras import EXTRAS, is_installed

_LIBRARY_SUFFIXES = (".toml", ".grlib")


def info(
    *,
    subject: Annotated[str | None, Argument(metavar="[SCAN|LIBRARY]", help="What to describe.")] = None,
    reading: Reading,
    device: Device = "auto",
    features: Annotated[bool, Option("--features", help="Print a library's features as checks to edit.")] = False,
    json: Json = False,
) -> None:
    """Describe a scan, a library's rules, or this installation.

    For a scan it gives the size, the valid share, the extent, the unit, the projection, the pitch and the noise.
    """
    if features:
        _print_features(subject, json)
        return
    if subject is None:
        record, words = _installation()
    elif subject == "examples" or subject.lower().endswith(_LIBRARY_SUFFIXES):
        library = library_of(subject)
        record, words = library.to_dict(), library.describe()
    else:
        record, words = _scan(Path(subject), reading, device)
    if json:
        show_json(record)
    else:
        show(words)


def _print_features(library: str | None, json: bool) -> None:
    from gpurange.inspection.starting_checks import starting_checks

    if library is None or json:
        raise gr.InputError("--features prints a TOML file of checks; give a library, and leave out --json")
    checks = starting_checks(library_of(library))
    sys.stdout.buffer.write(checks.encode())  # TOML is UTF-8, whatever the terminal takes


def _scan(path: Path, reading: Reading, device: str) -> tuple[dict[str, Any], Any]:
    from gpurange.report.scan_statistics import SCAN_STATISTICS, measure_scan, scan_record
    from gpurange.report.tables import table

    image = reading.read(path)
    noise = gr.measure_noise(image, device=device) if image.valid.any() else None
    statistics = measure_scan(image, noise)
    record = scan_record(image) | SCAN_STATISTICS.to_dict(statistics)
    return record, table(("", ""), SCAN_STATISTICS.facts(statistics).items())


def _installation() -> tuple[dict[str, Any], Any]:
    from gpurange.common.devices import resolve_device
    from gpurange.report.records import version
    from gpurange.report.tables import table

    try:
        device, problem = resolve_device("cuda").name, None
    except gr.DeviceError as error:
        device, problem = "cpu", str(error)
    extras = {extra: is_installed(extra) for extra in EXTRAS}
    rows = [
        ("version", version()),
        ("device", device if problem is None else f"cpu ({problem})"),
        ("extras installed", ", ".join(extra for extra in extras if extras[extra]) or "none"),
        ("extras missing", ", ".join(extra for extra in extras if not extras[extra]) or "none"),
    ]
    return {"version": version(), "device": device, "gpu_problem": problem, "extras": extras}, table(("", ""), rows)
