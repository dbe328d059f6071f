"""The reports, as the commands write them and as a browser shows them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import gpurange as gr
from gpurange.cli import app
from gpurange.io.writing import scan_files, write_files
from gpurange.report import scan_pages, viewport
from gpurange.report.scan_pages import ScanResults, scan_page
from gpurange.synthetic import demo_cell


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, steps):
    monkeypatch.chdir(tmp_path)
    write_files(scan_files(steps, "steps.tif"))


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def point_at(page, shape, row, col):
    box = page.locator(".stage:visible").bounding_box()
    place = box["x"] + (col + 0.5) / shape[1] * box["width"], box["y"] + (row + 0.5) / shape[0] * box["height"]
    page.mouse.move(*place)
    return place


def card(page):
    page.evaluate("new Promise(done => setTimeout(done, REST))")  # it changes once the pointer has rested
    return page.locator(".pointed:visible").inner_text()


def undimmed(page, shape):
    canvas = page.locator("canvas:visible")
    zoom = int(canvas.get_attribute("height")) // shape[0]
    script = """(c, zoom) => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data
        .filter((_, i) => i % (4 * zoom) == 3 && Math.floor(i / 4 / c.width) % zoom == 0)]"""
    return np.reshape(canvas.evaluate(script, zoom), shape) == 0


def test_faces_and_their_rows_are_linked_both_ways(visit, steps):
    run("segment", "steps.tif", "--report", "out/steps.html")
    page, scene = visit(Path("out/steps.html")), gr.segment(gr.read("steps.tif"))
    assert page.locator("tbody tr").count() == len(scene.faces) == 3
    for col in (10, 55, 100):
        face = scene.faces[scene.labels[30, col] - 1]
        point_at(page, steps.shape, 30, col)
        assert f"Face {face.label}: planar" in card(page)
        assert f"{face.rms:.2g} mm rms" in card(page)
        assert page.locator("tr.lit td").first.inner_text() == str(face.label)
    page.locator("tr[data-labels='2']").hover()
    np.testing.assert_array_equal(undimmed(page, steps.shape), scene.labels == 2)


def test_each_stage_has_its_picture_and_the_pointer_follows_the_zoom(visit, steps):
    run("segment", "steps.tif", "--report", "steps.html")
    page, sources = visit(Path("steps.html")), set()
    for name in ("Scan", "Smoothed", "Jumps", "Normals", "Faces"):
        page.locator(".viewer button", has_text=name).click()
        sources.add(page.locator(f".stage img[alt={name}]:visible").get_attribute("src"))
    assert len(sources) == 5
    point_at(page, steps.shape, 30, 78)
    before = page.locator(".stage").bounding_box()["width"], card(page)
    page.mouse.wheel(0, -600)
    page.locator(".stage.close").wait_for()
    assert page.locator(".stage").bounding_box()["width"] > 3 * before[0]
    place = point_at(page, steps.shape, 30, 83)
    assert (held := card(page)) != before[1]
    page.mouse.click(*place)
    point_at(page, steps.shape, 30, 76)
    assert card(page) == held


def test_objects_show_what_decided_and_names_stay_text(visit, belt, library, odd_name):
    file = "<img src=x>&lt;.tif"
    write_files(scan_files(belt.image, file))
    library.save("parts.grlib")
    answer = run("recognize", file, "--library", "parts.grlib", "--report", "a.html", "--json")
    named, unknown = sorted(json.loads(answer.stdout)["detections"], key=lambda found: found["name"] is None)
    page = visit(Path("a.html"))
    assert page.locator("h1").inner_text() == file
    point_at(page, belt.image.shape, *np.argwhere(belt.mask(0))[belt.mask(0).sum() // 5])
    assert card(page).split("\n")[1:3] == [
        "fit",
        f"{1 - named['mismatch']:.1%} of its pixels agree with the posed model",
    ]
    assert "position" in card(page)
    assert not re.search("similarity|Evidence", card(page) + page.locator("thead:visible").inner_text())
    assert page.locator("tr.lit td").nth(1).inner_text() == odd_name
    page.locator("tr", has_text="(unknown)").hover()
    assert unknown["reason"] in card(page)
    assert "teach it" in card(page)
    printed = run("recognize", file, "--library", "parts.grlib")
    assert "similarity" not in printed.stdout
    assert "Object 2: teach it" in printed.stderr
    assert page.locator("#odd, h1 img").count() == 0
    assert sorted(page.locator(".names text").all_text_contents()) == [f"1 {odd_name}", "2 (unknown)"]
    assert "Library: parts.grlib. Background: no scan of it was given." in page.locator(".summary").inner_text()
    assert page.locator(".tables").evaluate("tables => tables.scrollWidth <= tables.clientWidth")


def test_a_part_taught_from_a_scan_is_where_it_lies_and_not_at_its_offset():
    y, x = np.indices((110, 200))

    def block_at(left):
        heights = np.random.default_rng(left).normal(0, 0.05, x.shape)
        heights += 12 * ((abs(x - left - 30) <= 30) & (abs(y - 55) <= 20))
        heights += 8 * ((abs(x - left - 12) <= 8) & (abs(y - 48) <= 8))
        return gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1)

    (found,) = detections = gr.recognize(block_at(110), gr.teach({"block": [block_at(20)]}))
    np.testing.assert_allclose(found.pose[:3, 3], (90, 0, 0), atol=0.25)
    np.testing.assert_allclose(found.position[:2], (140, 54), atol=0.25)
    assert f"{found.position[0]:.1f}" in repr(found)
    assert f"<td>{found.position[0]:.1f} " in detections._repr_html_()
    assert (found.to_dict()["position"], found.to_dict()["edge_on"]) == (found.position.tolist(), False)
    assert detections.to_arrow()["x"].to_pylist() == [found.position[0]]


def test_walls_that_meet_at_135_degrees_read_so_everywhere(visit, steps):
    printed = run("group", "steps.tif", "--report", "a.html").stdout
    page, structure = visit(Path("a.html")), gr.group(gr.read("steps.tif"))
    corner = max(structure.relations, key=lambda relation: relation.corner)
    row = page.locator("tr[data-labels='{} {}']".format(*corner.faces))
    row.hover()
    texts = [printed, row.inner_text(), card(page)]
    np.testing.assert_array_equal(undimmed(page, steps.shape), np.isin(structure.scene.labels, corner.faces))
    point_at(page, steps.shape, 30, 10)
    assert "in an inside corner" in card(page)
    assert [re.findall(r"[-+\d.]+°", text) for text in (*texts, card(page))] == [["135.0°"]] * 4
    assert corner.angle == pytest.approx(45, abs=0.05)


def test_a_doubtful_pair_comes_first_and_says_why_in_millimetres(visit):
    heights = np.random.default_rng(0).normal(0, 0.02, (60, 220))
    heights += np.maximum(70 - np.arange(220), 0) + np.maximum(np.arange(220) - 150, 0)  # a trough
    heights[:, 135:165] = np.nan  # which hides one of its corners
    scene = gr.segment(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1))
    Path("a.html").write_bytes(scan_page([ScanResults(scene, None, gr.group(scene))]))
    page = visit(Path("a.html"))
    doubtful, sure = page.locator("tbody tr:visible").all_inner_texts()
    assert "perhaps a corner" in doubtful
    assert "perhaps" not in sure
    assert float(re.search(r"a gap of (\d+) mm where they would meet", doubtful)[1]) == pytest.approx(35, abs=4)
    assert page.locator(".links .doubtful").count() == 1


def test_faces_are_numbered_and_links_can_be_switched_off(visit, steps):
    run("group", "steps.tif", "--report", "a.html")
    page, scene = visit(Path("a.html")), gr.segment(gr.read("steps.tif"))
    stage = page.locator(".stage").bounding_box()
    assert page.locator(".numbers text").count() == 3
    for number in page.locator(".numbers text").all():
        col = (number.bounding_box()["x"] - stage["x"]) / stage["width"] * steps.shape[1]
        assert number.text_content() == str(scene.labels[30, int(col)])
        assert number.evaluate("text => getComputedStyle(text).opacity") == "1"
    shown = "links => links.filter(link => getComputedStyle(link).display != 'none').map(link => link.classList[0])"
    assert page.locator(".links > g").evaluate_all(shown) == ["occlusion", "corner"]
    page.get_by_label("corner").uncheck()
    assert page.locator(".links > g").evaluate_all(shown) == ["occlusion"]


def test_the_card_stays_while_the_pointer_travels_to_it(visit, steps):
    run("segment", "steps.tif", "--report", "a.html")
    page = visit(Path("a.html"))
    page.clock.install()
    page.clock.pause_at(4e9)
    start, end = point_at(page, steps.shape, 5, 10), page.locator(".card").bounding_box()
    page.clock.run_for(500)
    before = page.locator(".pointed").inner_text()
    for place in np.linspace(start, (end["x"] + 50, end["y"] + 50), 12):  # over both other faces
        page.mouse.move(*place)
        page.clock.run_for(40)
    page.clock.run_for(500)
    assert page.locator(".pointed:visible").inner_text() == before


def test_a_small_face_has_a_ring_that_keeps_its_size_under_unequal_pitch_and_zoom(visit):
    heights = np.zeros((150, 1200))
    heights[70:76, 600:612] = 20
    Path("a.html").write_bytes(
        scan_page([ScanResults(gr.segment(gr.RangeImage.from_height(heights, pitch=(1, 2), scale=1)))])
    )
    page = visit(Path("a.html"))
    stage = page.locator(".stage").bounding_box()
    assert stage["width"] / stage["height"] == pytest.approx(4, rel=0.01)
    page.mouse.click(*point_at(page, heights.shape, 73, 606))
    assert page.locator(".ring").evaluate("ring => getComputedStyle(ring).opacity") == "1"
    before = page.locator(".ring").bounding_box()["width"]
    page.mouse.wheel(0, -400)
    page.locator(".stage.close").wait_for()
    assert page.locator(".ring").bounding_box()["width"] == pytest.approx(before, abs=1)


def test_the_demo_says_what_it_did_and_fits_the_window(visit):
    steps = json.loads(run("demo", "--report", "demo.html", "--json").stdout)["steps"]
    assert {step["step"]: step["correct"] for step in steps} == dict.fromkeys(
        ("belt", "inspection", "bin", "rules"), True
    )
    damaged = next(part for part in steps[1]["detections"] if part["verdict"] == "fail")
    assert damaged["defects"][0]["depth"] == pytest.approx(-demo_cell.DENT_DEPTH, abs=0.15)
    assert damaged["measurements"][0]["value"] == pytest.approx(demo_cell.WORN_BORE, abs=0.06)
    page = visit(Path("demo.html"))
    assert page.locator("body > p").inner_text().startswith("Three parts were taught from their CAD models")
    for step, button in zip(steps, page.locator(".gallery button").all(), strict=True):
        button.click()
        assert page.locator(".sheet:visible .summary").inner_text() == step["account"]
        overflowing = "all => all.filter(one => one.scrollWidth > one.clientWidth).length"
        assert page.locator("html, .gallery, .tables").evaluate_all(overflowing) == 0
    assert "Evidence for cup" in card(page)
    assert "+1 for a convex face (area" in card(page)
    assert not re.search(r"cup \d", card(page))  # a searched rule's name only repeats its condition
    assert "8 of its 8 parts were picked" in steps[2]["account"]


def test_faces_beyond_the_table_and_in_a_reduced_picture_can_be_pointed_at(visit, steps, monkeypatch):
    monkeypatch.setattr(scan_pages, "_MOST_FACES", 1)
    monkeypatch.setattr(viewport, "LONGEST_SIDE", 60)
    scene = gr.segment(steps)
    Path("a.html").write_bytes(scan_page([ScanResults(scene)]))
    page = visit(Path("a.html"))
    assert page.locator("tbody tr").count() == 1
    point_at(page, steps.shape, 30, 10)
    assert f"Face {scene.labels[30, 10]}:" in card(page)


@pytest.mark.parametrize("heights", [np.full((20, 30), np.nan), np.zeros((1, 1)), np.zeros((3, 20000))])
def test_scans_with_nothing_in_them(heights, visit, library):
    scene = gr.segment(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1))
    Path("a.html").write_bytes(scan_page([ScanResults(scene, gr.recognize(scene, library), gr.group(scene))]))
    page = visit(Path("a.html"))
    page.locator(".port").click()
    assert page.locator(".tables p:visible").inner_text() == "None."


def test_a_page_has_no_markup_of_the_users_and_names_no_address(belt, library, odd_name):
    scene = gr.segment(belt.image)
    html = scan_page([ScanResults(scene, gr.recognize(scene, library), title=f"{odd_name}\udcff\x1b")]).decode()
    assert "<b id=odd>" not in html
    assert r"\udcff\x1b" in html
    assert set(re.findall(r'(?:src|href)="(.{5})', html)) == {"data:"}
    data = json.loads(re.search(r'"application/json">(.*?)</script>', html)[1])
    assert any(title.endswith(odd_name) for title, *_ in data["cards"])


@pytest.mark.parametrize("command", [["segment", "steps.tif"], ["group", "steps.tif"], ["batch", ".", "-o", "out"]])
@pytest.mark.parametrize(("name", "cause"), [("steps.tif", "end its name in .html"), ("steps.tif/a.html", "a file")])
def test_a_bad_name_is_refused_before_the_work(command, name, cause):
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert cause in run(*command, "--report", name, status=2).stderr
    assert {file: file.read_bytes() for file in Path().iterdir()} == before
