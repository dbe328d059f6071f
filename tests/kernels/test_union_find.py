import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gpurange_kernels.runtime.device import host
from gpurange_kernels.union_find import find_root, unite


@host
def roots_of(count, pairs):
    parents = np.arange(count)
    for i in range(len(pairs)):
        unite(parents, pairs[i, 0], pairs[i, 1])
    return np.array([find_root(parents, node) for node in range(count)])


def test_each_set_is_named_by_its_lowest_node():
    pairs = np.random.default_rng(0).integers(0, 300, (180, 2))
    count, sets = connected_components(coo_array((np.ones(len(pairs)), pairs.T), shape=(300, 300)), directed=False)
    assert 50 < count < 200
    np.testing.assert_array_equal(roots_of(300, pairs), np.unique(sets, return_index=True)[1][sets])
