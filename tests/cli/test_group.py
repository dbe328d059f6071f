import json
from pathlib import Path

import pytest
from grouping_scenes import room_corner
from PIL import Image
from typer.testing import CliRunner

import gpurange as gr
from gpurange.cli import app


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(room_corner()[0].round().astype("u2")).save("room.png")


def run(*arguments, status=0):
    result = CliRunner().invoke(app, ["group", "room.png", "--camera=200,200,119.5,89.5", *arguments])
    assert result.exit_code == status, result.stderr
    return result


def test_it_prints_pairs_and_corners():
    printed = run().stdout
    assert printed.count(" a corner ") == 3
    lines = [line.split() for line in printed.splitlines()]
    assert [float(words[-1][:-1]) for words in lines if "a" in words] == pytest.approx([90] * 3, abs=1)
    assert lines[-3][:2] == ["three-plane", "corner"]
    assert lines[-1][:3] == ["1,", "2,", "3"]
    assert "they are not in line: their planes meet at 90.0°" in run("--explain=2,1").stdout


def test_json_and_files():
    printed = run("--json", "--network=liscano", "--model=room.glb", "--hypergraph=graph.json", "-o", "out").stdout
    record = json.loads(printed, parse_constant=pytest.fail)
    assert (record["network"], record["relations"][0]["faces"]) == ("liscano", [1, 2])
    assert gr.Hypergraph.load("graph.json")["corner", (1, 2)].belief == record["relations"][0]["corner"] > 0.9
    assert Path("room.glb").read_bytes().startswith(b"glTF")
    assert Path("out/room.relations.json").read_text() == printed
    assert {"room.groups.png", "room.labels.png", "room.connections.dot"} < {
        path.name for path in Path("out").iterdir()
    }


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--model=room.stl", "end it in .ply"),
        ("--hypergraph=graph.txt", "end it in .json or .dot"),
        ("--detail=-3", "0 or more"),
        ("--network=none.toml", "cannot be read"),
        ("--explain=1", "two faces"),
        ("--explain=1,9", "not neighbours"),
    ],
)
def test_a_mistake_writes_nothing(option, message):
    assert message in run(option, "-o", "out", status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["room.png"]


def test_a_model_does_not_replace_a_scan():
    Path("empty.ply").write_text("ply")
    assert "would replace the scan" in run("--background=empty.ply", "--model=./empty.ply", status=2).stderr


def test_a_hypergraph_does_not_replace_the_camera_file():
    Path("room.json").write_text(camera := '{"fx": 200, "fy": 200, "cx": 119.5, "cy": 89.5}')
    refused = CliRunner().invoke(app, ["group", "room.png", "--hypergraph=room.json"])
    assert (refused.exit_code, Path("room.json").read_text()) == (2, camera)
    assert "would replace the scan's camera file" in refused.stderr
