"""What a folder of results was made with, so that no run mixes others into it."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpurange.errors import InputError
from gpurange.io.camera_search import file_and_name
from gpurange.io.raw import Options
from gpurange.recognition.library import Library
from gpurange.report.records import to_json, version
from gpurange.stream.engine import EngineSettings
from gpurange_kernels.runtime.device import to_host

MANIFEST = "gpurange.json"
FORMAT = 2
_EXAMPLE_RULES_OF_0_1_0 = "85380c9b6bffcf81ede4b71d09e9b1718936c46bdcce160005405cdc1b514525"


def resolved(engine_settings: EngineSettings, options: Options, labels: bool) -> dict[str, Any]:
    """Everything that decides the rows. The device does not."""
    empty, library = engine_settings.background, engine_settings.library
    settings = {
        "format": FORMAT,
        "version": version(),
        "config": dataclasses.asdict(engine_settings.config),
        "reading": dataclasses.asdict(options) | {"camera": _camera(options.camera)},
        "library": library and {"sha256": library.sha256, "parts": library.names},
        "background": empty and {"sha256": digest(to_host(empty.samples).tobytes()), "scale": empty.scale},
        "group": engine_settings.group,
        "labels": labels,
        "region": engine_settings.region and ",".join(map(str, sum(engine_settings.region, ()))),  # JSON has no inf
        "inspect": engine_settings.inspect and _inspection(engine_settings),
    }
    return json.loads(to_json(settings))


def parse_manifest(folder: str, stored: bytes) -> dict[str, Any]:
    try:
        manifest = json.loads(stored)
        is_newer = manifest["format"] > FORMAT
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{folder}: its {MANIFEST} is damaged or not ours; choose another folder") from None
    if is_newer:
        raise InputError(
            f"{folder}: its results are in format {manifest['format']}, and this gpurange writes format {FORMAT}; "
            "use the version that wrote them, or choose another folder"
        )
    return manifest


def differences(stored: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    """From the settings in a folder's manifest, in words."""
    return list(_differences(stored, settings))


def differ_only_in_release(stored: dict[str, Any], settings: dict[str, Any]) -> bool:
    """Whether another release of gpurange was asked for the same job.

    It may have known other fields of `Config`, and `--library examples` may have meant other rules.
    """
    if stored.get("version") == settings["version"] or not isinstance(stored.get("config"), dict):
        return False
    config = {name: settings["config"].get(name, value) for name, value in stored["config"].items()}
    as_then = settings | {"format": stored["format"], "version": stored["version"], "config": config}
    if (stored.get("library") or {}).get("sha256") == _EXAMPLE_RULES_OF_0_1_0 and _has_example_rules(settings):
        as_then["library"] = stored["library"]
    return not differences(stored, as_then)


def _has_example_rules(settings: dict[str, Any]) -> bool:
    from gpurange.synthetic.examples import RULES

    return bool(settings["library"]) and settings["library"]["sha256"] == Library.load(RULES).sha256


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _inspection(settings: EngineSettings) -> dict[str, Any]:
    """A checks file counts by its content."""
    checks = settings.checks and {"sha256": digest(Path(settings.checks).read_bytes())}
    return {"tolerance": settings.tolerance, "checks": checks}


def _camera(camera: Any) -> Any:
    """A camera file counts by its content, and by the name after "#"."""
    if not isinstance(camera, str | os.PathLike):
        return camera and dataclasses.asdict(camera)
    file, name = file_and_name(camera)
    try:
        return {"sha256": digest(Path(file).read_bytes()), "name": name or ""}
    except OSError as error:
        raise InputError(f"camera file {file}: it cannot be opened ({error.strerror}); check the path") from error


def _differences(theirs: Any, ours: Any, name: str = "") -> Iterator[str]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs | ours:
            yield from _differences(theirs.get(key), ours.get(key), f"{name} {key}".strip())
    elif theirs != ours and not (theirs is None and ours is False):  # an option that is newer, and off
        yield f"{name} was {_brief(theirs)} and is now {_brief(ours)}"


def _brief(value: Any) -> str:
    return "not given" if value is None else "given" if isinstance(value, dict) else json.dumps(value)[:80]
