"""Finding a scan's camera file, and its camera in that file.

Of several cameras, those for another image size are ruled out, and a BOP frame takes its own. If a file gives no size,
a principal point under 35% or over 70% of the way both across and down shows a wrong one. The camera of such a crop
must be given as numbers. A scan's own JSON file still gives its unit and its `invalid` values when the camera or the
pitch is given as numbers.
"""

import dataclasses
import functools
import os
import re
import time
from pathlib import Path

from gpurange.errors import InputError
from gpurange.geometry.projections import Pinhole
from gpurange.io.calibration import SUFFIXES, Calibration, parse
from gpurange.io.raw import FilePath

_SHARED_NAME = re.compile(r"([a-z][a-z0-9]*[-_])?(camera|intrinsic|calib|cam[-_]?k\.)|k\.|.*\.intr$", re.IGNORECASE)
_LARGEST = 64 << 20  # bytes
_MOST_FILES = 12
_CENTRAL = 0.35, 0.7  # shares of the image, between which a principal point is expected
_SETTLED_NS = 10**9  # a folder's time stamp is too coarse to trust sooner after a change


def sidecar(scan: Path) -> Path:
    """The camera file that belongs to this scan alone."""
    return scan.with_name(f"{scan.name}.json")


def file_and_name(camera: FilePath) -> tuple[str, str | None]:
    """The two parts of FILE#NAME. The name is None if there is no "#", or if that is part of a file's own name."""
    given = os.fspath(camera)
    if "#" not in given or Path(given).exists():
        return given, None
    file, _, name = given.rpartition("#")
    return file, name


def camera_from_file(camera: FilePath, scan: Path, shape: tuple[int, ...] | None) -> Calibration:
    """The camera in the file that the user gave, as FILE or FILE#NAME."""
    if not isinstance(camera, str | os.PathLike):
        raise InputError(f"the camera is {camera!r}; give a camera file or gpurange.Pinhole(fx, fy, cx, cy)")
    file, wanted = file_and_name(camera)
    found = _load(Path(file))
    if not found:
        raise InputError(
            f"camera file {file}: it holds no calibrated camera; it needs an intrinsic matrix, or fx, fy, cx and cy"
        )
    if wanted is None:
        return _matching_camera(found, scan, shape)
    matches = [c for c in found if c.name == wanted] or [c for c in found if wanted.lower() in c.name.lower()]
    if len(matches) != 1:
        raise InputError(f"camera file {file}: {wanted!r} is not the name of one camera in it; {_choices(found)}")
    return _checked_for_size(matches[0], shape)


def with_sidecar_unit(given: Calibration, scan: Path) -> Calibration:
    """A camera or a pitch that is given as numbers leaves standing what the scan's own file says of its values."""
    try:
        own = _load(sidecar(scan)) if os.access(f"{scan}.json", os.F_OK) else []
    except InputError:  # giving the numbers is the way round a faulty file
        return given
    if len(own) != 1 or (own[0].unit is None and not own[0].invalid):
        return given
    return dataclasses.replace(own[0], camera=given.camera, pitch=given.pitch)


def camera_beside(scan: Path, shape: tuple[int, ...], *, heights: bool) -> Calibration | None:
    """The camera in a file named after the scan, or else in one that its folder shares."""
    if sidecar(scan).is_file():
        return camera_from_file(sidecar(scan), scan, shape)
    if heights:
        return None
    stem = str(scan.with_suffix(""))
    own = [stem + infix + suffix for infix in ("", ".camera", "_camera") for suffix in SUFFIXES]
    for file in (Path(name) for name in own if os.access(name, os.R_OK) and name != str(scan)):
        if found := _load(file):
            return _matching_camera(found, scan, shape)
    folder = scan.absolute().parent
    for place in (folder, folder.parent) if "depth" in folder.name.lower() else (folder,):
        if found := [camera for file in _shared_files(place) for camera in _load(file)]:
            return _matching_camera(found, scan, shape)
    return None


def _load(file: Path) -> list[Calibration]:
    try:
        if file.stat().st_size > _LARGEST:
            raise InputError("it is too large to be one; give the camera's calibration file")
        return list(_parsed(file, file.read_bytes()))
    except OSError as error:
        raise InputError(f"camera file {file}: it cannot be opened ({error.strerror}); check the path") from error
    except InputError as error:
        raise InputError(f"camera file {file}: {error}") from error


@functools.lru_cache(maxsize=_MOST_FILES)
def _parsed(file: Path, content: bytes) -> tuple[Calibration, ...]:
    return tuple(dataclasses.replace(found, file=str(file)) for found in parse(content, file.suffix.lower()))


def _shared_files(folder: Path) -> tuple[Path, ...]:
    try:
        changed = folder.stat().st_mtime_ns
        files = (_listed if time.time_ns() - changed > _SETTLED_NS else _listed.__wrapped__)(folder, changed)
    except OSError:
        return ()
    if len(files) > _MOST_FILES:
        raise InputError(f"{len(files)} camera files lie beside it; give the one to use as the camera")
    return files


@functools.lru_cache(maxsize=16)
def _listed(folder: Path, changed: int) -> tuple[Path, ...]:
    """Remembered, so that reading a folder of scans does not list it once for each."""
    with os.scandir(folder) as entries:
        files = [Path(e.path) for e in entries if e.name.lower().endswith(SUFFIXES) and _SHARED_NAME.match(e.name)]
    return tuple(sorted(file for file in files if "." not in file.stem))  # with two endings, it is one scan's


def _matching_camera(found: list[Calibration], scan: Path, shape: tuple[int, ...] | None) -> Calibration:
    if shape is not None:
        found = [c for c in found if c.size in (None, shape[::-1])] or found[:1]
    if scan.stem.isdecimal():  # BOP lists a camera under each frame's number
        found = [c for c in found if c.name == str(int(scan.stem))] or found
    if all(c.stereo for c in found):  # Middlebury's disp1 is the right camera's, and any other map the left one's
        found = [c for c in found if c.name == ("cam1" if scan.stem.lower().startswith("disp1") else "cam0")] or found
    if len(set(found)) > 1:
        raise InputError(f"more than one camera may be its own; {_choices(found)}")
    return _checked_for_size(found[0], shape)


def _checked_for_size(found: Calibration, shape: tuple[int, ...] | None) -> Calibration:
    """A file that gives no size shows another resolution by a principal point far along the image's diagonal."""
    if isinstance(camera := found.camera, Pinhole) and camera.size is None and shape is not None:
        shares = (camera.cy + 0.5) / shape[0], (camera.cx + 0.5) / shape[1]
        if max(shares) < _CENTRAL[0] or min(shares) > _CENTRAL[1]:
            raise InputError(
                f"camera file {found.file}: its principal point is that of about {camera.frame[1]} x {camera.frame[0]} "
                f"pixels, but the image is {shape[1]} x {shape[0]}; give the camera for this resolution or, "
                "if the image is a crop, give it as fx,fy,cx,cy"
            )
    return found


def _choices(found: list[Calibration]) -> str:
    names = [f"{c.file}#{c.name}".removesuffix("#") for c in found]
    return f"give as the camera one of: {', '.join(names[:8])}{', ...' if len(names) > 8 else ''}"
