"""The list from which a second process compiles `segment`. Run this file with Python to write the list anew."""

import os
import subprocess
import sys

import pytest

import gpurange as gr
from gpurange.segmentation.pipeline import BUILD_LIST
from gpurange.synthetic.warm_up import scans_of_shapes
from gpurange_kernels.runtime.build_lists import compile_line, list_builds
from gpurange_kernels.runtime.second_core import cores
from gpurange_kernels.runtime.targets import cpu

MODULE = """
from typing import NamedTuple
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import cells

class Pair(NamedTuple):
    numbers: object
    step: float

def first(numbers):
    for _, _, i in cells(1, 1, numbers.shape[0]):
        numbers[i] = i

@host
def last(pair):
    return pair.numbers[2] * pair.step
"""
SCRIPT = """
import logging, pathlib, time
import numpy as np
from gpurange_kernels.runtime import second_core
from gpurange_kernels.runtime.device import CPU
import stages

logging.basicConfig()
second_core.register(pathlib.Path("builds.txt"))
CPU.run(stages.first, numbers := np.zeros(3, np.int32))
while not list(pathlib.Path().rglob("last-*.nbc")):
    time.sleep(0.05)
print(stages.last(stages.Pair(numbers, 1.5)))
"""
BUILDS = """stages:first [('<i4', 1)]
stages:last [{'stages:Pair': [('<i4', 1), 0.0]}]
stages:renamed_since [0]
"""


def _builds_of_segment():
    depth_frame = scans_of_shapes()[0].image
    return list_builds(lambda: gr.segment(depth_frame, device="cpu").boundary_table)


def test_the_list_is_nearly_up_to_date():
    """A line that is missing or out of date only costs time."""
    needed, listed = set(_builds_of_segment().splitlines()), set(BUILD_LIST.read_text().splitlines())
    assert len(needed ^ listed) <= len(needed) / 5, f"write it anew: python {__file__}"


def test_a_listed_build_is_the_one_that_the_call_needs():
    lines = _builds_of_segment().splitlines()
    before = sum(len(build.overloads) for build in cpu._entry_points.values())
    for line in lines:
        compile_line(line)
    assert sum(len(build.overloads) for build in cpu._entry_points.values()) == before


@pytest.mark.skipif(cores() < 2, reason="there is no second core")
def test_another_process_compiles_the_rest_of_the_list(tmp_path):
    (tmp_path / "stages.py").write_text(MODULE)
    (tmp_path / "builds.txt").write_text(BUILDS)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    place = {"env": environment, "cwd": tmp_path}
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=120, **place)
    assert done.stdout == "3.0\n", done.stderr
    assert "compiling first" in done.stderr
    assert "compiling last" not in done.stderr


if __name__ == "__main__":
    BUILD_LIST.write_text(_builds_of_segment())
