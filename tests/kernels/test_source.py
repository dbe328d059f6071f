import gc
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import language_cases

from gpurange_kernels.runtime.targets import source


def test_a_thread_can_read_a_kernel_while_another_does():
    def read():
        return source.syntax_tree(language_cases.visit).name

    this_thread = threading.current_thread()
    others = []

    # Finalizers release the GIL now and then; this does so in the middle of a tree.
    def let_another_thread_read(phase, info):
        if threading.current_thread() is this_thread:
            others.append(pool.submit(read))
            wait(others[-1:], timeout=0.005)

    thresholds = gc.get_threshold()
    with ThreadPoolExecutor(1) as pool:
        read()  # the file itself is parsed only once
        gc.set_threshold(10, 10**6, 10**6)
        gc.callbacks.append(let_another_thread_read)
        try:
            assert read() == "visit"
        finally:
            gc.callbacks.remove(let_another_thread_read)
            gc.set_threshold(*thresholds)
    assert {other.result() for other in others} == {"visit"}
