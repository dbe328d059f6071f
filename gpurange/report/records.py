"""Records, the plain dictionaries that mirror results, as JSON."""

import importlib.metadata
import json
import math
from typing import Any

import numpy as np

Record = dict[str, Any]


def version() -> str:
    try:
        return importlib.metadata.version("gpurange")
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def to_json(record: Record, *, one_line: bool = False) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    return json.dumps(_plain(record), indent=None if one_line else 2, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
