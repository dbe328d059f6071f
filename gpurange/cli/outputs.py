"""The files that commands write. An impossible place is refused before the work rather than after it."""

import os
from pathlib import Path
from typing import Any

from gpurange.cli.terminal import note
from gpurange.errors import InputError


def check_folder(folder: Path | None) -> None:
    """It need not exist yet."""
    if folder is None:
        return
    nearest = next((place for place in (folder, *folder.parents) if os.access(place, os.F_OK)), folder)
    if nearest.is_file():
        raise InputError(f"{nearest}: it is a file; give a folder for the output")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest.absolute()}: you cannot write in this folder; choose another place for the output")


def check_report(path: Path | None) -> None:
    if path is not None:
        from gpurange.report.files import check_report_path

        check_report_path(path)
        check_folder(path.parent)


def check_not_input(path: Path, *inputs: Path | None, what: str = "the scan") -> None:
    """A cloud is a .ply too, a depth image a .png, and a camera a .json."""
    if any(file is not None and file.exists() and path.exists() and path.samefile(file) for file in inputs):
        raise InputError(f"{path}: writing it would replace {what}; give the output another name")


def report_file(path: Path | None, *found: Any, facts: dict[str, Any]) -> dict[Path, bytes]:
    """Of a scene, and its detections and its structure if it has them. `facts` names the other inputs, as in JSON."""
    if path is None:
        return {}
    from gpurange.report.scan_pages import ScanResults, scan_page

    inputs = {name: str(facts[name]) for name in ("library", "checks") if facts.get(name)}
    if facts["background"] or "library" in facts:
        inputs["background"] = facts["background"]["path"] if facts["background"] else "no scan of it was given"
    return {path: scan_page([ScanResults(*found)._replace(inputs=inputs)])}


def save(files: dict[Path, bytes]) -> None:
    from gpurange.io.writing import write_files

    if files:
        write_files(files)
        note(f"Wrote {', '.join(map(str, files))}")
