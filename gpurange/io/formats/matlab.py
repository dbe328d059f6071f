"""MATLAB's MAT files: up to version 7 through SciPy, and version 7.3, which is HDF5, through h5py.

A file is read as an NPZ is, but its last axis counts scans, unless that is 3 long. A field of a struct is named `a.b`.
Arrays `X`, `Y` and `Z` of one size are a cloud.
"""

import math
import struct
import warnings
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io

from gpurange.common.arrays import MAX_PIXELS, check_size
from gpurange.common.extras import require
from gpurange.common.unpacking import ARRAY_ALLOWANCE, check_expansion
from gpurange.errors import InputError
from gpurange.io.formats.named_arrays import find_contents
from gpurange.io.raw import DEFLATE_RATIO, Options, Raw, check_header, is_point_list
from gpurange_kernels.runtime.language import Array

_HDF5_VERSION = 2  # as `matfile_version` counts
_HEADER_BYTES, _BYTE_ORDERS = 128, {b"IM": "<", b"MI": ">"}  # the header ends in one of these marks
_COMPRESSED = 15  # the type miCOMPRESSED
_MOST_CHANNELS = 4
_STREAM_HEAD = 1024  # bytes of a zlib stream that are sure to hold its code tables and first tag
_NUMBER_CLASSES = {"double", "single", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


class _Transposed:
    """An HDF5 dataset with its axes in MATLAB's order, which is the reverse. Only what is indexed is read."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.shape, self.dtype = dataset, dataset.shape[::-1], dataset.dtype

    def __getitem__(self, index: tuple[Any, ...]) -> Array:
        return self._dataset[index[::-1]].T


def scans(path: Path, options: Options) -> Iterator[Raw]:
    with path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == _HDF5_VERSION:
            with require("h5py", "reading a MAT file of version 7.3", "mat").File(file, "r") as root:
                yield from _scans_among(_hdf5_variables(root), options)
            return
        variables = _loaded(file, _classes_to_load(file, path.stat().st_size))
    yield from _scans_among(variables, options)


def _loaded(file: BinaryIO, classes: dict[str, str]) -> dict[str, Array]:
    """The arrays of numbers, each in its MATLAB class, unless it is complex.

    MATLAB stores whole doubles as integers to save space. SciPy's `mat_dtype` undoes that, but also drops imaginary
    parts. So it is used only for structs, whose fields' classes cannot be had otherwise.
    """
    stored = dict(_numeric_fields(scipy.io.loadmat(file, variable_names=list(classes)), ""))
    complex_arrays = {name: array for name, array in stored.items() if array.dtype.kind == "c"}
    plain = {
        name: stored[name].astype(classes[name], copy=False)
        for name in stored.keys() - complex_arrays
        if name in classes
    }
    with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
        structs = scipy.io.loadmat(file, mat_dtype=True, variable_names=[n for n in classes if classes[n] == "struct"])
    found = plain | dict(_numeric_fields(structs, "")) | complex_arrays
    return {name: found[name] for name in stored if name in found}


def _classes_to_load(file: BinaryIO, size: int) -> dict[str, str]:
    """By name, of the arrays of numbers and the structs, once their headers show that they can be loaded."""
    listed = scipy.io.whosmat(file)
    arrays = [(name, shape, kind) for name, shape, kind in listed if kind in _NUMBER_CLASSES]
    for name, shape, _ in arrays:
        check_header(1, 1, math.prod(shape) / DEFLATE_RATIO, size)
        if math.prod(shape[:2]) > MAX_PIXELS:
            raise InputError(f"its array {name} has over {MAX_PIXELS // 10**6} million pixels; cut it into strips")
    loaded_bytes = sum(math.prod(shape) * np.dtype(kind).itemsize for _, shape, kind in arrays)
    check_expansion(max(loaded_bytes, _unpacked_bytes(file)), size, ARRAY_ALLOWANCE)
    return {name: kind for name, _, kind in listed if kind in _NUMBER_CLASSES or kind == "struct"}


def _unpacked_bytes(file: BinaryIO) -> int:
    """Of all the compressed variables. `whosmat` gives a struct's shape, but not the size of its fields.

    After the file's header, each variable is a tag (its type and its length) and then its content. That of a
    compressed variable is a zlib stream, which begins with the tag of what it holds.
    """
    file.seek(_HEADER_BYTES - 2)
    if (order := _BYTE_ORDERS.get(file.read(2))) is None:  # version 4, which has no compression
        return 0
    tag, total = struct.Struct(f"{order}II"), 0
    while len(stored := file.read(tag.size)) == tag.size:
        kind, length = tag.unpack(stored)
        following = file.tell() + length
        if kind == _COMPRESSED:
            total += tag.unpack(zlib.decompressobj().decompress(file.read(_STREAM_HEAD), tag.size))[1]
        file.seek(following)
    return total


def _numeric_fields(variables: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Array]]:
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            fields = {field: value[field].item() for field in value.dtype.names}
            yield from _numeric_fields(fields, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind in "uifc" and not name.startswith("__"):
            yield prefix + name, value


def _hdf5_variables(root: Any) -> dict[str, _Transposed]:
    variables = {}

    def add(name: str, node: Any) -> None:
        kind = node.attrs.get("MATLAB_class", b"")
        is_numeric = (kind.decode() if isinstance(kind, bytes) else kind) in _NUMBER_CLASSES and hasattr(node, "shape")
        if is_numeric and not (name.startswith("#") or node.external or node.is_virtual):  # never another file's data
            variables[name.replace("/", ".")] = _Transposed(node)

    root.visititems(add)
    return variables


def _scans_among(variables: Mapping[str, Any], options: Options) -> Iterator[Raw]:
    # MATLAB gives numbers and vectors two axes, though they are no grids.
    shapes = {
        name: array.shape if min(array.shape[:2]) > 1 else (math.prod(array.shape),)
        for name, array in variables.items()
    }

    def real(name: str) -> Any:
        if variables[name].dtype.kind not in "uif":  # version 7.3 stores a record of two parts
            raise InputError(f"its array {name} is complex; save the heights as real numbers, as with real() or abs()")
        return variables[name]

    contents = find_contents(shapes, lambda name: real(name)[(...,)], options)
    array = real(contents.scan)
    check_size(*array.shape[:2])
    if len(array.shape) > 4 or (len(array.shape) == 4 and array.shape[2] > _MOST_CHANNELS):
        raise InputError(f"its array {contents.scan} has the shape {array.shape}; save scans along one last axis")
    x, y = (contents.scan[:-1] + axis for axis in ("XY" if contents.scan[-1] == "Z" else "xy"))
    has_coordinates = contents.scan[-1] in "Zz" and shapes.get(x) == shapes.get(y) == array.shape
    if has_coordinates and len(array.shape) == 2 and options.pitch is None:  # as meshgrid and surf have them
        yield Raw(np.dstack([real(name)[(...,)] for name in (x, y, contents.scan)]), "cloud")
        return
    is_one_scan = len(array.shape) == 2 or array.shape[2:] == (3,)
    for values in [array[(...,)]] if is_one_scan else (array[..., index] for index in range(array.shape[-1])):
        if lists := [rows for rows in (values, values.T) if is_point_list(rows, options)]:
            yield Raw(lists[0][:, :3], "cloud")
        else:
            yield Raw(values, camera=contents.camera, integer_unit=contents.integer_unit)
