import numpy as np

from gpurange_kernels.runtime import memory


def test_a_block_is_lent_again_only_after_its_last_view_is_gone():
    first = memory.empty((300, 301), np.float32)
    first[:] = 1
    address, view = first.ctypes.data, first[10:20].T
    del first
    second = memory.empty((300, 301), np.float32)
    second[:] = 2
    assert (view == 1).all()
    del view
    occupied = np.zeros((300, 301), np.float32)  # it would take memory that had gone back to the system
    third = memory.empty((301, 300), np.float32)
    assert third.ctypes.data == address != occupied.ctypes.data
    assert (third == 1).all()


def test_idle_memory_is_bounded():
    for size in range(1 << 20, 1 << 25, 1 << 19):
        memory.empty(size, np.uint8)
        assert sum(length * len(shelf) for length, shelf in memory._idle.items()) <= (1 << 27) + (1 << 25)
        assert any(length >= size and shelf for length, shelf in memory._idle.items())
