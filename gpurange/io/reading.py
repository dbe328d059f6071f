"""From a path to range images."""

import contextlib
import functools
import importlib
import itertools
import numbers
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

from gpurange.errors import Error, InputError
from gpurange.geometry.projections import Pinhole, Spherical
from gpurange.geometry.sensor_pose import PoseLike
from gpurange.image import RangeImage
from gpurange.io.assembly import assemble
from gpurange.io.formats import FORMATS
from gpurange.io.raw import FilePath, Options

_PICTURE_SUFFIXES = {".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".ppm"}
_MESH_SUFFIXES = {".stl", ".obj", ".glb", ".gltf", ".off", ".step", ".stp", ".3mf"}


def read(
    path: FilePath,
    camera: Pinhole | Spherical | FilePath | None = None,
    *,
    scale: float | None = None,
    pitch: tuple[float, float] | None = None,
    invalid: Any = None,
    along_ray: bool = False,
    viewpoint: Any = None,
    stream: str | None = None,
    decimal: str | None = None,
    pose: PoseLike | None = None,
    index: int = 0,
) -> RangeImage:
    """Read a scan from a file, as the sensor or its software wrote it. docs/inputs.md lists the formats.

    Parameters
    ----------
    path : str or path
        The file, or the folder of a ROS 2 recording. Its ending decides the format.
    camera : Pinhole, Spherical or path, optional
        The intrinsics, or a camera file, as "FILE#NAME" if it holds several. By default the scan's own camera, or
        the one in a camera file beside it. A cloud with no grid is projected with it.
    scale : float, optional
        Millimetres per stored unit. It overrides the file, the camera file and the format's convention.
    pitch : (dx, dy), optional
        Millimetres from one column, and from one row, to the next. It makes an image a height map.
    invalid : number or sequence of numbers, optional
        Further stored values that mean no return.
    along_ray : bool
        Whether the depths are distances from the camera's centre instead of z.
    viewpoint : (3,) or (4, 4) array, optional
        Where a cloud's sensor stood, in the cloud's stored coordinates.
    stream : str, optional
        The topic, array or layer to read, where a file has several.
    decimal : {".", ","}, optional
        The decimal mark of a CSV grid. The other mark may then separate thousands.
    pose : (4, 4) array or path, optional
        The rigid transform, in millimetres, to the frame in which results are wanted, such as a robot's. It may be a
        text, JSON or NPY file, and is applied after any pose that the scan's file gives.
    index : int
        Which scan of a file of many, counting from 0.

    Returns
    -------
    RangeImage
        In millimetres. Its `source` says which unit and camera file were used.

    Raises
    ------
    InputError
        If the file cannot be used. The message names the file, the cause and the remedy.

    Examples
    --------
    >>> import tempfile, numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/wall.npy", np.full((48, 64), 0.8))
    ...     image = read(f"{folder}/wall.npy", Pinhole(60, 60, 32, 24))
    >>> image.points[24, 32].round(), image.source.unit, image.source.unit_from
    (array([  0.,   0., 800.]), 1000.0, 'assumed')
    """
    if not isinstance(index, numbers.Integral) or index < 0:
        raise InputError(f"the index is {index!r}; scans are counted from 0")
    with _naming(path):
        options = Options(camera, scale, pitch, invalid, along_ray, viewpoint, stream, decimal, pose)
        with contextlib.closing(scans_in(Path(path), options)) as scans:
            for make_image in itertools.islice(scans, int(index), None):
                return make_image()
        raise InputError(f"it has no scan at index {index}; give a lower index, counting from 0")


def read_all(
    path: FilePath, camera: Pinhole | Spherical | FilePath | None = None, **options: Any
) -> Iterator[RangeImage]:
    """Read each scan of a file in turn, holding one in memory at a time.

    Parameters
    ----------
    path, camera, **options
        As for `read`, less `index`.

    Yields
    ------
    RangeImage

    Examples
    --------
    >>> import tempfile, numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/frames.npy", np.full((2, 48, 64), 800, "u2"))
    ...     [image.source.index for image in read_all(f"{folder}/frames.npy", Pinhole(60, 60, 32, 24))]
    [0, 1]
    """
    with _naming(path), contextlib.closing(scans_in(Path(path), Options.named(options | {"camera": camera}))) as scans:
        for make_image in scans:
            yield make_image()


@contextlib.contextmanager
def _naming(path: FilePath) -> Iterator[None]:
    if not isinstance(path, str) and not hasattr(path, "__fspath__"):
        raise InputError(f"a path is needed, not a {type(path).__name__}; for an array, use gpurange.RangeImage")
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__


def scans_or_errors(path: Path, options: Options) -> Generator[RangeImage | Exception, None, None]:
    """Each scan of a file, or what is wrong with it. Damage to the file itself stands for its last scan."""
    try:
        with contextlib.closing(scans_in(path, options)) as scans:
            for make_image in scans:
                try:
                    yield make_image()
                except Exception as error:
                    yield error
    except Exception as error:
        yield error


def scans_in(path: Path, options: Options) -> Generator[Callable[[], RangeImage], None, None]:
    """For each scan, a function that makes its image: a scan may then be skipped, or fail without ending the file."""
    name = _format_of(path)
    scans = importlib.import_module(f"gpurange.io.formats.{name}").scans(path, options)
    try:
        with contextlib.closing(scans):
            if (first := next(scans, None)) is None:
                raise InputError("it holds no scan; check that the export or recording finished")
            for index, raw in enumerate(itertools.chain([first], scans)):
                yield functools.partial(assemble, raw, options, path, index)
    except (Error, MemoryError):
        raise
    except Exception as error:  # each library has its own ways to fail on a damaged file
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"it is damaged, cut short or not a {path.suffix or 'ROS 2'} file ({reason}); copy or export it again"
        ) from error


def _format_of(path: Path) -> str:
    try:
        if path.is_dir():
            if (path / "metadata.yaml").is_file():
                return "ros"
            raise InputError("it is a folder, and not a ROS 2 recording; name one scan in it, or give it to batch")
        if not path.stat().st_size:
            raise InputError("it is empty; copy or export it again")
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"it cannot be opened ({error.strerror}); check the path and its permissions") from error
    suffix = path.suffix.lower()
    if suffix in _PICTURE_SUFFIXES:
        raise InputError("it is a colour picture or a preview, which holds no depth; give the sensor's depth image")
    if suffix in _MESH_SUFFIXES:
        raise InputError("it is a mesh, with no grid of rows and columns; give a scan, or teach this as a part")
    if suffix not in FORMATS:
        raise InputError(f"its ending is not that of a known format; give one of {' '.join(FORMATS)}")
    return FORMATS[suffix]
