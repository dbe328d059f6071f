"""A sensor's pose as users give it: a matrix, a position, or a text, JSON or NPY file.

A file holds the matrix row by row, with or without the last row. In JSON it is a list of rows or of all the numbers,
alone or as the only such list in an object. In text, spaces, commas or semicolons part the numbers, and comments and
titles are skipped. A matrix that scales, shears or mirrors is refused, as is a transposed one that has a translation.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gpurange.common.arrays import as_numbers
from gpurange.common.text import read_text
from gpurange.errors import InputError
from gpurange.geometry.motions import nearest_rotation, rigid
from gpurange_kernels.runtime.device import to_host
from gpurange_kernels.runtime.language import Array

PoseLike = Any
"""A 4 x 4 matrix, or the path of a file that holds one."""

_ORTHONORMAL_WITHIN = 1e-3  # which lets a rotation be written with four decimals
_LARGEST_FILE = 1 << 20  # bytes
_MATRIX_SIZES = (12, 16)  # the last row may be left out
_GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_REMEDY = "give a rigid 4 x 4 matrix, row by row, with the translation in millimetres in its last column"


def as_viewpoint(value: Any) -> Array:
    """A sensor's position or pose as a 4 x 4 matrix."""
    given = to_host(as_numbers(value, "the viewpoint")[0]).astype(float)
    if given.shape not in ((3,), (4, 4)) or not np.isfinite(given).all():
        raise InputError("the viewpoint is not three finite numbers or a 4 x 4 matrix; give the sensor's (x, y, z)")
    return rigid(np.eye(3), given) if given.shape == (3,) else as_rigid(given, "the viewpoint")


def as_pose(value: PoseLike) -> Array:
    """The `pose` option as a rigid 4 x 4 matrix of our own.

    >>> as_pose([[0, -1, 0, 500], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]) @ [10, 0, 0, 1]
    array([500.,  10.,   0.,   1.])
    """
    if not isinstance(value, str | os.PathLike):
        return as_rigid(to_host(as_numbers(value, "the pose")[0]), "the pose")
    try:
        return as_rigid(_read_matrix(Path(value)), "its matrix")
    except OSError as error:
        raise InputError(f"pose file {value}: it cannot be opened ({error.strerror}); check the path") from error
    except InputError as error:
        raise InputError(f"pose file {value}: {error}") from None


def as_rigid(matrix: Array, what: str) -> Array:
    """The nearest exact rigid transform to a 4 x 4 or 3 x 4 matrix that is one but for rounding."""
    if matrix.shape not in ((4, 4), (3, 4)) or not np.isfinite(matrix).all():
        raise InputError(f"{what} is not 4 x 4 finite numbers; {_REMEDY}")
    if len(matrix) == 4 and not np.allclose(matrix[3], (0, 0, 0, 1), atol=1e-6):
        raise InputError(f"the last row of {what} is not 0 0 0 1, so it may be transposed; {_REMEDY}")
    rotation = matrix[:3, :3].astype(float)
    if not np.allclose(rotation.T @ rotation, np.eye(3), atol=_ORTHONORMAL_WITHIN) or np.linalg.det(rotation) < 0:
        raise InputError(f"{what} scales, shears or mirrors; give a rotation and a translation only")
    return rigid(nearest_rotation(rotation), matrix[:3, 3])


def _read_matrix(path: Path) -> Array:
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"it is too large to be one; {_REMEDY}")
    try:
        if path.suffix.lower() == ".npy":
            numbers = as_numbers(np.array(np.lib.format.open_memmap(path, "r")), "it")[0]
        elif path.suffix.lower() == ".json":
            numbers = _only_matrix(json.loads(read_text(path, errors="replace")))
        else:
            numbers = _numbers_in_text(read_text(path, errors="replace"))
    except InputError:
        raise
    except (ValueError, EOFError, RecursionError) as error:
        raise InputError(f"it cannot be read as a matrix ({error}); {_REMEDY}") from None
    if numbers.size not in _MATRIX_SIZES or (numbers.ndim > 1 and numbers.shape[-1] != 4):
        raise InputError(f"it holds {' x '.join(map(str, numbers.shape))} numbers; {_REMEDY}")
    return numbers.reshape(-1, 4)


def _only_matrix(tree: Any) -> Array:
    found = dict(_matrices_in(tree, ""))
    if len(found) > 1:
        raise InputError(f"it holds several matrices ({', '.join(list(found)[:8])}); keep one in the file")
    if not found:
        raise InputError(f"it holds no list of 4 x 4 numbers; {_REMEDY}")
    return found.popitem()[1]


def _matrices_in(node: Any, name: str) -> Iterator[tuple[str, Array]]:
    """Each list of a matrix's size in a JSON document, under its keys."""
    if isinstance(node, dict):
        for key, child in node.items():
            yield from _matrices_in(child, f"{name}.{key}".lstrip("."))
    elif isinstance(node, list) and np.array(node, object).size in _MATRIX_SIZES:
        yield name, np.array(node, object).astype(str).astype(float)


def _numbers_in_text(text: str) -> Array:
    """The numbers on the lines that have no words, other than a comment or a name before "=" or ":"."""
    lines = (re.sub(r"#.*|^.*[=:]", "", line) for line in text.replace("\u2212", "-").split("\n"))
    body = " ".join(line for line in lines if not re.search(r"[^\W\d_eE]", line))
    if bracketed := re.search(r"\([\d.]+\)", body):
        raise InputError(f"it has {bracketed[0]}, which may be negative; write a minus sign in place of the brackets")
    words = [word.strip(",") for word in re.split(r'[\s;"\[\]()]+', body) if word.strip(",")]
    if len(words) not in _MATRIX_SIZES:  # so the commas stand between the numbers
        return np.array([number for word in words for number in word.split(",") if number], float)
    with_comma = [word for word in words if "," in word]
    if with_comma and ("." in body or all(map(_GROUPED_THOUSANDS.fullmatch, with_comma))):
        raise InputError(
            f"its commas or points, as in {with_comma[0]}, may separate thousands; write numbers such as 1250.5"
        )
    return np.array([word.replace(",", ".") for word in words], float)
