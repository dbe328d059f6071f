"""The belief graph as nodes and links. A page lays them over its picture; a notebook's has them drawn in."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial.distance import cdist

from gpurange.report import lettering
from gpurange.report.painting import Colour, borders
from gpurange.report.pictures import region_picture
from gpurange.report.results import listed_relations
from gpurange.report.viewport import Viewport
from gpurange.report.wording import leading_belief
from gpurange_kernels.runtime.language import Array

if TYPE_CHECKING:
    from gpurange.grouping.structure import Structure

LINK_COLOURS: dict[str, Colour] = {"corner": (255, 150, 40), "continuous": (60, 225, 130), "occlusion": (90, 180, 255)}
_MOST_NUMBERS = 2000
_NUMBER_ROOM = 2.0  # font sizes that a face's number needs; the page's style sheet has the same
_BACKDROP_BRIGHTNESS = 0.62


class Node(NamedTuple):
    """A face's place in a picture, in the picture's pixels."""

    label: int
    x: float
    y: float
    room: float
    """How large its number can be before it meets that of a larger face, or dwarfs its own."""


class Link(NamedTuple):
    kind: str
    """A key of `LINK_COLOURS`."""
    doubtful: bool
    first: Node
    second: Node
    """Of an occlusion, the face behind."""


def face_nodes(labels: Array) -> dict[int, Node]:
    """For the largest faces in a label image, the pixel that lies deepest inside each."""
    depth = ndimage.distance_transform_cdt(np.pad(~borders(labels), 1))[1:-1, 1:-1]
    sizes, windows = np.bincount(labels.ravel())[1:], ndimage.find_objects(labels)
    largest = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_NUMBERS)]
    places = np.zeros((len(largest), 2))
    for place, index in zip(places, largest, strict=True):
        rows, cols = window = windows[index]
        own_depth = np.where(labels[window] == index + 1, depth[window], -1)
        deepest = np.argwhere(own_depth == own_depth.max())
        row, col = deepest[len(deepest) // 2]
        place[:] = cols.start + col + 0.5, rows.start + row + 0.5
    is_larger = np.tri(len(places), k=-1, dtype=bool)
    to_larger = cdist(places, places, "chebyshev").min(1, where=is_larger, initial=np.inf)
    rooms = np.minimum(to_larger, 1.5 * np.sqrt(sizes[largest])).round(1)
    nodes = map(Node, (largest + 1).tolist(), places[:, 0].tolist(), places[:, 1].tolist(), rooms.tolist())
    return {node.label: node for node in nodes}


def links_of(structure: "Structure", nodes: dict[int, Node]) -> list[Link]:
    """One for each listed pair of those faces. The doubtful ones come last, to be drawn on top."""
    links = []
    for relation in reversed(listed_relations(structure)):
        first, second = sorted(relation.faces, key=lambda label: label != relation.front)
        if first in nodes and second in nodes:
            links.append(Link(leading_belief(relation)[0], relation.status == "unknown", nodes[first], nodes[second]))
    return links


def backdrop(structure: "Structure", view: Viewport) -> Array:
    """Each surface in one colour, dark enough for the links to stand out."""
    return (region_picture(structure.scene, structure.labels, view) * np.float32(_BACKDROP_BRIGHTNESS)).astype(np.uint8)


def belief_picture(structure: "Structure", view: Viewport) -> Array:
    """The numbered faces and their links. A doubtful link is faint, and an occlusion has a dot at its front end."""
    picture, nodes = Image.fromarray(backdrop(structure, view)), face_nodes(view.sample(structure.scene.labels))
    pen, size = ImageDraw.Draw(picture, "RGBA"), max(round(math.sqrt(math.prod(view.shape)) / 42), 11)
    for kind, doubtful, first, second in links_of(structure, nodes):
        colour = (*LINK_COLOURS[kind], 110 if doubtful else 255)
        pen.line([first.x, first.y, second.x, second.y], colour, max(size // (14 if kind == "occlusion" else 6), 1))
        if kind == "occlusion":
            pen.circle((0.8 * first.x + 0.2 * second.x, 0.8 * first.y + 0.2 * second.y), size / 6, colour)
    for node in nodes.values():
        if node.room >= _NUMBER_ROOM * size:
            lettering.write(picture, (node.x, node.y), str(node.label), size)
    return np.asarray(picture)
