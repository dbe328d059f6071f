import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gpurange_kernels.union_find import connected_groups


def test_groups_equal_scipys():
    pairs = np.random.default_rng(0).integers(0, 300, (180, 2))
    count, expected = connected_components(coo_array((np.ones(len(pairs)), pairs.T), shape=(300, 300)), directed=False)
    assert 50 < count < 200
    np.testing.assert_array_equal(connected_groups(300, pairs), expected)
