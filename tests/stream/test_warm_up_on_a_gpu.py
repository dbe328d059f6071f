"""CuPy compiles kernels of its own, as for strided copies. A Pipeline's warm-up must reach those too."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import gpurange as gr
from gpurange.synthetic import belts, parts

frames = belts.depth_frames((120, 160), 3)
scans = [frames.image(index) for index in range(3)]
scans.append(gr.RangeImage.from_depth(frames.frames[0], gr.Pinhole(150, 150, 80, 60), scale=frames.sensor.step))
library = gr.teach({"part": parts.stepped_parts()["part-0"]}, like=scans[0], device="cpu")
with gr.Pipeline(library, device="cuda", threads=1) as line:
    from cupy.cuda import compiler

    compiler._kernel_cache_backend.load = None  # CuPy calls it for each kernel that is new to the process
    for result in [line.process(scans[0]), *line.map(scans)]:
        if result.error:
            raise result.error
"""


@pytest.mark.gpu
def test_no_kernel_is_built_after_the_start():
    """In a new process, which has built none for other tests."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)
