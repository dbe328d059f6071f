import json

import numpy as np
import trimesh
from typer.testing import CliRunner

import gpurange as gr
from gpurange.cli import app

VIEW = "--pitch=0.5", "--size=180,180", "--noise=0.05"


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def named(scan):
    found = json.loads(run("recognize", scan, "--library=parts.grlib", "--json").stdout)["detections"]
    return [(one["name"], one["pose"] is not None) for one in found]


def test_teach_from_a_mesh_then_add_a_part_from_scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cad").mkdir()
    trimesh.creation.box((50, 30, 16)).export("cad/brick.stl")
    trimesh.creation.cone(20, 45).export("cone.obj")
    run("render", "cad/brick.stl", "-o", "brick.tif", "--rotate=30,25,10", *VIEW)
    for path, turn in (("cone/a.tif", 0), ("other.tif", 70)):
        run("render", "cone.obj", "-o", path, f"--rotate=130,0,{turn}", *VIEW)

    taught = run("teach", "cad", "--like=brick.tif", "-o", "parts.grlib")
    assert "millimetres are assumed" in taught.stderr
    assert "Studying brick (1 of 1)" in taught.stderr
    assert "4 poses look the same" in taught.stdout
    assert (named("brick.tif"), named("other.tif")) == ([("brick", True)], [(None, False)])
    assert "mismatch" in run("recognize", "brick.tif", "--library=parts.grlib").stdout

    before = (tmp_path / "parts.grlib").read_bytes()
    assert "--add" in run("teach", "cone", "-o", "parts.grlib", status=2).stderr
    assert "absent.stl" in run("teach", "absent.stl", "-o", "parts.grlib", "--replace", status=2).stderr
    assert (tmp_path / "parts.grlib").read_bytes() == before

    run("teach", "cone", "-o", "parts.grlib", "--add")
    assert (named("brick.tif"), named("other.tif")) == ([("brick", True)], [("cone", True)])
    assert "if a planar face (area" in run("info", "parts.grlib").stdout


def test_a_mesh_in_inches_asks_for_its_scale_and_each_note_is_given_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.stl", "b.stl"):
        trimesh.creation.box((4, 2, 1)).export(name)
    np.save("belt.npy", np.random.default_rng(0).normal(0, 0.05, (64, 64)))
    said = run("teach", "a.stl", "b.stl", "--like=belt.npy", "--pitch=1", "-o", "a.grlib", status=2).stderr
    assert "part a: its file states no unit, and in millimetres it would be 4 mm or 4 pixels long" in said
    assert said.count("assumed for such meshes") == 1


def test_a_scan_saved_as_a_list_of_points_can_be_taught(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trimesh.creation.cone(20, 45).export("cone.obj")
    for path, turn in (("a.tif", 0), ("other.tif", 70)):
        run("render", "cone.obj", "-o", path, f"--rotate=130,0,{turn}", *VIEW)
    image = gr.read("a.tif")
    trimesh.PointCloud(image.points[image.valid] / 1000).export("cone.ply")
    run("teach", "cone.ply", "-o", "parts.grlib")
    assert named("other.tif") == [("cone", True)]
