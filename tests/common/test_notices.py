import subprocess
import sys
from pathlib import Path

import pytest

FIRST_RUN = """
import logging, gpurange.common.devices
from gpurange_kernels.runtime.log import announce_compiling
{setup}
for number in range(45):
    announce_compiling(f"kernel_{{number}}", "CPU")
logging.getLogger("gpurange").warning("gpurange: GPU 0 is present but cannot be used")
"""


@pytest.mark.parametrize(("setup", "count"), [("", 4), ("logging.basicConfig()", 46)])
def test_a_first_run_takes_a_few_lines_unless_the_application_logs(setup, count):
    command = [sys.executable, "-c", FIRST_RUN.format(setup=setup)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    lines = done.stderr.splitlines()
    assert len(lines) == count
    assert "compiling" in lines[0]
    assert lines[-1].endswith("gpurange: GPU 0 is present but cannot be used")
