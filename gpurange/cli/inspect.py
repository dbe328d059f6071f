"""`gpurange inspect`."""

from typing import cast

from typer import Exit

import gpurange as gr
from gpurange.cli.options import (
    Background,
    Computing,
    Inspecting,
    LibraryFile,
    Reading,
    Region,
    Scan,
    Writing,
    library_of,
    region_of,
)
from gpurange.cli.scans import save_results, segmented, show_advice
from gpurange.cli.terminal import show, show_json, show_tables

_NOT_ALL_PASSED = 3


def inspect(
    scan: Scan,
    library: LibraryFile,
    inspecting: Inspecting,
    reading: Reading,
    computing: Computing,
    background: Background = None,
    region: Region = None,
    *,
    writing: Writing,
) -> None:
    """Pass or fail each part in a scan. The exit status is 3 unless there is a part and every object passes."""
    from gpurange.report.inspection_fields import inspection_listings

    known = library_of(library)
    scene, facts = segmented(scan, background, reading, computing)
    found = gr.inspect(scene, known, device=computing.device, region=region_of(region), **inspecting.options())
    parts = cast(list[gr.Inspection], found)
    record = save_results(scene, parts, facts | {"library": library} | inspecting.options(), writing)
    if writing.json:
        show_json(record)
    elif not parts:
        show("No objects.")
    else:
        show_tables(*inspection_listings(parts))
        show_advice(parts)
    if not parts or any(part.verdict != "pass" for part in parts):
        raise Exit(_NOT_ALL_PASSED)
