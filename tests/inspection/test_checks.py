"""Checks files, and the features of a mesh that they refer to."""

import tomllib

import numpy as np
import pytest
from inspection_scenes import CAMERA, box, library, mesh, plate, rod, scan_one

import gpurange as gr
from gpurange.geometry.solids import Primitive
from gpurange.inspection.checks import read_checks
from gpurange.inspection.starting_checks import starting_checks

GOOD = {"name": '"bore"', "part": '"plate"', "measure": '"diameter"', "faces": "[[-13, 6, 4]]", "tolerance": "0.2"}


def _text(**changes):
    return "[[check]]\n" + "".join(f"{key} = {value}\n" for key, value in (GOOD | changes).items() if value)


def _read(tmp_path, text, taught=None):
    (tmp_path / "checks.toml").write_text(text, encoding="utf-8")
    return read_checks(tmp_path / "checks.toml", taught or library())


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"measure": '"diametre"'}, "measure", "did you mean 'diameter'"),
        ({"part": '"plat"'}, "part", "did you mean 'plate'"),
        ({"part": None}, "part", "is missing"),
        ({"tolerence": "1"}, "tolerence", "did you mean 'tolerance'"),
        ({"tolerance": None}, "tolerance", "is missing"),
        ({"tolerance": "-0.2"}, "tolerance", "positive"),
        ({"tolerance": "nan"}, "tolerance", "positive"),
        ({"tolerance": "[0, 0]"}, "tolerance", "room between"),
        ({"tolerance": "[0.1, 0.2, 0.3]"}, "tolerance", "below, above"),
        ({"nominal": '"ten"'}, "nominal", "finite number"),
        ({"nominal": "-10"}, "nominal", "0 or more"),
        ({"faces": "[-13, 6, 4]"}, "faces", "list of points"),
        ({"faces": "[[-13, 6, inf]]"}, "faces", "list of points"),
        ({"faces": "[[-13, 6, 4], [0, 0, 8]]"}, "faces", "one point"),
        ({"faces": "[[-18, 6, 4]]"}, "faces", "5 mm from the part"),
        ({"faces": "[[-13, 6, 8]]"}, "faces", "on an edge"),
        ({"faces": "[[0, 10, 8]]"}, "faces", "names a plane"),
        ({"measure": '"flatness"'}, "faces", "names a cylinder"),
        ({"measure": '"distance"'}, "faces", "two points"),
        ({"measure": '"distance"', "faces": "[[0, 10, 8], [5, 10, 8]]"}, "faces", "one face twice"),
        ({"measure": '"distance"', "faces": "[[0, 10, 8], [-30, 0, 6.54]]"}, "faces", "20° to each other"),
        ({"part": '"flange"', "faces": "[[9, 0.2, 5.5]]"}, "faces", "neither a plane nor a cylinder"),
        ({"name": '"first"'}, "name", "earlier check"),
    ],
)
def test_a_mistake_is_reported_with_its_check_and_field(tmp_path, changes, field, words):
    with pytest.raises(gr.InputError, match=rf"checks.toml: check 2 \(\w+\): field '{field}' .*{words}"):
        _read(tmp_path, _text(name='"first"') + _text(**changes))


def test_a_nominal_is_the_cads_unless_it_is_given_and_a_file_may_come_from_windows(tmp_path):
    text = "\ufeff" + (_text() + _text(name='"other"', nominal="10.1")).replace("\n", "\r\n")
    assert [check.nominal for check in _read(tmp_path, text)["plate"]] == [10, 10.1]


def test_an_edited_file_is_read_again(tmp_path):
    assert [_read(tmp_path, _text(tolerance=value))["plate"][0].tolerance for value in ("0.2", "0.3")] == [0.2, 0.3]


def test_the_listing_is_a_checks_file_with_each_feature_once(tmp_path):
    checks = _read(tmp_path, starting_checks(library()))

    def diameters(part):
        return sorted(
            (one.name[:4], one.nominal, len(one.features)) for one in checks[part] if one.measure == "diameter"
        )

    assert diameters("plate") == [("boss", 12, 1), ("hole", 10, 1)]
    assert diameters("flange") == [("boss", 56, 1), ("hole", 6, 4), ("hole", 16, 1)]
    assert sum(check.measure == "flatness" for check in checks["plate"]) == 10
    assert sum(check.measure == "flatness" for check in checks["flange"]) == 2


def test_features_end_where_they_run_smoothly_into_others_however_the_mesh_is_wound(tmp_path):
    slot = [rod(8, (-12, 0), -1, 9, cut=True), rod(8, (2, 0), -1, 9, cut=True), box((-12, -4, -1), (2, 4, 9), cut=True)]
    slanted = Primitive("cylinder", (6, 6, 40), (3, 3), (18, 8, 4), (20, 0, 0), cut=True)
    shape = mesh(
        box((-25, -16, 0), (25, 16, 8)),
        *slot,
        slanted,
        rod(10, (16, -8), 4, 14),
        box((20.9, -16, 8), (25, 0, 15), cut=True),
    )
    flipped = np.random.default_rng(0).random(len(shape.triangles))[:, None] < 0.5
    taught = gr.teach(
        {'a "slot"': gr.Mesh(shape.vertices, np.where(flipped, shape.triangles[:, ::-1], shape.triangles))}
    )
    (checks,) = _read(tmp_path, text := starting_checks(taught), taught).values()
    found = sorted((check.name[:4], check.nominal) for check in checks if check.measure == "diameter")
    assert found == [("boss", 10), ("hole", 6), ("hole", 8), ("hole", 8)]
    assert tomllib.loads(text)["check"][0]["part"] == 'a "slot"'
    (width,) = _read(
        tmp_path, _text(part=None, measure='"distance"', faces="[[-5, 4, 4], [-5, -4, 4]]"), taught
    ).popitem()[1]
    assert width.nominal == 8


def test_checks_need_a_part_that_was_taught_from_cad(tmp_path):
    taught = gr.teach({"plate": [scan_one(CAMERA, plate())[0]]}, device="cpu")
    with pytest.raises(gr.InputError, match=r"field 'part' .* taught from scans"):
        _read(tmp_path, _text(), taught)
    with pytest.raises(gr.InputError, match="no part that was taught from CAD"):
        starting_checks(taught)
