"""The files in which a result is saved."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpurange.errors import InputError
from gpurange.image import RangeImage
from gpurange.io.writing import encode, encode_labels
from gpurange.report.inspection_fields import inspections_among
from gpurange.report.inspection_pictures import inspection_picture, scale_limit, with_scale
from gpurange.report.pictures import detection_picture, face_picture, region_picture
from gpurange.report.records import Record, to_json
from gpurange.report.viewport import Viewport
from gpurange_kernels.runtime.language import Array

if TYPE_CHECKING:
    from gpurange.grouping.structure import Structure
    from gpurange.recognition.detection import Detection
    from gpurange.segmentation.scene import Scene


def check_report_path(path: Path) -> None:
    """Before the work rather than after it. The ending also keeps a mistyped name from replacing a scan."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is a web page; end its name in .html")
    if path.is_dir() or any(folder.is_file() for folder in path.parents):
        raise InputError(f"{path}: it is a folder, or lies within a file; give another name for the report")


def stem_of(record: Record) -> str:
    """What the names of a scan's result files begin with."""
    stem, index = Path(record["scan"]["path"]).absolute().stem, record["scan"]["index"]
    return f"{stem}.{index}" if index else stem


def result_files(
    folder: Path, stem: str, scene: "Scene", record: Record, detections: Sequence["Detection"] | None = None
) -> dict[Path, bytes]:
    suffix, labels = encode_labels(scene.labels)
    files = {f"labels{suffix}": labels, "faces.png": encode(face_picture(scene, Viewport.of(scene.image)), ".png")}
    if detections is not None:
        files["detections.png"] = encode(objects_picture(scene.image, detections), ".png")
    files["faces.json" if detections is None else "detections.json"] = to_json(record).encode()
    return {folder / f"{stem}.{ending}": content for ending, content in files.items()}


def objects_picture(image: RangeImage, detections: Sequence["Detection"]) -> Array:
    """The named objects or, if they were inspected, their deviation above its scale."""
    if parts := inspections_among(detections):
        limit = scale_limit(parts)
        return with_scale(inspection_picture(image, parts, Viewport.of(image), limit), limit)
    return detection_picture(image, detections, Viewport.of(image))


def structure_files(folder: Path, stem: str, structure: "Structure", record: Record) -> dict[Path, bytes]:
    """What grouping adds to the `result_files` of its scene."""
    files = {
        "groups.png": encode(
            region_picture(structure.scene, structure.labels, Viewport.of(structure.scene.image)), ".png"
        ),
        "relations.json": to_json(record).encode(),
        "connections.dot": structure.hypergraph.connections_to_dot().encode(),
    }
    return {folder / f"{stem}.{ending}": content for ending, content in files.items()}
