"""Which triangles of a mesh meet, and how sharply."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpurange.geometry.meshes import Mesh, triangle_areas
from gpurange_kernels.runtime.language import Array


class Topology:
    """The edges of a welded mesh that have a triangle on both sides. The triangles may be wound either way.

    Attributes
    ----------
    pairs : (edges, 2)
        The triangles on the two sides.
    ends : (edges, 2)
        The vertices.
    bends : (edges,)
        Radians between the two triangles' planes, up to a right angle.
    edge_lengths : (edges,)
    areas : (triangles,)
    """

    def __init__(self, mesh: Mesh) -> None:
        # List each triangle's three sides. Sorted by their vertices, the sides that make one edge are neighbours.
        # trimesh's `face_adjacency` would leave out edges with more than two triangles: all of a two-sided mesh's.
        ends = np.sort(np.stack([mesh.triangles, np.roll(mesh.triangles, -1, 1)], 2).reshape(-1, 2)).astype(np.int64)
        keys = ends[:, 0] << 32 | ends[:, 1]
        order = np.argsort(keys, kind="stable")
        shared = np.flatnonzero(np.diff(keys[order]) == 0)
        self.pairs, self.ends = np.column_stack([order[shared], order[shared + 1]]) // 3, ends[order[shared]]
        self._edges_of = np.full(mesh.triangles.shape, -1)
        self._edges_of.flat[order[shared]] = self._edges_of.flat[order[shared + 1]] = np.arange(len(shared))
        self.edge_lengths = np.linalg.norm(np.subtract(*mesh.vertices[self.ends.T]), axis=1)
        self.bends = np.arccos(np.minimum(np.abs(np.vecdot(*mesh.normals[self.pairs.T])), 1))
        self.areas = triangle_areas(mesh.vertices[mesh.triangles])

    def edges_of(self, triangles: Array) -> tuple[Array, Array]:
        """The edges between two of these triangles, and those between one of them and another."""
        edges, counts = np.unique(self._edges_of[triangles], return_counts=True)
        return edges[(counts > 1) & (edges >= 0)], edges[(counts == 1) & (edges >= 0)]

    def components(self, edges: Array) -> Array:
        """A label for each triangle, which is the same for those that the chosen edges join."""
        return component_labels(self.pairs[edges], len(self.areas))

    def connected(self, seed: int, triangles: Array) -> Array:
        """Of some triangles in ascending order, those that are connected to the seed, if it is among them."""
        if seed not in triangles:
            return triangles[:0]
        labels = component_labels(np.searchsorted(triangles, self.pairs[self.edges_of(triangles)[0]]), len(triangles))
        return triangles[labels == labels[np.searchsorted(triangles, seed)]]


def component_labels(pairs: Array, count: int) -> Array:
    """The connected component of each of `count` nodes, of which these (n, 2) pairs are linked."""
    links = sparse.coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), (count, count))
    return connected_components(links, directed=False)[1]
