"""A command whose output cannot be written says so, and leaves nothing behind."""

import os
import subprocess
import sys

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")


def _command(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "gpurange", *map(str, arguments), "--device", "cpu"]
    return subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, **options)


def _allow_no_bytes():
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


def test_standard_output():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = _command("info", "examples", "--json", stdout=full)
    assert (done.returncode, done.stderr) == (1, "error: [Errno 28] No space left on device\n")


def test_result_files(box_depth, tmp_path):
    np.save(scan := tmp_path / "scan.npy", box_depth(0))
    options = ["--camera", "90,90,31.5,23.5", "--scale", "1", "-o", tmp_path / "out"]
    done = _command("segment", scan, *options, stdout=subprocess.PIPE, preexec_fn=_allow_no_bytes)
    assert done.returncode == 2
    assert "File too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list((tmp_path / "out").iterdir())
