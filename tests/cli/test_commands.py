import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import gpurange as gr
from gpurange.cli import app
from gpurange.synthetic.examples import RULES

CAMERA = "--camera=90,90,47.5,35.5"
HOFFMAN = "--config=hoffman"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    belt = np.random.default_rng(0).normal(600, 0.6, (2, 72, 96))
    belt[1, 20:50, 30:70] -= 80
    for name, depth in zip(("belt.png", "box.png"), belt, strict=True):
        Image.fromarray(depth.round().astype("u2")).save(name)
    return tmp_path


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def answer(*arguments):
    return json.loads(run(*arguments, "--json").stdout, parse_constant=pytest.fail)


def test_segment_prints_a_table_and_says_what_it_assumed():
    Path("camera.txt").write_text("90 0 47.5\n0 90 35.5\n0 0 1")
    result = run("segment", "box.png", HOFFMAN)
    assert [line.split()[:3] for line in result.stdout.splitlines()[2:]] == [[n, "planar", "plane"] for n in "12"]
    pixels, area = map(float, result.stdout.splitlines()[3].split()[3:5])
    assert pixels == pytest.approx(30 * 40, rel=0.15)  # the box's top, 520 mm away
    assert area == pytest.approx(pixels * (520 / 90) ** 2, rel=0.02)
    assert "millimetres are assumed" in result.stderr
    assert "camera.txt" in result.stderr


def test_segment_saves_labels_a_picture_and_what_python_gives():
    record = answer("segment", "box.png", CAMERA, HOFFMAN, "-o", "out/new")
    scene = gr.segment(gr.read("box.png", gr.Pinhole(90, 90, 47.5, 35.5)), config=gr.Config.hoffman())
    assert json.loads(Path("out/new/box.faces.json").read_text()) == record
    assert [(face["area"], face["surface"]["type"]) for face in record["faces"]] == [
        (f.area, "plane") for f in scene.faces
    ]
    assert [boundary["kind"] for boundary in record["boundaries"]] == ["jump"]
    assert gr.Config(**record["config"]) == gr.Config.hoffman()
    assert (record["scan"]["unit"], record["scan"]["unit_from"]) == (1, "assumed")
    with Image.open("out/new/box.labels.png") as labels, Image.open("out/new/box.faces.png") as picture:
        np.testing.assert_array_equal(labels, scene.labels)
        assert (picture.mode, picture.size) == ("RGB", (96, 72))


def test_a_settings_file_and_a_background():
    Path("line.toml").write_text('clustering = "global"\nmin_face_pixels = 60')
    record = answer("segment", "box.png", CAMERA, "--config", "line.toml", "--background", "belt.png", "--scale", "2")
    assert [round(face["centroid"][2], -1) for face in record["faces"]] == [1040]
    assert (record["config"]["min_face_pixels"], record["background"]["path"]) == (60, "belt.png")


def test_a_scan_with_nothing_in_it():
    np.save("none.npy", np.zeros((5, 6), "u2"))
    assert run("segment", "none.npy", CAMERA, HOFFMAN, "-o", "out").stdout == "No faces.\n"
    assert run("recognize", "none.npy", CAMERA, HOFFMAN, "--library=examples", "-o", "out").stdout == "No objects.\n"
    assert answer("info", "none.npy", CAMERA)["valid_share"] == 0
    assert ["valid", "0.0%"] in map(str.split, run("info", "none.npy", CAMERA).stdout.splitlines())


@pytest.mark.parametrize("sensor", [["--size=96,72"], [CAMERA], ["--pitch=0.8,1.1", "--size=90x70"]])
@pytest.mark.parametrize("name", ["scan.png", "scan.tif"])
def test_a_rendered_scan_is_read_with_no_options(sensor, name):
    Path("ball.toml").write_text('[[primitive]]\nshape = "sphere"\nradius = 25')
    run("render", "ball.toml", "-o", name, *sensor)
    points = (image := gr.read(name)).points[image.valid]
    *centre, rest = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], (points**2).sum(1))[0]
    assert np.sqrt(rest + np.dot(centre, centre)) == pytest.approx(25, abs=0.01)
    assert (points.mean(0) - centre) @ image.pose[:3, 2] < -10  # its near side


def test_recognize_names_a_rendered_part_and_prints_its_name_as_text():
    run("render", "wedge", "-o", "wedge.png")
    record = answer("recognize", "wedge.png", "--library", "examples", HOFFMAN, "-o", "out")
    assert [found["name"] for found in record["detections"]] == ["wedge"]
    assert {path.name for path in Path("out").iterdir()} == {
        f"wedge.{ending}" for ending in ("labels.png", "faces.png", "detections.png", "detections.json")
    }

    rules = RULES.read_text().replace('"wedge"', "NAME").replace("wedge =", "NAME =")
    Path("odd.toml").write_text(rules.replace("NAME", '"[bold]x[/red]\\u001b[2J"'))
    for command in (["recognize", "wedge.png", "--library", "odd.toml", HOFFMAN], ["info", "odd.toml"]):
        assert "[bold]x[/red]\\x1b[2J" in run(*command).stdout


