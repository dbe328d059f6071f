"""Results as Arrow columns: those of `to_arrow`, and of the datasets that `batch` writes."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpurange.common.extras import require
from gpurange.common.presentation import as_arrow
from gpurange.grouping.structure import Structure
from gpurange.image import RangeImage
from gpurange.recognition.detection import Detection, Detections
from gpurange.segmentation.scene import Scene
from gpurange.segmentation.tables import SENSES
from gpurange_kernels.runtime.language import Array

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "to_arrow", "arrow")

Key = tuple[str | None, int | None]
"""A scan's file, and its place in it."""

_TEXT, _COUNT, _NUMBER = pa.string(), pa.int32(), pa.float64()
_KEY = {"path": _TEXT, "index": _COUNT}
_VECTORS = ("centroid", "normal", "anchor", "axis")
_RELATION = dict.fromkeys(["corner", "continuous", "occlusion", "angle"], _NUMBER) | {"front": _COUNT}
_SURFACES = pa.array([None, "plane", "sphere", "cylinder", "cone"])
_COLUMNS = {
    "faces": {"label": _COUNT, "sense": _TEXT, "surface": _TEXT, "pixels": _COUNT}
    | dict.fromkeys(["area", "rms", *(f"{name}_{axis}" for name in _VECTORS for axis in "xyz"), "size"], _NUMBER),
    "detections": {"object": _COUNT, "name": _TEXT, "reason": _TEXT, "runner_up": _TEXT, "similarity": _NUMBER}
    | {"faces": pa.list_(_COUNT), "pixels": _COUNT, "box": pa.list_(_COUNT)}
    | {"pose": pa.list_(_NUMBER), "evidence": pa.list_(_TEXT)},
    "relations": {"face_a": _COUNT, "face_b": _COUNT} | _RELATION,
    "scans": {"status": _TEXT, "error": _TEXT}
    | dict.fromkeys(["rows", "cols", "faces", "parts", "unknowns"], _COUNT)
    | {"noise": _NUMBER, "unit": _NUMBER}
    | dict.fromkeys(["unit_from", "camera_file", "labels", "device", "stamp", "camera_stamp"], _TEXT),
}
SCHEMAS = {name: pa.schema(_KEY | columns) for name, columns in _COLUMNS.items()}
"""In the order in which a shard's files appear: once a scan has its row, its other rows are there."""


@as_arrow.register
def _(image: RangeImage) -> pa.Table:
    rows, cols = (places.astype(np.int32) for places in np.nonzero(image.valid))
    return pa.table({"row": rows, "col": cols, **dict(zip("xyz", image.points[image.valid].T, strict=True))})


@as_arrow.register
def _(scene: Scene) -> pa.Table:
    return array_table("faces", [(_key(scene.image), scene.face_table)])


@as_arrow.register
def _(structure: Structure) -> pa.Table:
    return array_table("relations", [(_key(structure.scene.image), structure.relation_table)])


@as_arrow.register
def _(detections: Detections) -> pa.Table:
    return pa.Table.from_pylist(detection_rows(_key(detections.image), detections), SCHEMAS["detections"])


@as_arrow.register
def _(found: Detection) -> pa.Table:
    """On its own, it has no place among the objects of its scan."""
    return pa.Table.from_pylist(
        [detection_rows(_key(found.image), [found])[0] | {"object": None}], SCHEMAS["detections"]
    )


def array_table(dataset: str, scans: Sequence[tuple[Key, Array]]) -> pa.Table:
    """The "faces" or the "relations" of some scans, from their structured arrays."""
    keys, arrays = zip(*scans, strict=True)
    owner = np.repeat(np.arange(len(arrays)), [len(array) for array in arrays])
    joined = np.frombuffer(b"".join(array.tobytes() for array in arrays), arrays[0].dtype)
    values = zip(*keys, strict=True)
    columns = {name: pa.array(each, kind).take(owner) for (name, kind), each in zip(_KEY.items(), values, strict=True)}
    return pa.table(columns | (_faces if dataset == "faces" else _relations)(joined), SCHEMAS[dataset])


def detection_rows(key: Key, detections: Iterable[Detection]) -> list[dict[str, Any]]:
    scan = dict(zip(_KEY, key, strict=True))
    return [scan | {"object": number} | _detection(found) for number, found in enumerate(detections, 1)]


def storable(text: str) -> str:
    """Arrow's text is UTF-8, and a file's name need not be."""
    return text.encode(errors="backslashreplace").decode()


def _key(image: RangeImage | None) -> Key:
    if image is None or image.source is None:
        return None, None
    return storable(os.path.abspath(image.source.path)), image.source.index  # noqa: PTH100 (as `batch` names it)


def _faces(faces: Array) -> dict[str, Any]:
    columns = {name: faces[name] for name in ("label", "pixels", "area", "rms", "size")}
    columns |= {f"{name}_{axis}": faces[name][:, k] for name in _VECTORS for k, axis in enumerate("xyz")}
    return columns | {"sense": pa.array(SENSES).take(faces["sense"]), "surface": _SURFACES.take(faces["surface"])}


def _relations(relations: Array) -> dict[str, Any]:
    pairs = {"face_a": relations["faces"][:, 0], "face_b": relations["faces"][:, 1]}
    return pairs | {name: relations[name] for name in _RELATION}


def _detection(found: Detection) -> dict[str, Any]:
    pose = None if found.pose is None else found.pose.ravel().tolist()
    words = {
        name: text and storable(text) for name in ("name", "reason", "runner_up") for text in [getattr(found, name)]
    }
    return found.to_dict() | words | {"pose": pose, "evidence": [storable(str(item)) for item in found.evidence]}
