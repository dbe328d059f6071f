"""Inspection through each interface that a line or an archive uses."""

import datetime
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from typer.testing import CliRunner

import gpurange as gr
from gpurange.cli import app
from gpurange.io.writing import scan_files, write_files

PLATE = """
[[primitive]]
shape = "box"
size = [60, 40, 10]
at = [0, 0, 5]

[[primitive]]
shape = "cylinder"
radius = 7
height = 30
at = [-12, 0, 5]
cut = true
"""
CHECKS = '[[check]]\nname = "=bore"\npart = "plate"\nmeasure = "diameter"\nfaces = [[-5, 0, 5]]\ntolerance = 0.3\n'
PITCH, DENT = 0.5, 1.5


def heights(seed, *, dented=False, present=True):
    """The plate on a belt, seen from above, with its middle at x = 50.2 and y = 44.9."""
    row, col = np.indices((180, 200))
    x, y = col * PITCH - 50.2, (179 - row) * PITCH - 44.9
    top = 10.0 * present * ((abs(x) < 30) & (abs(y) < 20) & (np.hypot(x + 12, y) > 7))
    return top - DENT * dented * (np.hypot(x - 15, y - 5) < 3) + np.random.default_rng(seed).normal(0, 0.03, x.shape)


def image(values):
    return gr.RangeImage.from_height(values, pitch=(PITCH, PITCH), scale=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspection")
    (folder / "plate.toml").write_text(PLATE)
    (folder / "checks.toml").write_text(CHECKS)
    scans = {"good": heights(0), "dented": heights(1, dented=True), "empty": heights(2, present=False)}
    for name, values in scans.items():
        write_files(scan_files(image(values), folder / "scans" / f"{name}.tif"))
    gr.teach({"plate": folder / "plate.toml"}, like=image(scans["empty"])).save(folder / "parts.grlib")
    return folder


@pytest.fixture(autouse=True)
def _inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def run(command):
    return CliRunner().invoke(app, [*command.split(), "--library", "parts.grlib"], catch_exceptions=False)


@pytest.mark.parametrize(
    ("scan", "status", "words"), [("good", 0, "pass"), ("dented", 3, "-1.5"), ("empty", 3, "No obj")]
)
def test_the_status_is_3_unless_there_is_a_part_and_it_passes(scan, status, words):
    done = run(f"inspect scans/{scan}.tif --tolerance 0.5")
    assert (done.exit_code, words in done.stdout) == (status, True), done.stdout


def test_the_json_has_the_defects_and_the_measurements():
    done = run("inspect scans/dented.tif --tolerance 0.5 --checks checks.toml --json")
    [part] = json.loads(done.stdout)["detections"]
    [defect], [bore] = part["defects"], part["measurements"]
    assert (part["name"], part["verdict"], bore["name"], bore["verdict"]) == ("plate", "fail", "=bore", "pass")
    assert (defect["depth"], *defect["centroid"][:2], bore["value"]) == pytest.approx((-DENT, 65.2, 49.9, 14), abs=0.25)


def test_the_table_gives_no_negative_limit_for_a_flatness(tmp_path):
    flat = tmp_path / "flat.toml"
    flat.write_text('[[check]]\nname = "top"\nmeasure = "flatness"\nfaces = [[15, 0, 10]]\ntolerance = 0.2\n')
    assert " 0.000 to 0.200 " in run(f"inspect scans/good.tif --checks {flat}").stdout


def test_the_listed_features_are_a_checks_file_that_a_good_part_does_not_fail(tmp_path):
    listed = CliRunner().invoke(app, ["info", "parts.grlib", "--features"], catch_exceptions=False)
    (tmp_path / "features.toml").write_text(listed.stdout)
    [part] = gr.inspect(image(heights(0)), gr.Library.load("parts.grlib"), checks=tmp_path / "features.toml")
    assert [one.nominal for one in part.measurements.values() if one.measure == "diameter"] == [pytest.approx(14, 0.01)]
    assert part.verdict != "fail"


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("inspect scans/good.tif --checks absent.toml", "absent.toml"),
        ("inspect scans", "give it to batch"),
        ("inspect scans/good.tif --tolerance -1", "tolerance"),
        ("batch scans -o unused --inspect --checks absent.toml", "absent.toml"),
        ("batch scans -o unused --tolerance 1", "--inspect"),
        ("watch absent", "not a folder"),
    ],
)
def test_a_mistake_is_refused_before_any_work(folder, command, why):
    done = run(command)
    assert (done.exit_code, why in done.stderr, (folder / "unused").exists()) == (2, True, False), done.stderr


