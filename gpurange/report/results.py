"""Whole results as records and as tables, put together from the descriptions of their parts."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpurange.report.descriptions import BOUNDARY, CORNER, FACE, GROUP, RELATION
from gpurange.report.fields import Listing
from gpurange.report.records import Record, version
from gpurange.report.scan_statistics import scan_record

if TYPE_CHECKING:
    from gpurange.grouping.structure import Group, Relation, Structure
    from gpurange.recognition.detection import Detection
    from gpurange.segmentation.scene import Scene

_LEAST_OCCLUSION = 0.2  # the belief from which one is listed and drawn


def scene_record(scene: "Scene", detections: Sequence["Detection"] | None = None) -> Record:
    record: Record = {
        "version": version(),
        "scan": scan_record(scene.image),
        "config": dataclasses.asdict(scene.config),
        "faces": [FACE.to_dict(face) for face in scene.faces],
        "boundaries": [BOUNDARY.to_dict(boundary) for boundary in scene.boundaries],
    }
    if detections is not None:
        record["detections"] = [found.to_dict() for found in detections]
    return record


def structure_record(structure: "Structure") -> Record:
    """What grouping adds to the record of its scene."""
    return {
        "network": structure.network.name,
        "detail": structure.detail,
        "relations": [RELATION.to_dict(relation) for relation in structure.relations],
        "groups": [GROUP.to_dict(group) for group in structure.groups],
        "corners": [CORNER.to_dict(corner) for corner in structure.corners],
    }


def structure_listings(structure: "Structure") -> list[Listing]:
    """Of its relations, groups and corners, those that have rows."""
    listings = [
        RELATION.listing(listed_relations(structure)),
        GROUP.listing(joined_groups(structure)),
        CORNER.listing(structure.corners),
    ]
    return [listing for listing in listings if listing.rows]


def listed_relations(structure: "Structure") -> list["Relation"]:
    """The doubtful pairs, the connected ones, and then the occlusions; of each, those of large faces first."""
    pixels, order = structure.scene.face_table["pixels"].tolist(), ("unknown", "connected", "unconnected")
    pairs = [pair for pair in structure.relations if pair.status != "unconnected" or pair.occlusion >= _LEAST_OCCLUSION]
    return sorted(pairs, key=lambda pair: (order.index(pair.status), -min(pixels[label - 1] for label in pair.faces)))


def joined_groups(structure: "Structure") -> list["Group"]:
    return [group for group in structure.groups if len(group.faces) > 1]
