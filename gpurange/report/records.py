"""Results as plain dictionaries that mirror the Python objects, and those as JSON."""

import dataclasses
import importlib.metadata
import json
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpurange.geometry.projections import GeneralGrid, Projection, row_bands
from gpurange.image import RangeImage

if TYPE_CHECKING:
    from gpurange.recognition.detection import Detection
    from gpurange.segmentation.scene import Scene

Record = dict[str, Any]


def version() -> str:
    try:
        return importlib.metadata.version("gpurange")
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def scan_record(image: RangeImage) -> Record:
    """Where a scan came from and how it was read."""
    source = {} if image.source is None else dataclasses.asdict(image.source)
    return source | {"rows": image.shape[0], "cols": image.shape[1], "projection": _projection(image.projection)}


def survey_record(image: RangeImage) -> Record:
    """`scan_record`, with its valid share, its extent and its median pitch."""
    points = image.points
    extent = {axis: _span(points[..., index]) for index, axis in enumerate("xyz")} if image.valid.any() else None
    return scan_record(image) | {"valid_share": float(image.valid.mean()), "extent": extent, "pitch": _pitch(image)}


def scene_record(scene: "Scene", detections: Sequence["Detection"] | None = None) -> Record:
    record = {
        "version": version(),
        "scan": scan_record(scene.image),
        "config": dataclasses.asdict(scene.config),
        "faces": [vars(face) | {"surface": face.surface and _typed(face.surface)} for face in scene.faces],
        "boundaries": [dict(vars(boundary)) for boundary in scene.boundaries],
    }
    return record if detections is None else record | {"detections": [found.to_dict() for found in detections]}


def to_json(record: Record) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    return json.dumps(_plain(record), indent=2, allow_nan=False) + "\n"


def _typed(value: Any) -> Record:
    return {"type": type(value).__name__.lower()} | dataclasses.asdict(value)


def _projection(projection: Projection) -> Record:
    if isinstance(projection, GeneralGrid):
        return {"type": "general", "nearest": _typed(projection.nearest), "miss": projection.miss}
    return _typed(projection)


def _span(values: np.ndarray) -> list[float]:
    return [float(np.nanmin(values)), float(np.nanmax(values))]


def _pitch(image: RangeImage) -> list[float | None]:
    """Millimetres across the line of sight to the next column and the next row."""
    bands = row_bands((image.shape[0], image.shape[1] // 4 + 1))
    steps: tuple[list[np.ndarray], list[np.ndarray]] = [], []
    for band in bands[:: len(bands) // 16 + 1]:
        local = (image.points[band] - image.pose[:3, 3]) @ image.pose[:3, :3]
        reach = np.linalg.norm(local, axis=2) if image.projection.central else np.ones(local.shape[:2])
        rays = local / reach[..., None] if image.projection.central else local[..., :2]
        steps[0].append((np.linalg.norm(np.diff(rays, axis=1), axis=2) * reach[:, 1:]).ravel())
        steps[1].append((np.linalg.norm(np.diff(rays, axis=0), axis=2) * reach[1:]).ravel())
    lengths = [np.concatenate(parts) for parts in steps]
    return [float(np.nanmedian(length)) if np.isfinite(length).any() else None for length in lengths]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
