"""What compatibility functions are given: the pairs, triples and groups of faces, as arrays with a row each."""

from dataclasses import dataclass

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.grouping.planes import Planes, quadratic_form
from gpurange_kernels.runtime.language import Array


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

    @lazy
    def by_size(self) -> tuple[Array, Array]:
        """The rows, among the scene's faces, of the larger and of the smaller face in the image."""
        larger, smaller = np.where(self.a.pixels >= self.b.pixels, self.faces.T, self.faces.T[::-1]) - 1
        return larger, smaller

    @lazy
    def step(self) -> Array:
        """The rms distance of the smaller face from the larger's plane, in millimetres."""
        larger, smaller = (self.planes[rows] for rows in self.by_size)
        of_centroid = np.vecdot(larger.normal, smaller.centroid - larger.centroid)
        return np.sqrt(of_centroid**2 + np.abs(quadratic_form(smaller.covariance, larger.normal)))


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

    @lazy
    def reach(self) -> Array:
        """Millimetres from the vertex to the farthest of the three centroids."""
        return np.linalg.norm(self.vertex[:, None] - self.planes.centroid[self.faces - 1], axis=2).max(1)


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
    """Where each row's two or three planes meet, by least squares. Of many such points, the nearest to the faces."""
    normals, centroids = planes.normal[rows], planes.centroid[rows]
    middle = centroids.mean(1)
    offsets = np.vecdot(normals, centroids - middle[:, None])  # each plane is normal · (x - middle) = offset
    return middle + np.vecdot(np.linalg.pinv(normals), offsets[:, None])


def find_triples(pairs: Pairs) -> Triples:
    """The triangles of the graph of neighbours."""
    row_to_higher: list[dict[int, int]] = [{} for _ in range(len(pairs.planes) + 1)]
    for row, (a, b) in enumerate(pairs.faces.tolist()):
        row_to_higher[a][b] = row
    faces, rows = [], []
    for row, (a, b) in enumerate(pairs.faces.tolist()):
        for c in sorted(row_to_higher[a].keys() & row_to_higher[b].keys()):
            faces.append((a, b, c))
            rows.append((row, row_to_higher[a][c], row_to_higher[b][c]))
    return Triples(pairs.planes, np.array(faces, np.int64).reshape(-1, 3), np.array(rows, np.int64).reshape(-1, 3))
