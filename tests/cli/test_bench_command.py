"""`gpurange bench`. No test here depends on how long anything takes."""

import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from gpurange.benchmark import hardware
from gpurange.cli import app
from gpurange.synthetic import belts
from gpurange_kernels import face_sums
from gpurange_kernels.runtime.device import Device

QUICK = "--seconds=0", "--device=cpu"


def bench(*arguments, status=0):
    result = CliRunner().invoke(app, ["bench", *map(str, arguments)])
    assert result.exit_code == status, (result.stderr, result.exception)
    return result


def test_a_device_that_disagrees_is_not_timed(monkeypatch):
    class Faulty(Device):
        name = "cuda:0"

        def _launch(self, kernel, arguments):
            super()._launch(kernel, arguments)
            if kernel is face_sums.write_faces:
                arguments[-1][1:, 5, 5] += 1  # one pixel, and not in a batch's first frame

    faulty = Faulty()
    monkeypatch.setattr("gpurange.common.devices._gpus.open", lambda index: "absent" if index else faulty)
    monkeypatch.setattr(hardware, "describe", lambda device: {"model": device.name, "copy_gb_per_s": 1})
    result = bench("--sizes=64x48", "--batches=1,2", "--seconds=0", "--json", status=1)
    cpu, gpu = json.loads(result.stdout)["runs"]
    assert (cpu["disagreement"], len(cpu["batches"])) == (None, 2)
    assert (gpu["batches"], gpu["line"]) == ([], None)
    assert "the labels of frame 1 differ, in a batch of 2" in result.stderr


def test_the_command_gives_tables_and_a_plot(tmp_path):
    printed = bench("--sizes=64x48,96x64", "--batches=2", "--stages", "--plot", tmp_path / "plot.png", *QUICK).stdout
    assert printed.count("merge_frames") == 2
    assert all(word in printed for word in ("Numba", "cores", "transfers", "host stages", "p99 ms", "first call"))
    colours = np.asarray(Image.open(tmp_path / "plot.png").convert("RGB"))
    assert (colours == 153).all(axis=2).mean() > 0.01  # the CPU's grey bars: empty axes have almost no such pixel


def test_a_users_scans_are_timed_by_size(tmp_path):
    files = [tmp_path / "a.png", tmp_path / "b.png"]
    for file, depth in zip(files, belts.depth_frames((48, 64), 2).frames, strict=True):
        Image.fromarray(depth).save(file)
    options = "--camera=90,90,31.5,23.5", "--scale=1", "--batches=1,4,9999"
    [run] = json.loads(bench(*files, *options, "--json", *QUICK).stdout)["runs"]
    assert (run["input"], [batch["frames"] for batch in run["batches"]]) == ("64x48", [1, 4])
    for batch in run["batches"]:
        calls = {stage["name"]: stage["calls"] for stage in batch["stages"]}
        assert calls["merge_frames"] == calls["remove_spikes"] == 1
    assert "would replace the scan" in bench(*files, *options, "--plot", files[0], status=2).stderr


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--sizes=640", "--sizes is '640'"),
        ("--sizes=4x4", "--sizes is '4x4'"),
        ("--batches=0", "--batches is '0'"),
        ("--seconds=nan", "--seconds is nan"),
        ("--plot=a.txt", "a.txt: a plot cannot be written"),
        ("--device=tpu", "unknown device 'tpu'"),
    ],
)
def test_a_bad_option_is_named(argument, message):
    assert message in bench(argument, status=2).stderr
