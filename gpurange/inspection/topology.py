"""Which triangles of a mesh meet, and how sharply."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpurange.geometry.meshes import Mesh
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
    """

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        ends = np.sort(np.stack([mesh.triangles, np.roll(mesh.triangles, -1, 1)], 2).reshape(-1, 2)).astype(np.int64)
        keys = ends[:, 0] << 32 | ends[:, 1]
        order = np.argsort(keys, kind="stable")
        shared = np.flatnonzero(np.diff(keys[order]) == 0)
        self.pairs, self.ends = np.column_stack([order[shared], order[shared + 1]]) // 3, ends[order[shared]]
        self.edge_lengths = np.linalg.norm(np.subtract(*mesh.vertices[self.ends.T]), axis=1)
        self.bends = np.arccos(np.minimum(np.abs(np.vecdot(*mesh.normals[self.pairs.T])), 1))
        a, b, c = mesh.vertices[mesh.triangles.T]
        self.areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2

    def components(self, edges: Array) -> Array:
        """A label for each triangle, which is the same for those that the chosen edges join."""
        first, second = self.pairs[edges].T
        links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (len(self.areas),) * 2)
        return connected_components(links, directed=False)[1]
