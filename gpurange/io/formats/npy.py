"""NumPy's NPY and NPZ, never with pickles. A leading axis counts scans.

An NPZ's array `K` or `intrinsics` is its camera, and its `depth_scale` is the unit of integer depths.
"""

import dataclasses
import math
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from gpurange.common.arrays import check_size
from gpurange.common.unpacking import ARRAY_ALLOWANCE, check_expansion
from gpurange.errors import InputError
from gpurange.io.formats.named_arrays import find_contents
from gpurange.io.raw import DEFLATE_RATIO, MOST_FIELDS, Options, Raw, check_header, is_point_list
from gpurange_kernels.runtime.language import Array


def scans(path: Path, options: Options) -> Iterator[Raw]:
    if path.suffix.lower() == ".npz":
        yield from _archived(path, options)
        return
    with path.open("rb") as file:
        shape, fortran, dtype = _header(file)
        _check(shape, dtype, os.fstat(file.fileno()).st_size - file.tell())
        if len(shape) == 2 and not fortran:  # one image, which can then keep this array
            array = np.empty(shape, dtype)
            check_header(*shape, array.nbytes, file.readinto(array.data))
        else:
            array = np.asarray(np.memmap(file, dtype, "r", file.tell(), shape, "F" if fortran else "C"))
    yield from _frames(array, options)


def _archived(path: Path, options: Options) -> Iterator[Raw]:
    with zipfile.ZipFile(path) as archive:
        headers = {}
        for member in (member for member in archive.namelist() if member.endswith(".npy")):
            with archive.open(member) as file:
                headers[member.removesuffix(".npy")] = _header(file)

        def load(name: str) -> Array:
            shape, _, dtype = headers[name]
            member = archive.getinfo(f"{name}.npy")
            _check(
                shape if len(shape) > 1 else (1, 1), dtype, min(member.file_size, member.compress_size * DEFLATE_RATIO)
            )
            check_expansion(math.prod(shape) * dtype.itemsize, member.compress_size, ARRAY_ALLOWANCE)
            with archive.open(member) as file:
                return npy.read_array(file, allow_pickle=False)

        contents = find_contents({name: shape for name, (shape, _, _) in headers.items()}, load, options)
        for raw in _frames(load(contents.scan), options):
            yield dataclasses.replace(raw, camera=contents.camera, integer_unit=contents.integer_unit)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    major, _ = npy.read_magic(file)
    return (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(file)


def _check(shape: tuple[int, ...], dtype: np.dtype, present: int) -> None:
    if dtype.kind not in "uif":
        held = "pickled objects, which are never loaded" if dtype.hasobject else f"{dtype}, not integers or floats"
        raise InputError(f"it holds {held}; save a plain array of numbers")
    if not 2 <= len(shape) <= 4:
        raise InputError(f"its shape is {shape}; save (rows, cols) depths or heights, or (rows, cols, 3) points")
    rows, cols = shape[-3:-1] if _has_channels(shape) else shape[-2:]
    check_header(rows, cols, math.prod(shape) * dtype.itemsize, present)


def _has_channels(shape: tuple[int, ...]) -> bool:
    return len(shape) > 2 and (shape[-1] <= 4 or (shape[-1] <= MOST_FIELDS and min(shape[-3:-1]) > 2 * MOST_FIELDS))


def _frames(array: Array, options: Options) -> Iterator[Raw]:
    if is_point_list(array, options):
        yield Raw(array[:, :3], "cloud")
    elif array.ndim == 4 and not _has_channels(array.shape):
        yield from (raw for planes in array for raw in _frames(planes, options))
    elif _is_planar_cloud(array, options):
        yield Raw(np.moveaxis(array, 0, -1))
    elif array.ndim == 2:
        yield Raw(array)
    else:
        frame = array.shape[-3:] if _has_channels(array.shape) else array.shape[-2:]
        check_size(*frame[:2])
        yield from map(Raw, array.reshape(-1, *frame))


def _is_planar_cloud(array: Array, options: Options) -> bool:
    """Three planes are x, y and z rather than three depth images if the first has both signs."""
    if array.ndim != 3 or len(array) != 3 or _has_channels(array.shape) or options.pitch is not None:
        return False
    return len(np.unique(array[0][array[0] < 0])) > 1 and bool((array[0] > 0).any())
