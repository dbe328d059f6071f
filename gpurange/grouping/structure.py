"""What `group` returns."""

from dataclasses import dataclass, field

import numpy as np

from gpurange.common.extras import require
from gpurange.common.lazy import lazy
from gpurange.common.presentation import Tabular
from gpurange.geometry.surfaces import Plane
from gpurange.grouping.beliefs import Beliefs
from gpurange.grouping.hyperedges import status_of
from gpurange.grouping.hypergraph import Doubt, Hypergraph
from gpurange.grouping.model import Model
from gpurange.grouping.network import RELATIONS
from gpurange.grouping.parameters import CONNECTED, UNKNOWN
from gpurange.grouping.wording import meeting_angle
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array, Vector

RELATION = np.dtype(
    [
        ("faces", np.int32, 2),  # labels, the lower first
        ("corner", float),
        ("continuous", float),
        ("occlusion", float),
        ("angle", float),  # degrees between the normals
        ("front", np.int32),  # the label of the face in front, where they are a jump apart; otherwise 0
    ]
)


@dataclass(slots=True, unsafe_hash=True)  # frozen ones take four times as long to make, and a room has hundreds
class Relation:
    """Two neighbouring faces, and the beliefs, from 0 to 1, in how they belong together.

    Attributes
    ----------
    faces : (int, int)
        Their labels, the lower first.
    corner : float
        The belief that they meet at an angle, even if the line in which they meet is hidden.
    continuous : float
        The belief that they are pieces of one plane.
    occlusion : float
        The belief that one is in front of the other and they do not meet.
    angle : float
        Degrees between their normals.
    meeting_angle : float
        Degrees at which their planes meet, which is 180 less `angle`: 135 for the walls of an octagonal room.
    front : int or None
        The label of the face in front, if any part of their border is a jump.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> heights = -abs(np.indices((60, 80))[1] - 39.5)  # a roof
    >>> structure = gr.group(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1))
    >>> (ridge,) = structure.relations
    >>> round(ridge.corner), round(ridge.continuous), round(ridge.angle)
    (1, 0, 90)
    """

    faces: tuple[int, int]
    corner: float
    continuous: float
    occlusion: float
    angle: float
    front: int | None
    _beliefs: Beliefs = field(repr=False, compare=False)
    _row: int = field(repr=False, compare=False)

    def __repr__(self) -> str:
        beliefs = ", ".join(f"{name} {getattr(self, name):.2f}" for name in RELATIONS)
        return f"<Relation {self.faces}: {self.status}; {beliefs}; meeting at {self.meeting_angle:.1f}°>"

    @property
    def meeting_angle(self) -> float:
        return meeting_angle(self.angle)

    @property
    def status(self) -> str:
        """ "connected", "unknown" or "unconnected"."""
        return status_of(max(self.corner, self.continuous))

    @property
    def beliefs(self) -> dict[str, float]:
        """In every formation over pairs that the network declares."""
        formations = self._beliefs.network.formations.values()
        return {f.name: float(self._beliefs.of(f.name)[self._row]) for f in formations if f.over == "pair"}

    def doubts(self, formation: str) -> list[Doubt]:
        """The evidence that holds down one belief, each as its `certainty` and in `words`, the weakest first."""
        return self._beliefs.hypergraph.doubts(formation, self.faces)

    def explain(self, formation: str | None = None) -> str:
        """The evidence that holds down one belief, or each of the three."""
        names = [formation] if formation else [name for name in RELATIONS if name in self._beliefs.network.formations]
        return "\n".join(self._beliefs.hypergraph.explain(name, self.faces) for name in names)


@dataclass(frozen=True)
class Group:
    """The faces that are pieces of one plane.

    Attributes
    ----------
    faces : tuple of int
        Their labels, rising.
    belief : float
        From 0 to 1, that all of them are one surface; 1 for a single face.
    plane : Plane
        Fitted to them all.
    area : float
        The sum of their areas, in square millimetres.
    rms : float
        The distance of their points from the plane, in millimetres.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> heights = np.zeros((60, 80))
    >>> heights[:, 35:45] = np.nan  # a plate, cut in two by a strip with no returns
    >>> (plate,) = gr.group(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1)).groups
    >>> plate.faces
    (1, 2)
    """

    faces: tuple[int, ...]
    belief: float
    plane: Plane
    area: float
    rms: float

    def __repr__(self) -> str:
        return f"<Group {self.faces}: belief {self.belief:.2f}, {self.area:.0f} mm², rms {self.rms:.2g} mm>"


