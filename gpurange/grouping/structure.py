"""What `group` returns."""

from dataclasses import dataclass, field

import numpy as np

from gpurange.common.extras import require
from gpurange.common.lazy import lazy
from gpurange.common.presentation import Tabular
from gpurange.geometry.surfaces import Plane
from gpurange.grouping.beliefs import Beliefs
from gpurange.grouping.hypergraph import UNKNOWN, Hypergraph, status_of
from gpurange.grouping.model import Model
from gpurange.grouping.network import RELATIONS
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
    """Two neighbouring faces, and the beliefs, from 0 to 1, in how they belong together."""

    faces: tuple[int, int]
    corner: float
    continuous: float
    occlusion: float
    """That one is in front of the other and they do not meet."""
    angle: float
    """Degrees between their normals."""
    front: int | None
    """The label of the face in front, if any part of their border is a jump."""
    _beliefs: Beliefs = field(repr=False, compare=False)
    _row: int = field(repr=False, compare=False)

    def __repr__(self) -> str:
        beliefs = ", ".join(f"{name} {getattr(self, name):.2f}" for name in RELATIONS)
        return f"<Relation {self.faces}: {self.status}; {beliefs}; {self.angle:.1f}°>"

    @property
    def status(self) -> str:
        """ "connected", "unknown" or "unconnected"."""
        return status_of(max(self.corner, self.continuous))

    @property
    def beliefs(self) -> dict[str, float]:
        """In every formation over pairs that the network declares."""
        formations = self._beliefs.network.formations.values()
        return {f.name: float(self._beliefs.of(f.name)[self._row]) for f in formations if f.over == "pair"}

    def explain(self, formation: str | None = None) -> str:
        """The evidence that holds down one belief, or each of the three."""
        names = [formation] if formation else [name for name in RELATIONS if name in self._beliefs.network.formations]
        return "\n".join(self._beliefs.hypergraph.explain(name, self.faces) for name in names)


@dataclass(frozen=True)
class Group:
    """The faces that are pieces of one plane."""

    faces: tuple[int, ...]
    belief: float
    """That all of them are; 1 for a single face."""
    plane: Plane
    area: float
    rms: float

    def __repr__(self) -> str:
        return f"<Group {self.faces}: belief {self.belief:.2f}, {self.area:.0f} mm², rms {self.rms:.2g} mm>"


@dataclass(frozen=True)
class Corner:
    """Three faces that meet in a point."""

    faces: tuple[int, int, int]
    belief: float
    point: Vector


class Structure(Tabular):
    """How the faces of a scene belong together. Millimetres and degrees, in the input's frame."""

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
        return self._beliefs.hypergraph

    def model(self) -> Model:
        """The surfaces as a mesh: continuous pieces joined, and corners extended to where their planes meet."""
        require("shapely", "a model", "model")
        from gpurange.grouping.modelling import build_model

        return build_model(self.scene, self._beliefs, self.corners)
