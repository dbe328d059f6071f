"""What `gpurange info` and a page say of a scan itself: its source, size, projection, extent, pitch and noise."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpurange.geometry.projections import GeneralGrid, Projection, row_bands
from gpurange.image import RangeImage
from gpurange.report.descriptions import typed_dict
from gpurange.report.fields import Description, Facts, Field
from gpurange.report.formatting import number

if TYPE_CHECKING:
    from gpurange.segmentation.noise import Noise

_MOST_BANDS = 16  # of rows, in which the pitch is measured


class ScanStatistics(NamedTuple):
    """Lengths are millimetres."""

    image: RangeImage
    valid_share: float
    """The share of the pixels that have a return."""
    extent: dict[str, list[float]] | None
    """The least and the greatest x, y and z; None without returns."""
    pitch: list[float | None]
    """The median distance, across the line of sight, to the next column and to the next row."""
    noise: "Noise | None"


def measure_scan(image: RangeImage, noise: "Noise | None") -> ScanStatistics:
    extent = None
    if image.valid.any():
        coordinates = dict(zip("xyz", np.moveaxis(image.points, 2, 0), strict=True))
        extent = {axis: [float(np.nanmin(values)), float(np.nanmax(values))] for axis, values in coordinates.items()}
    return ScanStatistics(image, float(image.valid.mean()), extent, _median_pitch(image), noise)


def scan_record(image: RangeImage) -> dict[str, Any]:
    """Where a scan came from and how it was read. Unlike its statistics, this needs no pass over its pixels."""
    source = {} if image.source is None else dataclasses.asdict(image.source)
    rows, cols = image.shape
    return source | {"rows": rows, "cols": cols, "projection": _projection_record(image.projection)}


def _median_pitch(image: RangeImage) -> list[float | None]:
    bands = row_bands((image.shape[0], image.shape[1] // 4 + 1))
    across, down = [], []
    for band in bands[:: len(bands) // _MOST_BANDS + 1]:
        points = (image.points[band] - image.pose[:3, 3]) @ image.pose[:3, :3]  # in the sensor's frame
        if image.projection.central:  # the angle between neighbouring rays, times the distance
            distance = np.linalg.norm(points, axis=2)
            rays = points / distance[..., None]
        else:
            distance, rays = np.ones(points.shape[:2]), points[..., :2]
        across.append((np.linalg.norm(np.diff(rays, axis=1), axis=2) * distance[:, 1:]).ravel())
        down.append((np.linalg.norm(np.diff(rays, axis=0), axis=2) * distance[1:]).ravel())
    steps = np.concatenate(across), np.concatenate(down)
    return [float(np.nanmedian(lengths)) if np.isfinite(lengths).any() else None for lengths in steps]


def _projection_record(projection: Projection) -> dict[str, Any]:
    if isinstance(projection, GeneralGrid):
        return {"type": "general", "nearest": typed_dict(projection.nearest), "miss": projection.miss}
    return typed_dict(projection)


def _projection_text(projection: Projection) -> str:
    if isinstance(projection, GeneralGrid):
        return f"general grid, {projection.miss:.2g} px from {_projection_text(projection.nearest)}"
    record = typed_dict(projection)
    parameters = [f"{name} {value:.6g}" for name, value in record.items() if isinstance(value, float)]
    lens = ["with lens distortion"] if record.get("distortion") else []
    return ", ".join([record["type"], *parameters, *lens])


def _ranges(scan: ScanStatistics) -> dict[str, str | None]:
    """Each to five digits of its length, however far it lies from 0."""
    texts: dict[str, str | None] = {}
    for axis, (low, high) in (scan.extent or {}).items():
        exponent = int(f"{high - low or 1:e}".partition("e")[2])
        texts[f"{axis} range"] = f"{round(low, 4 - exponent):z.9g} to {round(high, 4 - exponent):z.9g} mm"
    return texts


def _unit(scan: ScanStatistics) -> dict[str, str | None]:
    if (source := scan.image.source) is None:
        return {}
    origin = {"option": "given", "assumed": "assumed"}.get(source.unit_from, f"from the {source.unit_from}")
    return {"unit": f"{source.unit:g} mm ({origin})"}


def _camera(scan: ScanStatistics) -> dict[str, str | None]:
    source = scan.image.source
    return {
        "projection": _projection_text(scan.image.projection),
        "camera file": source.camera_file if source else None,
    }


def _noise(scan: ScanStatistics) -> dict[str, str | None]:
    if scan.noise is None:
        return {}
    steps = f", with depths in steps of {number(scan.noise.step, 2)} mm" if scan.noise.step else ""
    return {"noise": f"{number(scan.noise.sigma, 2)} mm{steps}"}


# JSON has the size, the unit and the camera from `scan_record`.
SCAN_STATISTICS = Description[ScanStatistics](
    [
        Field("size", json=False, card=Facts(lambda scan: {"size": "{1} x {0}".format(*scan.image.shape)})),
        Field("valid_share", card=Facts(lambda scan: {"valid": f"{scan.valid_share:.1%}"})),
        Field("extent", card=Facts(_ranges)),
        Field("unit", json=False, card=Facts(_unit)),
        Field("camera", json=False, card=Facts(_camera)),
        Field("pitch", card=Facts(lambda scan: {"pitch": " x ".join(map(number, scan.pitch)) + " mm"})),
        Field(
            "noise",
            json=lambda scan: scan.noise and {"sigma": scan.noise.sigma, "step": scan.noise.step},
            card=Facts(_noise),
        ),
    ]
)