def test_demo_writes_scans_that_the_other_commands_take():
    result = run("demo", HOFFMAN, "-o", "demo")
    assert "11 of 11 came out right" in result.stdout
    parts = ("--library", "demo/parts.grlib", "--checks", "demo/checks.toml", "--tolerance", "0.4")
    assert "bore is 20." in run("inspect", "demo/inspection.png", *parts, status=3).stdout
    with Image.open("demo/overview.png") as overview:
        assert np.asarray(overview).std() > 20
    saved = json.loads(Path("demo/cup.detections.json").read_text())
    again = answer("recognize", "demo/cup.png", "--library", "demo/example-rules.toml", HOFFMAN)
    assert (
        [found["name"] for found in again["detections"]] == [found["name"] for found in saved["detections"]] == ["cup"]
    )


def test_info_on_a_scan_a_library_and_the_installation():
    record = answer("info", "belt.png", CAMERA)
    assert (record["cols"], record["rows"], record["valid_share"], record["unit_from"]) == (96, 72, 1, "assumed")
    assert record["extent"]["z"] == pytest.approx([598, 602], abs=1.1)
    assert record["pitch"] == pytest.approx([600 / 90] * 2, rel=0.06)
    noise = gr.measure_noise(gr.read("belt.png", gr.Pinhole(90, 90, 47.5, 35.5)))
    assert record["noise"] == {"sigma": noise.sigma, "step": noise.step}
    assert "1 mm (assumed)" in run("info", "belt.png", CAMERA).stdout
    assert "cup" in answer("info", "examples")["objects"]
    assert answer("info")["extras"].items() >= {"ply": True, "batch": True}.items()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["segment", "[red]absent.png"], "[red]absent.png: it cannot be opened"),
        (["segment", "box.png"], "box.png: it has no camera"),
        (["segment", "box.png", "--camera=1,2,3"], "fx,fy,cx,cy"),
        (["segment", "box.png", "--camera=absent.json"], "absent.json"),
        (["segment", "box.png", "--pitch=1;2"], "--pitch"),
        (["segment", "box.png", CAMERA, "--scale=0"], "scale"),
        (["segment", "box.png", CAMERA, "--scale=much"], "--scale"),
        (["segment", "box.png", CAMERA, "--index=1"], "no scan at index 1"),
        (["segment", "box.png", CAMERA, "--config=absent.toml"], "absent.toml"),
        (["segment", "box.png", CAMERA, "--device=tpu"], "tpu"),
        (["segment", "box.png", CAMERA, "--device=cuda:99"], "cuda:99"),
        (["segment", "box.png", CAMERA, "-o", "belt.png/out"], "belt.png: it is a file"),
        (["recognize", "box.png", CAMERA], "--library"),
        (["recognize", "box.png", CAMERA, "--library=belt.png"], "belt.png"),
        (["render", "cupp", "-o", "a.png"], "did you mean 'cup'"),
        (["render", "cup", "-o", "a.jpg"], "a.jpg"),
        (["render", "cup", "-o", "a.png", "--size=0,5"], "no pixels"),
        (["render", "cup", "-o", "a.png", "--noise=-1"], "noise"),
    ],
)
def test_a_mistake_is_a_message_status_2_and_no_output(arguments, cause, folder):
    result = run(*arguments, *["-o", "out"] * ("-o" not in arguments), status=2)
    assert cause in result.stderr
    assert result.stdout == ""
    assert sorted(path.name for path in folder.iterdir()) == ["belt.png", "box.png"]


def test_help_loads_neither_numpy_nor_the_report_package():
    program = (
        "import sys; from gpurange.cli import app; app(['--help'], standalone_mode=False);"
        "assert not {'numpy', 'gpurange.report', 'rich.progress'} & set(sys.modules)"
    )
    assert "recognize" in subprocess.check_output([sys.executable, "-c", program], text=True)


def test_the_package_runs_as_a_module():
    command = [sys.executable, "-m", "gpurange", "segment", "--camera"]
    result = subprocess.run(command, cwd=Path(gr.__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 2
    assert "--camera" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("segment", "absent.png", "-o", "locked/new"),
        ("segment", "absent.png", "--report", "locked/a.html"),
        ("group", "absent.png", "--model", "locked/a.ply"),
        ("teach", "absent.stl", "-o", "locked/a.grlib"),
    ],
)
def test_a_read_only_folder_is_refused_before_the_work(arguments, monkeypatch):
    Path("locked").mkdir()
    access = os.access  # permissions do not bind root, who may be running the tests
    monkeypatch.setattr(os, "access", lambda path, mode: access(path, mode) and not (mode and path == Path("locked")))
    assert "locked: you cannot write in this folder" in run(*arguments, status=2).stderr


def test_a_region_chooses_the_objects():
    command = "recognize", "box.png", CAMERA, "--library=examples"
    assert len(answer(*command, "--region=-100,-100,500,100,100,inf")["detections"]) == 1
    assert answer(*command, "--region=150,-100,500,400,100,inf")["detections"] == []
    assert "six numbers" in run(*command, "--region=1,2,3", status=2).stderr
