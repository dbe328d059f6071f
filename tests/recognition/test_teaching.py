"""What teaching learns, from which sources, and the file that it is kept in."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gpurange as gr
from gpurange.recognition.evidence import weigh
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.measuring import largest_faces
from gpurange.recognition.rules import Rule
from gpurange.recognition.teaching.induction import _choose, _without_repeats

STORED = Path(__file__).with_name("data") / "format-1.grlib"


def names(detections):
    return [found.name for found in detections]


@pytest.mark.parametrize("name", ["crank", "bush", "shim"])
def test_the_rules_alone_rank_the_right_part_first(cell, library, name):
    for yaw in (15, 140):
        foreground = Foreground(gr.segment(cell.scan((name, 0, 0, yaw), seed=yaw)[0]))
        assert library.names[weigh(largest_faces(foreground, *foreground.regions), library).ranking[0]] == name


def test_the_rules_use_primitives_and_give_major_evidence_to_one_part(library):
    radii = [rule.face["radius"] for rule in library.rules if "radius" in rule.face and rule.weights.get("bush") == 1]
    assert any(low < true < high for low, high in radii for true in (7, 13, 20))
    assert (library.weights == 1).sum(0).max() == 1
    assert " cylinder (area " in library.describe()


def test_two_conditions_that_are_each_shared_make_a_conjunction():
    rules = [Rule(name, 0, {}, silhouette={name: (10, 20)}) for name in ("span", "perimeter")]
    fired = np.array([[1, 1, 1, 1, 0, 0], [1, 1, 0, 0, 1, 1]], bool)  # only the first of three parts shows both
    chosen = _choose(rules, fired, np.repeat(np.arange(3), 2), 0)
    assert [(rule.silhouette, rule.also) for rule in chosen if rule.also] == [(rules[0].silhouette, (rules[1],))]


def test_rules_that_say_nearly_the_same_become_one():
    rules = [
        Rule("size", 0, {}, silhouette={"span": span}) for span in [(100, 114), (104, 118), (130, 148), (101, 115)]
    ]
    shown = np.array([[True, False]] * 3 + [[True, True]])  # the last is also another part's
    spans = [rule.silhouette["span"] for rule in _without_repeats(rules, shown)]
    assert spans == [(100, 118), (130, 148), (101, 115)]


def test_an_untidy_open_mesh(cell):
    """Unwelded, wound at random, with a side missing, and with a stray vertex and an empty triangle."""
    mesh, random = cell.mesh("crank"), np.random.default_rng(0)
    corners = random.permuted(mesh.triangles[mesh.normals[:, 2] > -0.9], axis=1)
    vertices = np.vstack([mesh.vertices[corners].reshape(-1, 3), [np.nan] * 3, [1e6] * 3])
    triangles = np.vstack([np.arange(corners.size).reshape(-1, 3), [0, 0, 1], [0, 1, corners.size]])
    image, (pose,) = cell.scan(("crank", 0, 0, 200))
    (found,) = gr.recognize(image, gr.teach({"crank": gr.Mesh(vertices, triangles)}, like=image))
    assert cell.error("crank", found.pose, pose) < 0.7


@pytest.mark.parametrize("belt", [True, False])
def test_sample_scans_alone(cell, belt):
    samples = [cell.scan(("crank", 0, 0, yaw), belt=belt) for yaw in (0, 180)]
    library = gr.teach({"crank": [image for image, _ in samples]})
    image, (pose,) = cell.scan(("crank", 10, -5, 130), belt=belt, seed=1)
    (found,) = gr.recognize(image, library)
    assert cell.error("crank", found.pose @ samples[found.sample][1][0], pose) < 1
    for stranger in ("block", cell.mesh("crank", (1, -1, 1)), cell.mesh("crank", 1.1)):
        assert names(gr.recognize(cell.scan((stranger, 0, 0, 130), belt=belt)[0], library)) == [None]


def test_a_part_is_added_to_a_saved_library(cell, library, tmp_path):
    library.save(tmp_path / "parts.grlib")
    lines, left = [], cell.mesh("crank", (1, -1, 1))
    more = gr.teach({"left": left}, library=gr.Library.load(tmp_path / "parts.grlib"), progress=lines.append)
    assert more.names == (*library.names, "left")
    assert set(library.lookalikes) <= set(more.lookalikes)
    assert "left" in lines[0]
    assert names(gr.recognize(cell.scan((left, -45, 0, 20), ("crank", 45, 0, 20))[0], more)) in (
        ["left", "crank"],
        ["crank", "left"],
    )
    assert more.sha256 != library.sha256


def test_saving_and_loading_change_nothing(cell, library, tmp_path):
    library.save(tmp_path / "parts.grlib")
    loaded, image = gr.Library.load(tmp_path / "parts.grlib"), cell.scan(("bush", 0, 0, 0))[0]
    assert (loaded.sha256, loaded.rules, loaded.lookalikes) == (library.sha256, library.rules, library.lookalikes)
    assert gr.recognize(image, loaded)[0].to_dict() == gr.recognize(image, library)[0].to_dict()
    assert [path.name for path in tmp_path.iterdir()] == ["parts.grlib"]


def test_a_library_of_the_first_format_opens_whole(cell):
    """It has the bush, block and socket of these tests, and the crank from a scan. Never write it again."""
    library = gr.Library.load(STORED)
    assert library.names == ("bush", "block", "socket", "crank")
    assert {(alike.part, alike.other) for alike in library.lookalikes} == {("block", "socket"), ("socket", "block")}
    found = gr.recognize(cell.scan(("bush", -45, 0, 0), ("crank", 35, -5, 20))[0], library)
    assert {one.name: (bool(one.symmetry), one.sample) for one in found} == {"bush": (True, None), "crank": (False, 0)}
    assert all(one.evidence for one in found)
    more = gr.teach({"shim": cell.solids["shim"]}, library=library)
    assert names(gr.recognize(cell.scan(("bush", 0, 0, 0))[0], more)) == ["bush"]


def _rewritten(path, **changes):
    with np.load(STORED) as stored, path.open("wb") as file:
        np.savez(file, **dict(stored) | {name: change(stored[name]) for name, change in changes.items()})


def test_a_library_keeps_the_merge_angles_that_the_first_release_learnt(cell, tmp_path):
    def with_angles(index):
        return np.frombuffer(index.tobytes().replace(b'"merge_angle": 0.0', b'"merge_angle": 15.0'), "u1")

    _rewritten(tmp_path / "parts.grlib", index=with_angles)
    library = gr.Library.load(tmp_path / "parts.grlib")
    assert [known.merge_angle for known in library.objects] == [15] * 4
    (found,) = gr.recognize(cell.scan(("bush", 0, 0, 0))[0], library)
    assert found.name == "bush"
    assert found.evidence


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"index": lambda a: np.frombuffer(json.dumps(json.loads(a.tobytes()) | {"version": 99}).encode(), "u1")},
            "upgrade",
        ),
        ({"0/0/samples": lambda a: a[:10]}, "damaged"),
        ({"0/0/triangles": lambda a: a + 10**6}, "vertices beyond"),
        ({"weights": lambda a: a.astype(object)}, "damaged"),
    ],
)
def test_a_newer_or_damaged_library_is_refused(tmp_path, changes, message):
    _rewritten(tmp_path / "parts.grlib", **changes)
    with pytest.raises(gr.InputError, match=message):
        gr.Library.load(tmp_path / "parts.grlib")


@pytest.mark.parametrize("length", [0, 100, -100])
def test_a_truncated_library_is_refused(tmp_path, length):
    (tmp_path / "parts.grlib").write_bytes(STORED.read_bytes()[:length])
    with pytest.raises(gr.InputError, match="damaged"):
        gr.Library.load(tmp_path / "parts.grlib")


def test_a_small_file_that_expands_to_gigabytes_is_refused_unread(tmp_path):
    path, header = tmp_path / "parts.grlib", io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (1 << 29,)})
    for stated, message in ((None, "shorter than its header"), (1 << 31, "would expand to 2,147,483,648")):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as stored:
            stored.writestr("index.npy", header.getvalue())
            stored.infolist()[0].file_size = stated or len(header.getvalue())
        with pytest.raises(gr.InputError, match=f"parts.grlib.*{message}"):
            gr.Library.load(path)


def test_bad_arguments(cell):
    for parts, message in [
        ({}, "by name"),
        (["a.stl"], "by name"),
        ({"": cell.solids["bush"]}, "name"),
        ({"a": []}, "one or more scans"),
        ({"a": "absent.stl"}, "check the path"),
        ({"a": [cell.scan()[0]]}, "part a: no object stands out"),
    ]:
        with pytest.raises(gr.InputError, match=message):
            gr.teach(parts)


def test_a_conjunction_fires_only_when_all_of_it_holds(cell, tmp_path):
    (tmp_path / "rules.toml").write_text("""
objects = { bush = {} }
[[rule]]
name = "a tall neck"
face = { surface = "cylinder", radius = [12, 14] }
also = [{ silhouette = { height = [26, 30] } }]
weights = { bush = 1 }
""")
    rules = gr.Library.load(tmp_path / "rules.toml")
    assert "if a cylinder (radius 12 to 14 mm); and a silhouette (height 26 to 30 mm)" in rules.describe()
    scans = [cell.scan((cell.mesh("bush", scale), 0, 0, 0), tilt=45)[0] for scale in (1, (1, 1, 1.3), (1.3, 1.3, 1))]
    assert [names(gr.recognize(image, rules)) for image in scans] == [["bush"], [None], [None]]
