"""From continuous pairs to groups of any size."""

import numpy as np

from gpurange.grouping.face_sets import Groups, Pairs
from gpurange.grouping.parameters import CONNECTED, MAX_JOIN_OFFSET
from gpurange_kernels.runtime.language import Array


def find_groups(pairs: Pairs, continuous: Array) -> Groups:
    """Join the surest pairs first. A join is refused if it would put two planes in one group, as a sliver that lies
    on both might, or a flight of steps that are each too small to notice."""
    planes, sure = pairs.planes, np.flatnonzero(continuous >= CONNECTED)
    smaller = np.minimum(pairs.a.pixels, pairs.b.pixels)[sure]
    group_of = list(range(len(planes)))
    members, links = {face: [face] for face in group_of}, {face: list[int]() for face in group_of}
    fitted = {face: planes[face : face + 1] for face in np.unique(pairs.faces[sure] - 1).tolist()}
    for row in sure[np.lexsort((-smaller, -continuous[sure].round(2)))].tolist():
        small, large = sorted((group_of[label - 1] for label in pairs.faces[row]), key=lambda g: fitted[g].pixels[0])
        alone = len(members[small]) == len(members[large]) == 1
        if small == large or (not alone and fitted[large].offset(np.array([0]), fitted[small])[0] > MAX_JOIN_OFFSET):
            continue
        fitted[large] = fitted[large].followed_by(fitted[small]).merged()
        for face in members[small]:
            group_of[face] = large
        members[large] += members.pop(small)
        links[large] += [*links.pop(small), row]
    groups = sorted((group for group in members if links[group]), key=lambda group: -fitted[group].pixels[0])
    faces = [tuple(sorted(face + 1 for face in members[group])) for group in groups]
    return Groups(planes[:0].followed_by(*(fitted[group] for group in groups)), faces, [links[g] for g in groups])
