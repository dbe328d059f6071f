"""Taking in a user's arrays and numbers: NumPy, CuPy or DLPack, each left on the device where it lies."""

import contextlib
import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from gpurange.errors import DeviceError, InputError
from gpurange_kernels.runtime.device import as_array
from gpurange_kernels.runtime.language import Array

MAX_PIXELS = 128_000_000
NO_RETURN_BEYOND = 1e30
"""Beyond this a float is some tool's code for no return, such as FLT_MAX."""


def namespace(array: Array) -> ModuleType:
    """NumPy or CuPy, whichever holds the array."""
    return np if isinstance(array, np.ndarray) else _cupy()


@contextlib.contextmanager
def working_on(array: Array) -> Iterator[ModuleType]:
    """The array's namespace, with its GPU current. On leaving, the caller may overwrite the array."""
    if isinstance(array, np.ndarray):
        with np.errstate(all="ignore"):
            yield np
    else:
        with array.device:
            yield _cupy()
            _cupy().cuda.get_current_stream().synchronize()


def as_numbers(value: Any, what: str) -> tuple[Array, Array | None]:
    """A real array that may share the caller's memory, and its mask if it has one."""
    mask = None
    if type(value) is not np.ndarray:
        if isinstance(value, np.ma.MaskedArray):
            mask = np.ma.getmaskarray(value)
        try:
            value = as_array(value)
        except ImportError as error:
            raise DeviceError("an array on a GPU needs CuPy; install gpurange[cuda12] or gpurange[cuda13]") from error
        except (BufferError, TypeError, ValueError) as error:
            raise InputError(f"{what} is not an array of numbers ({error}); pass a NumPy or CuPy array") from error
    if value.dtype.kind not in "uif":
        raise InputError(f"{what} holds {value.dtype}, not integers or floats; pass an array of numbers")
    return value, mask


def as_grid(value: Any, what: str) -> tuple[Array, Array | None]:
    """`as_numbers`, of shape (rows, cols)."""
    array, mask = as_numbers(value, what)
    if array.ndim == 3 and array.shape[2] == 1:
        array, mask = array[..., 0], None if mask is None else mask[..., 0]
    if array.ndim == 3 and array.shape[2] <= 4:
        raise InputError(
            f"{what} has {array.shape[2]} channels, like a colour image; give the sensor's one-channel {what}, "
            "or use from_points if these are x, y and z"
        )
    if array.ndim != 2:
        raise InputError(f"{what} has shape {array.shape}; give one image, of shape (rows, cols)")
    check_size(*array.shape)
    return array, mask


def invalid_mask(values: Array, mask: Array | None, invalid: Any) -> Array:
    """Where the user said that there is no return."""
    # A plain False would do for no mask, but NumPy's | is ten times slower with a scalar.
    flags = namespace(values).zeros(values.shape, bool) if mask is None else mask
    codes = np.ravel(() if invalid is None else invalid)
    if codes.dtype.kind not in "uif":
        raise InputError(f"invalid is {invalid!r}; give the number, or numbers, that stand for no return")
    for code in codes.tolist():
        flags = (values == code) | flags
    return flags


def check_size(rows: int, cols: int) -> None:
    """Refuse an image by its size alone, so that readers can do so from a header."""
    if rows < 1 or cols < 1:
        raise InputError(f"the image is {cols} x {rows}, so it has no pixels; give one of at least 1 x 1")
    if rows * cols > MAX_PIXELS:
        raise InputError(
            f"the image is {cols} x {rows}, over the limit of {MAX_PIXELS // 10**6} million pixels; cut it into strips"
        )


def finite(value: Any, what: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} is {value!r}; give a finite number")
    return number


def positive(value: Any, what: str) -> float:
    if (number := finite(value, what)) <= 0:
        raise InputError(f"{what} is {value!r}; give a number above 0")
    return number


def _cupy() -> ModuleType:
    import cupy

    return cupy
