"""Every output of a result follows from the one description of its fields."""

import dataclasses
import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import gpurange as gr
from gpurange.archive.rows import SCHEMAS, Rows
from gpurange.cli import app
from gpurange.io.writing import scan_files, write_files
from gpurange.report import descriptions
from gpurange.report.fields import Cell, Column, Description, Facts, Field

VERSION_1_COLUMNS = {
    "faces": "label:int32 sense:string surface:string pixels:int32 area rms centroid_x centroid_y centroid_z "
    "normal_x normal_y normal_z anchor_x anchor_y anchor_z axis_x axis_y axis_z size",
    "detections": "object:int32 name:string reason:string runner_up:string similarity faces:[int32] pixels:int32 "
    "box:[int32] pose:[double] evidence:[string]",
    "relations": "face_a:int32 face_b:int32 corner continuous occlusion angle front:int32",
    "scans": "status:string error:string rows:int32 cols:int32 faces:int32 parts:int32 unknowns:int32 noise unit "
    "unit_from:string camera_file:string labels:string device:string stamp:string camera_stamp:string",
}


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def cards_of(page):
    return json.loads(re.search(r'"application/json">(.*?)</script>', page.read_text("utf-8"))[1])["cards"]


def batch_tables(scene, **found):
    rows = Rows()
    rows.add("scan.tif", 0, gr.Result(scene=scene, **found))
    return rows.tables()


def test_one_entry_adds_a_column_to_every_output_of_a_detection(belt, library, tmp_path, monkeypatch):
    def width(found):
        return int(found.mask.any(0).sum())

    entry = Field(
        "width",
        json=width,
        table=Cell(">width px", width),
        arrow=Column(int),
        card=Facts(lambda found: {"wide": f"{width(found)} px"}),
    )
    monkeypatch.setattr(descriptions.DETECTION, "fields", [*descriptions.DETECTION.fields, entry])
    write_files(scan_files(belt.image, tmp_path / "belt.tif"))
    library.save(tmp_path / "parts.grlib")
    command = "recognize", tmp_path / "belt.tif", "--library", tmp_path / "parts.grlib"
    scene = gr.segment(gr.read(tmp_path / "belt.tif"))
    detections = gr.recognize(scene, library)
    widths = [width(found) for found in detections]
    assert len(set(widths)) == 2

    assert [found.to_dict()["width"] for found in detections] == widths
    assert [found["width"] for found in json.loads(run(*command, "--json"))["detections"]] == widths
    assert detections.to_arrow()["width"].to_pylist() == widths
    assert batch_tables(scene, detections=detections)["detections"]["width"].to_pylist() == widths
    heading, _, *lines = run(*command, "--report", tmp_path / "a.html").splitlines()
    assert heading.endswith("width px")
    assert [int(line.split()[-1]) for line in lines] == widths
    assert [dict(facts)["wide"] for _, facts, _ in cards_of(tmp_path / "a.html")[:2]] == [f"{n} px" for n in widths]
    for html in (detections._repr_html_(), (tmp_path / "a.html").read_text("utf-8")):
        assert ">width px</th>" in html
        assert all(re.search(rf">{n}</td>\s*</tr>", html) for n in widths)


def test_one_entry_stores_a_new_field_of_the_table_of_faces(steps, monkeypatch):
    scene = gr.segment(steps)
    old = scene.face_table
    scene.face_table = np.zeros(len(old), [*old.dtype.descr, ("flatness", float)])
    scene.face_table[list(old.dtype.names)] = old
    scene.face_table["flatness"] = 0.1, 0.2, 0.3
    entry = Field("flatness", arrow=Column(float, after="rms"))
    monkeypatch.setattr(descriptions.FACE, "fields", [*descriptions.FACE.fields, entry])
    for table in (scene.to_arrow(), batch_tables(scene)["faces"]):
        assert table["flatness"].to_pylist() == [0.1, 0.2, 0.3]
        assert table.column_names.index("flatness") == table.column_names.index("rms") + 1


def test_after_moves_an_entry_in_one_output_only():
    description = Description([Field("real", table=Cell("re", after="imag")), Field("imag", table=Cell("im"))])
    assert description.listing([1 + 2j]) == (["im", "re"], [[2, 1]])
    assert list(description.to_dict(1 + 2j)) == ["real", "imag"]


@pytest.mark.parametrize("name", ["Face", "Boundary", "Detection", "Evidence", "Relation", "Group", "Corner"])
def test_no_attribute_of_a_result_is_left_out_of_its_json(name):
    attributes = {field.name for field in dataclasses.fields(getattr(gr, name)) if field.repr}
    assert attributes <= {field.name for field in getattr(descriptions, name.upper()).fields if field.json}


@pytest.mark.parametrize("dataset", VERSION_1_COLUMNS)
def test_the_columns_of_version_1_keep_their_types_and_order(dataset):
    """A column with no type here is a double. New columns may come between them."""
    words = f"path:string index:int32 {VERSION_1_COLUMNS[dataset]}".split()
    expected = {name: kind or "double" for name, _, kind in (word.partition(":") for word in words)}
    stored = {field.name: re.sub(r"list<item: (\w+)>", r"[\1]", str(field.type)) for field in SCHEMAS[dataset]}
    assert [(name, kind) for name, kind in stored.items() if name in expected] == list(expected.items())


def test_the_columns_made_from_arrays_agree_with_the_objects(steps):
    structure = gr.group(steps)
    for face, row in zip(structure.scene.faces, structure.scene.to_arrow().to_pylist(), strict=True):
        assert (row["label"], row["sense"], row["surface"], row["area"]) == (face.label, "planar", "plane", face.area)
        assert (row["normal_x"], row["normal_y"], row["normal_z"]) == face.normal
        assert (row["anchor_x"], row["anchor_y"], row["anchor_z"]) == face.surface.point
    assert len(structure.relations) == 2
    for relation, row in zip(structure.relations, structure.to_arrow().to_pylist(), strict=True):
        assert (row["face_a"], row["face_b"]) == relation.faces
        assert (row["corner"], row["front"] or None) == (relation.corner, relation.front)