def test_a_pipeline_gives_what_inspect_gives():
    library, images = gr.Library.load("parts.grlib"), [image(heights(n, dented=n % 2)) for n in range(4)]
    with gr.Pipeline(library, inspect=True, tolerance=0.5, checks="checks.toml", threads=2) as line:
        found = [result.detections[0].to_dict() for result in line.map(images)]
    assert [part["verdict"] for part in found] == ["pass", "fail"] * 2
    assert found == [gr.inspect(one, library, tolerance=0.5, checks="checks.toml")[0].to_dict() for one in images]


def test_following_a_belt_inspects_each_part_once():
    belt = np.vstack([heights(n, dented=n == 1) for n in range(3)])
    with gr.Pipeline(gr.Library.load("parts.grlib"), inspect=True, tolerance=0.5) as line:
        parts = list(line.follow(map(image, np.split(belt, 20)), max_length=80))
    assert [(part.verdict, part.rows.start // 180) for part in parts] == [("pass", 0), ("fail", 1), ("pass", 2)]
    assert len(parts[1].to_dict()["defects"]) == 1


def test_batch_stores_verdicts_defects_and_measurements(tmp_path):
    os.utime("scans/dented.tif", (1e9, 1e9))
    local = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **local) as cluster, Client(cluster, set_as_default=False) as client:
        options = {"library": "parts.grlib", "inspect": True, "checks": "checks.toml", "scheduler": client}
        summaries = [gr.batch("scans", tmp_path, tolerance=0.5, **options) for _ in range(2)]
        with pytest.raises(gr.InputError, match=r"inspect tolerance was 0\.5"):
            gr.batch("scans", tmp_path, tolerance=2, **options)
    assert [(one.reused, one.verdicts) for one in summaries] == [(n, {"pass": 1, "fail": 1}) for n in (0, 3)]
    parts, defects, sizes = (pd.read_parquet(tmp_path / name) for name in ("detections", "defects", "measurements"))
    [dent] = defects.merge(parts, on=["path", "index", "object", "name", "time"], suffixes=("", "_part")).itertuples()
    assert (dent.verdict, dent.time) == ("fail", datetime.datetime.fromtimestamp(1e9, datetime.UTC))
    assert (dent.depth, dent.x, dent.x_part, dent.y_part) == pytest.approx((-DENT, 65.2, 50.2, 44.9), abs=0.3)
    assert 0 <= dent.mismatch < 0.1
    assert list(sizes.check) == ["=bore"] * 2
    assert ((sizes.lower_limit < sizes.value) & (sizes.value < sizes.upper_limit)).all()
    alone = gr.inspect(gr.read("scans/dented.tif"), gr.Library.load("parts.grlib"), tolerance=0.5, checks="checks.toml")
    stored = parts[parts.verdict == "fail"].reset_index(drop=True)
    pd.testing.assert_frame_equal(alone.to_arrow().to_pandas(), stored)


@pytest.mark.skipif(sys.platform == "win32", reason="SIGTERM")
def test_watch_serves_a_slow_writer_and_outlives_a_bad_file(folder, tmp_path):
    arguments = f"watch {tmp_path} --library parts.grlib --inspect --tolerance 0.5 --pitch {PITCH} --scale 1 --settle 1"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [sys.executable, "-m", "gpurange", *arguments.split()]
    (tmp_path / "bad.png").write_text("not a scan")
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as watching:
        try:
            lines = [json.loads(watching.stdout.readline())]
            content = (folder / "scans/dented.tif").read_bytes()
            with (tmp_path / "slow.tif").open("wb", buffering=0) as file:
                file.write(content[: len(content) // 2])
                time.sleep(1.5 if sys.platform == "linux" else 0.1)  # only Linux tells that the file is still open
                file.write(content[len(content) // 2 :])
            lines.append(json.loads(watching.stdout.readline()))
            watching.send_signal(signal.SIGTERM)
            assert (watching.stdout.read(), watching.wait(60)) == (b"", 0)
        finally:
            watching.kill()
    assert [(line["path"], line["status"]) for line in lines] == [
        (str(tmp_path / "bad.png"), "error"),
        (str(tmp_path / "slow.tif"), "ok"),
    ]
    assert [part["verdict"] for part in lines[1]["detections"]] == ["fail"]
