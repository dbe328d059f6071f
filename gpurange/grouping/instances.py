"""What compatibility functions are given: the pairs, triples and groups of faces, as arrays with a row each."""

from dataclasses import dataclass

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.contours import Contours
from gpurange.grouping import adjacency, gaps
from gpurange.grouping.planes import Planes, levels, viewing
from gpurange.grouping.sight import Sight
from gpurange.segmentation.pairs import distinct_pairs
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array

_REACH = 4.0  # how far a face casts its rays, in square roots of the pixels that it would cover face on
_FORESHORTENED = 0.25  # the least cosine allowed for in that


@dataclass(frozen=True)
class Pairs:
    """Neighbouring faces. Lengths of outline are in pixels; gaps are in millimetres, and infinite if no ray applies."""

    planes: Planes
    """Of all the scene's faces."""
    faces: Array
    """(n, 2) labels, the lower first, sorted."""
    detail: float
    seam: Array
    """The length of outline along which the two face each other, with no other face between."""
    meeting: Array
    """The length along which their surfaces meet, or would if they were extended."""
    jump: Array
    """The length along which one lies in front of the other."""
    front: Array
    """The label of the face that is in front along more of it, or 0."""
    gap_area: Array
    """The 3-D area between them, in square millimetres."""
    seen_gap: Array
    meeting_gap: Array
    hidden_gap: Array
    """The width of the gap along the seam, where they meet, and where nearer things hide a plane that both are on."""

    def __len__(self) -> int:
        return len(self.faces)

    @lazy
    def a(self) -> Planes:
        return self.planes[self.faces[:, 0] - 1]

    @lazy
    def b(self) -> Planes:
        return self.planes[self.faces[:, 1] - 1]

    @lazy
    def angle(self) -> Array:
        """Degrees between the normals."""
        return np.degrees(np.arccos(np.clip(np.vecdot(self.a.normal, self.b.normal), -1, 1)))


@dataclass(frozen=True)
class Triples:
    """Three faces that are all neighbours."""

    planes: Planes
    faces: Array
    """(n, 3) labels, rising."""
    pairs: Array
    """(n, 3) the rows of the pairs: first and second face, first and third, second and third."""

    def __len__(self) -> int:
        return len(self.faces)

    @lazy
    def vertex(self) -> Array:
        """(n, 3) where the planes meet."""
        return meeting_points(self.planes, self.faces - 1)


@dataclass(frozen=True)
class Groups:
    """Sets of faces that continue each other, the largest first. A face on its own is in none."""

    planes: Planes
    """A row for each group."""
    faces: list[tuple[int, ...]]
    links: list[list[int]]
    """The rows of the pairs that join each group: a tree."""

    def __len__(self) -> int:
        return len(self.faces)


def meeting_points(planes: Planes, rows: Array) -> Array:
    """Of (n, 3) rows of planes. Where they have no one point in common, it is the best that is nearest to them."""
    normals, centroids = planes.normal[rows], planes.centroid[rows]
    middle = centroids.mean(1)
    return middle + np.vecdot(np.linalg.pinv(normals), np.vecdot(normals, centroids - middle[:, None])[:, None])


def find_pairs(
    scene: Scene, sight: Sight, contours: Contours, planes: Planes, detail: float, look_behind: bool
) -> Pairs:
    found = _cast(scene, sight, contours, planes, detail, look_behind)
    ends = found[:, [adjacency.FROM, adjacency.TO]].astype(np.int64)
    faces, row = distinct_pairs(ends)
    faces, both = faces.astype(np.int32), np.zeros((2, len(faces), adjacency.COLUMNS))
    cells = ((ends[:, 0] > ends[:, 1]) * len(faces) + row)[:, None] * adjacency.COLUMNS + np.arange(adjacency.COLUMNS)
    np.add.at(both.reshape(-1), cells.ravel(), found.ravel())
    sums, ways = both.sum(0).T, np.count_nonzero(both[..., adjacency.SEEN], axis=0)
    leads = both[..., adjacency.IN_FRONT] + both[::-1, :, adjacency.BEHIND]
    front = np.where(leads.any(0), np.where(leads[0] >= leads[1], faces[:, 0], faces[:, 1]), 0)
    seam, meeting, jump = np.array([sums[adjacency.SEEN], sums[adjacency.ALONG], leads.sum(0)]) / np.maximum(ways, 1)
    seen, met, hidden = (_ratio(sums[at], sums[at + 1]) for at in (adjacency.SEEN, adjacency.MET, adjacency.HIDDEN))
    return Pairs(
        planes, faces, detail, seam, meeting, jump, front, _ratio(sums[adjacency.GAP_AREA], ways), seen, met, hidden
    )


def find_triples(pairs: Pairs) -> Triples:
    above: list[dict[int, int]] = [{} for _ in range(len(pairs.planes) + 1)]
    for row, (a, b) in enumerate(pairs.faces.tolist()):
        above[a][b] = row
    found = [
        (a, b, c, row, above[a][c], above[b][c])
        for row, (a, b) in enumerate(pairs.faces.tolist())
        for c in sorted(above[a].keys() & above[b].keys())
    ]
    table = np.array(found, np.int64).reshape(-1, 6)
    return Triples(pairs.planes, table[:, :3], table[:, 3:])


def _cast(scene: Scene, sight: Sight, contours: Contours, planes: Planes, detail: float, look_behind: bool) -> Array:
    noise, (distance, facing) = scene.noise, viewing(scene, planes.centroid, planes.normal)
    faces = np.empty((len(planes), gaps.FACE_COLUMNS))
    faces[:, gaps.LEVEL : gaps.LEVEL + 3] = levels(scene, planes.centroid, planes.normal)
    faces[:, gaps.NORMAL : gaps.NORMAL + 3] = planes.normal
    rough = np.where(planes.flat, np.fmax(planes.noise, planes.rms), planes.noise)
    faces[:, gaps.NOISE] = rough / facing / distance**noise.power
    faces[:, gaps.FLAT], faces[:, gaps.REACH] = (
        planes.flat,
        _REACH * np.sqrt(planes.pixels / facing.clip(_FORESHORTENED)),
    )
    sensor = sight.central, noise.power, noise.pitch / (noise.distance or 1.0), detail
    return adjacency.cast_rays(sight, contours, faces, sensor, look_behind)


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.full(len(top), np.inf), where=bottom > 0)