@dataclass(frozen=True)
class Corner:
    """Three faces that meet in a point.

    Attributes
    ----------
    faces : (int, int, int)
        Their labels, rising.
    belief : float
        From 0 to 1, that they meet.
    point : (float, float, float)
        Where their planes meet, in millimetres in the input's frame.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> y, x = np.indices((80, 80)) - 40.0
    >>> heights = 50 + np.min([x, y - x / 2, -y - x / 2], axis=0)  # a pyramid with three sides
    >>> (apex,) = gr.group(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1)).corners
    >>> apex.faces, round(apex.point[2])
    ((1, 2, 3), 50)
    """

    faces: tuple[int, int, int]
    belief: float
    point: Vector


class Structure(Tabular):
    """How the faces of a scene belong together, as `group` finds it. Millimetres and degrees, in the input's frame.

    Attributes
    ----------
    scene : Scene
        The segmented scan, whose labels name the faces.
    network : Network
        The formations that were looked for.
    detail : float
        The millimetres of relief that were overlooked.
    relations, groups, corners, labels, hypergraph
        The results, each computed when it is first asked for.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> heights = -abs(np.indices((60, 80))[1] - 39.5)  # a roof
    >>> structure = gr.group(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1))
    >>> len(structure.relations), len(structure.groups), len(structure.corners)
    (1, 2, 0)
    """

    def __init__(self, scene: Scene, beliefs: Beliefs) -> None:
        self.scene, self.network, self.detail = scene, beliefs.network, beliefs.pairs.detail
        self.relation_table: Array = np.empty(len(beliefs.pairs), RELATION)
        """`relations` as a structured array."""
        for name in RELATION.names or ():
            self.relation_table[name] = beliefs.of_pairs(name) if name in RELATIONS else getattr(beliefs.pairs, name)
        self._beliefs = beliefs

    def __repr__(self) -> str:
        return f"<Structure: {len(self.scene.face_table)} faces, {len(self.relation_table)} relations>"

    @lazy
    def relations(self) -> tuple[Relation, ...]:
        """One for each pair of neighbours, in the order of their labels."""
        columns = (self.relation_table[name].tolist() for name in RELATION.names or ())
        return tuple(
            Relation((a, b), corner, continuous, occlusion, angle, front or None, self._beliefs, row)
            for row, ((a, b), corner, continuous, occlusion, angle, front) in enumerate(zip(*columns, strict=True))
        )

    @lazy
    def groups(self) -> tuple[Group, ...]:
        """Every flat surface, in one piece or several, the largest in the image first."""
        faces, planes = self._beliefs.surfaces
        beliefs, joined = np.ones(len(faces)), len(self._beliefs.groups)
        if joined:
            declared = "surface" in self.network.formations
            beliefs[:joined] = self._beliefs.of("surface") if declared else self._beliefs.of_links("continuous")
        columns = (column.tolist() for column in (beliefs, planes.centroid, planes.normal, planes.area, planes.rms))
        groups = [
            Group(labels, belief, Plane(tuple(point), tuple(normal)), area, rms)
            for labels, belief, point, normal, area, rms in zip(faces, *columns, strict=True)
        ]
        return tuple(groups[row] for row in np.argsort(-planes.pixels, kind="stable"))

    @lazy
    def corners(self) -> tuple[Corner, ...]:
        """The three-plane corners with a belief of 0.2 or more."""
        if "three_plane_corner" not in self.network.formations:
            return ()
        beliefs, triples = self._beliefs.of("three_plane_corner"), self._beliefs.triples
        columns = (column[beliefs >= UNKNOWN].tolist() for column in (triples.faces, beliefs, triples.vertex))
        return tuple(Corner(tuple(faces), belief, tuple(point)) for faces, belief, point in zip(*columns, strict=True))

    @lazy
    def labels(self) -> Array:
        """`scene.labels`, with every face of a group under the group's lowest label."""
        lowest = np.arange(len(self.scene.face_table) + 1, dtype=np.int32)
        for faces in self._beliefs.groups.faces:
            lowest[list(faces)] = faces[0]
        return lowest[self.scene.labels]

    @property
    def hypergraph(self) -> Hypergraph:
        """Every formation that was weighed, with its evidence."""
        return self._beliefs.hypergraph

    def model(self) -> Model:
        """The surfaces as a mesh: continuous pieces joined, and corners extended to where their planes meet."""
        require("shapely", "a model", "model")
        from gpurange.grouping.modelling import build_model

        sure_corners = [corner.faces for corner in self.corners if corner.belief >= CONNECTED]
        return build_model(self.scene, self._beliefs, sure_corners)
