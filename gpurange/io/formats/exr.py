"""OpenEXR, through its own bindings.

The layer named Z or depth is read, or the only one. Where parts share a layer's name, `stream` is `PART.Z`. The values
1e10 and 65504 are no return.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gpurange.common.extras import require
from gpurange.errors import InputError
from gpurange.io.raw import Options, Raw, check_header, choose
from gpurange_kernels.runtime.language import Array

_DEPTH = re.compile(r"(^|\.)z$|depth|distance|range", re.IGNORECASE)
_BACKGROUND = (1e10, 65504.0)  # what renderers write where a ray hits nothing, in full and half floats


def scans(path: Path, options: Options) -> Iterator[Raw]:
    exr = require("OpenEXR", "reading it", "exr")
    for part in exr.File(str(path), header_only=True).parts:
        for window in ("dataWindow", "displayWindow"):
            check_header(*_shape(part.header[window]), 0, 0)
    parts = exr.File(str(path), separate_channels=True).parts
    if not parts:
        raise ValueError("its pixels cannot be decoded")
    found = [(name, part, channels) for part in parts for name, channels in _layers(part.channels).items()]
    if not found:
        raise InputError("it has only alpha or subsampled channels; save the depth as Z, with a value for each pixel")
    uses = Counter(name for name, _, _ in found)
    layers = {name if uses[name] == 1 else f"{part.name()}.{name}": (part, channels) for name, part, channels in found}
    name = choose(list(layers), [name for name in layers if _DEPTH.search(name)], options, "layer")
    part, channels = layers[name]
    values = np.moveaxis(np.array(channels), 0, -1) if len(channels) > 1 else channels[0]
    yield Raw(_whole_frame(values, part.header), invalid=_BACKGROUND)


def _layers(channels: dict[str, Any]) -> dict[str, list[Array]]:
    """Channels that belong together as x, y and z or as red, green and blue, and the others alone. None subsampled."""
    left = {name: channel.pixels for name, channel in channels.items() if channel.xSampling == channel.ySampling == 1}
    layers = {}
    for name in list(left):
        for triple in ("XYZ", "RGB", "xyz"):
            names = [name[:-1] + letter for letter in triple]
            if name == names[0] and left.keys() >= set(names):
                layers[name[:-1] + triple] = [left.pop(member) for member in names]
    return layers | {name: [pixels] for name, pixels in left.items() if name.rpartition(".")[2] != "A"}


def _shape(window: tuple[Array, Array]) -> tuple[int, int]:
    return int(window[1][1]) - int(window[0][1]) + 1, int(window[1][0]) - int(window[0][0]) + 1


def _whole_frame(values: Array, header: dict[str, Any]) -> Array:
    """A camera describes the display window, of which the file may store only a part."""
    (rows, cols), (left, top) = _shape(header["displayWindow"]), header["dataWindow"][0] - header["displayWindow"][0]
    if values.shape[:2] == (rows, cols) and not (left or top):
        return values
    inside = values[max(-top, 0) : max(rows - top, 0), max(-left, 0) : max(cols - left, 0)]
    frame = np.full((rows, cols, *values.shape[2:]), np.nan, np.float32)
    frame[max(top, 0) :, max(left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return frame
