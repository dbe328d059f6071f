"""From continuous pairs to groups of any size."""

import numpy as np

from gpurange.grouping.face_sets import Groups, Pairs
from gpurange.grouping.parameters import CONNECTED, MAX_JOIN_OFFSET
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.union_find import Forest, find_root, unite


@host
def _find_root(parents: Forest, node: int) -> int:
    return find_root(parents, node)


@host
def _unite(parents: Forest, first: int, second: int) -> None:
    unite(parents, first, second)


def find_groups(pairs: Pairs, continuous: Array) -> Groups:
    """Join the surest pairs first, as in Kruskal's algorithm, so that each group's links are a tree.

    A join is refused if it would put two planes in one group, as a sliver that lies on both might, or a flight of
    steps that are each too small to notice.
    """
    sure = np.flatnonzero(continuous >= CONNECTED)
    smaller_face = np.minimum(pairs.a.pixels, pairs.b.pixels)[sure]
    order = sure[np.lexsort((-smaller_face, -continuous[sure].round(2)))]  # of equally sure pairs, the larger first

    # Each group's plane and links are kept under its root.
    parents = np.arange(len(pairs.planes))
    planes = {face: pairs.planes[face : face + 1] for face in np.unique(pairs.faces[sure] - 1).tolist()}
    links: dict[int, list[int]] = {face: [] for face in planes}
    for row in order.tolist():
        roots = [_find_root(parents, label - 1) for label in pairs.faces[row].tolist()]
        small, large = sorted(roots, key=lambda root: planes[root].pixels[0])
        if small == large:
            continue
        already_judged = not links[small] and not links[large]  # two single faces: the pair's belief covers them
        if already_judged or planes[large].offset(np.array([0]), planes[small])[0] <= MAX_JOIN_OFFSET:
            _unite(parents, small, large)
            root = _find_root(parents, large)
            planes[root] = planes.pop(large).followed_by(planes.pop(small)).merged()
            links[root] = [*links.pop(large), *links.pop(small), row]

    roots = sorted((root for root in links if links[root]), key=lambda root: (-planes[root].pixels[0], root))
    return Groups(
        planes=pairs.planes[:0].followed_by(*(planes[root] for root in roots)),
        faces=[tuple(np.unique(pairs.faces[links[root]]).tolist()) for root in roots],
        links=[links[root] for root in roots],
    )
