from collections import Counter
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import gpurange as gr
from gpurange.archive.reporting import Reporter
from gpurange.archive.rows import SCHEMAS
from gpurange.archive.store import Store
from gpurange.archive.summary import Summary
from gpurange.archive.worker import Job
from gpurange.cli import app
from gpurange.io.raw import Options
from gpurange.io.writing import scan_files, write_files
from gpurange.report.batch_pages import MOST_ERRORS, MOST_THUMBNAILS
from gpurange.stream.engine import EngineSettings

BROKEN = "<b id=odd>broken.png"


@pytest.fixture(scope="module")
def archive(tmp_path_factory, belt, library):
    folder = tmp_path_factory.mktemp("archive")
    for name in ("a.tif", "b.tif"):
        write_files(scan_files(belt.image, folder / "scans" / name))
    (folder / "scans" / BROKEN).write_text("not a picture")
    gr.batch(folder / "scans", folder / "out", library=library, group=True, workers=1, report=folder / "all.html")
    return folder


def figures(page):
    return {name: int(count) for count, name in map(str.split, page.locator(".figures .panel").all_inner_texts())}


def test_counts_timings_errors_and_thumbnails(archive, visit, odd_name):
    page, faces = visit(archive / "all.html"), pq.read_table(archive / "out/faces").num_rows
    assert figures(page) == {"inputs": 3, "scans": 3, "faces": faces, "parts": 2, "unknowns": 2, "errors": 1}
    assert page.locator(".bars td").first.inner_text() == odd_name
    assert page.locator("figure img").count() == 2
    page.locator("figure .path").first.click()
    assert page.evaluate("getSelection().toString()").strip() == str(archive / "scans/a.tif")
    assert odd_name in page.locator("section", has_text="Settings").inner_text()
    assert BROKEN in page.locator("section", has_text="Errors").inner_text()
    assert "inputs a second" in page.locator("section", has_text="Time").first.inner_text()
    assert page.locator("#odd").count() == 0


def test_a_later_report_covers_the_inputs_that_it_was_given(archive, visit, library):
    gr.batch(archive / "scans/b.tif", archive / "out", library=library, group=True, report=archive / "b.html")
    page = visit(archive / "b.html")
    assert [figures(page)[name] for name in ("scans", "unknowns", "errors")] == [1, 1, 0]
    assert page.locator("figure .path").all_inner_texts() == [str(archive / "scans/b.tif")]


def test_a_run_with_no_library_claims_no_parts_and_shows_what_grouping_found(tmp_path, visit, steps):
    write_files(scan_files(steps, tmp_path / "a.tif"))
    command = ["batch", tmp_path / "a.tif", "-o", tmp_path / "out", "--group", "--workers=1", "--report"]
    printed = CliRunner().invoke(app, [*map(str, command), str(tmp_path / "a.html")], catch_exceptions=False).stdout
    assert [line.split()[0] for line in printed.splitlines()] == ["inputs", "scans", "devices", "errors", "time"]
    page = visit(tmp_path / "a.html")
    assert list(figures(page)) == ["inputs", "scans", "faces", "errors"]
    assert not {"Parts", "Unknowns"} & set(page.locator("h2").all_inner_texts())
    rows = page.locator("section", has_text="neighbouring").locator("tr").all_inner_texts()
    assert {" ".join(row.split()) for row in rows} == {"meet in a corner 1", "hide one another 1"}


def test_to_arrow_gives_the_rows_that_batch_stores(archive, library):
    path = archive / "scans/a.tif"
    scene = gr.segment(gr.read(path))
    for name, result in {
        "faces": scene,
        "detections": gr.recognize(scene, library),
        "relations": gr.group(scene),
    }.items():
        stored = pq.read_table(archive / "out" / name, filters=[("path", "=", str(path))])
        assert stored.num_rows
        assert result.to_arrow().schema.equals(stored.schema)
        assert result.to_arrow().to_pandas().equals(stored.to_pandas())


def test_each_object_that_does_not_pass_is_shown_once_with_its_reason(tmp_path, library, visit):
    objects = [("nut", "pass", None), ("nut", "fail", "dented"), ("nut", "unknown", "hidden"), (None, "unknown", "odd")]
    scan, store = {"path": "a.png", "index": 0}, Store(str(tmp_path / "out"))
    rows = [scan | {"name": name, "verdict": verdict, "reason": reason} for name, verdict, reason in objects]
    with store.opened({"format": 2, "library": {"sha256": library.sha256}}):
        tables = {"detections": rows, "scans": [scan]}
        store.add({name: pa.Table.from_pylist(some, SCHEMAS[name]) for name, some in tables.items()})
    job = Job(EngineSettings(gr.Config(), library, inspect=True), Options(), "cpu", store.name, False, "")
    reporter = Reporter(tmp_path / "a.html", job, SimpleNamespace(stamps={"a.png": "gone"}), lambda summary: None)
    reporter.write(Summary(inputs=1, unknowns=1, verdicts=Counter(row["verdict"] for row in rows), seconds=1))
    sections = visit(tmp_path / "a.html").locator("section:has(figure)").all()
    shown = {one.locator("h2").inner_text(): one.locator("figcaption b").all_inner_texts() for one in sections}
    assert shown == {"Failures": ["nut: dented"], "Named, but not judged": ["nut: hidden"], "Unknowns": ["odd"]}


def test_a_report_does_not_grow_with_the_archive(tmp_path, library):
    sizes = []
    for count in (500, 20_000):
        store, inputs, path = Store(str(tmp_path / str(count))), SimpleNamespace(), tmp_path / "a.html"
        names = [f"{tmp_path}/{number:07}.png" for number in range(count)]
        inputs.stamps = dict.fromkeys(names, "gone")
        with store.opened({"format": 1, "library": {"sha256": library.sha256}}):
            for start in range(0, count, count // 4):
                row = {"index": 0, "error": "bad", "reason": "odd", "box": [0, 0, 1, 1], "runner_up": "nut"}
                rows = [row | {"path": name} for name in names[start : start + count // 4]]
                store.add({name: pa.Table.from_pylist(rows, SCHEMAS[name]) for name in ("detections", "scans")})
        reporter = Reporter(
            path,
            Job(EngineSettings(gr.Config(), library), Options(), "cpu", store.name, False, ""),
            inputs,
            lambda summary: None,
        )
        for done in range(count):
            reporter(Summary(finished=done, seconds=done))
        reporter.write(Summary(count, 0, count, 0, count, count, count, Counter(), seconds=count))
        html = path.read_text()
        assert (html.count("<figure>"), html.count("<td>bad</td>")) == (MOST_THUMBNAILS, MOST_ERRORS)
        sizes.append(len(html))
    assert sizes[1] < 1.1 * sizes[0]
