"""TIFF, through tifffile. Each page is a scan.

GDAL's no-data tag is honoured. `geotiff` describes elevation models.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from gpurange.common.extras import require
from gpurange.errors import InputError
from gpurange.io.formats.geotiff import elevation_model, is_georeferenced
from gpurange.io.raw import Options, Raw, check_header

_GDAL_NO_DATA = 42113
_BUILT_IN = [tifffile.COMPRESSION[name] for name in ("NONE", "ADOBE_DEFLATE", "DEFLATE", "LZMA", "PACKBITS")]
_COLOURS = (tifffile.PHOTOMETRIC.PALETTE, tifffile.PHOTOMETRIC.YCBCR)


def scans(path: Path, options: Options) -> Iterator[Raw]:
    with tifffile.TiffFile(path) as file:
        first = file.pages.first
        if first.shape[1:] == (3,) and first.is_shaped and len(shape := file.series[0].shape) == 3:
            check_header(shape[0], shape[1], 0, 0)  # a (rows, cols, 3) array that was saved as a page for each row
            yield Raw(file.asarray())
            return
        if (first.is_imagej or first.is_shaped) and not file.pages.is_multipage and _is_stack(file):
            yield from map(Raw, np.asarray(file.series[0].asarray(out="memmap")).reshape(-1, *first.shape))
            return
        for page in file.pages:
            if not (page.aspage().is_reduced or page.aspage().is_mask):
                yield _scan(page.aspage(), file.filehandle.size)


def _is_stack(file: Any) -> bool:
    """ImageJ describes only the first page of a large stack, and puts the others' pixels after it."""
    first = file.pages.first
    if not first.is_memmappable or file.filehandle.size < 2 * first.nbytes or not file.series[0].is_truncated:
        return False
    check_header(first.imagelength, first.imagewidth, file.series[0].nbytes, file.filehandle.size)
    return True


def _scan(page: Any, size: int) -> Raw:
    end = max((start + length for start, length in zip(page.dataoffsets, page.databytecounts, strict=True)), default=0)
    if page.compression == tifffile.COMPRESSION.NONE:
        end = max(end, page.size * page.bitspersample // 8)
    check_header(page.imagelength, page.imagewidth, end, size)
    check_header(page.imagelength, page.imagewidth, math.prod(page.chunked), len(page.dataoffsets))
    if page.photometric in _COLOURS or page.samplesperpixel > 4 or page.imagedepth > 1:
        raise InputError("it is a colour image or a volume; give one channel of depths, or three of x, y and z")
    if page.compression not in _BUILT_IN or page.predictor > tifffile.PREDICTOR.HORIZONTAL or page.bitspersample % 8:
        require("imagecodecs", "reading it", "tiff")
    values = page.asarray(out="memmap" if page.is_memmappable else None)
    code = page.tags.valueof(_GDAL_NO_DATA)
    values = np.moveaxis(values, 0, -1) if page.axes.startswith("S") else values
    values, invalid = np.asarray(values), () if code is None else (float(code),)
    return elevation_model(page, values, invalid) if is_georeferenced(page) else Raw(values, invalid=invalid)
