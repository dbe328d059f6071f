"""Inspected parts on a page, in a notebook and on a batch's page."""

import os

import numpy as np
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import gpurange as gr
from gpurange.cli import app
from gpurange.io.writing import scan_files, write_files
from gpurange.report.inspection_pictures import (
    DEFECT_OUTLINE,
    GOOD_TO_FAILING,
    MISSING_TO_EXCESS,
    deviation_picture,
    score_picture,
)
from gpurange.report.trends import Trend
from gpurange.report.viewport import Viewport

Y, X = np.indices((120, 300)) * 0.5
CHECK = 'name = "<b id=odd>step"\nmeasure = "distance"\nfaces = [[15, 0, 10], [-15, 5, 16]]\ntolerance = 0.2'


def scan(steps, dent=0.0):
    """Two blocks whose bosses are this high. The right one has a dent at row 60, column 240."""
    heights = np.random.default_rng(0).normal(0, 0.02, X.shape)
    for middle, step in zip((40.25, 110.25), steps, strict=True):
        heights += 10 * ((abs(X - middle) < 25) & (abs(Y - 30.25) < 15))
        heights += step * ((abs(X - middle + 15) < 6) & (abs(Y - 25.25) < 6))
    heights -= dent * np.exp(-((X - 120) ** 2 + (Y - 30) ** 2) / 12)
    return gr.RangeImage.from_height(heights, pitch=(0.5, 0.5), scale=1)


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cell")
    boxes = ("size = [50, 30, 10], at = [0, 0, 5]", "size = [12, 12, 16], at = [-15, 5, 8]")
    (folder / "block.toml").write_text(
        "primitive = [" + ", ".join(f'{{ shape = "box", {box} }}' for box in boxes) + "]"
    )
    gr.teach({"block": gr.Solid.load(folder / "block.toml")}, like=scan((6, 6))).save(folder / "parts.grlib")
    (folder / "checks.toml").write_text(f"[[check]]\n{CHECK}")
    return folder


@pytest.fixture(scope="module")
def parts(cell):
    library = gr.Library.load(cell / "parts.grlib")
    return gr.inspect(scan((6, 6.3), dent=1.5), library, tolerance=0.5, checks=cell / "checks.toml")


def test_the_colours_are_those_of_the_scale(parts):
    picture = deviation_picture(parts.image, parts, Viewport.of(parts.image), limit=0.6).astype(int)
    missing, _, nominal, half_excess, _ = MISSING_TO_EXCESS
    for (row, col), colour in {(60, 240): missing, (60, 100): nominal, (50, 190): half_excess}.items():
        np.testing.assert_allclose(picture[row, col], colour, atol=22)
    scores = score_picture(parts.image, parts, Viewport.of(parts.image)).astype(int)
    np.testing.assert_allclose(scores[60, [100, 240]], [GOOD_TO_FAILING[0], GOOD_TO_FAILING[-1]], atol=22)
    ring = np.argwhere((scores == DEFECT_OUTLINE).all(2))
    np.testing.assert_allclose(ring.mean(0), (60, 240), atol=1)


def test_the_page_shows_the_scale_the_defects_and_each_check_against_its_limits(cell, visit):
    write_files(scan_files(scan((6, 6.3), dent=1.5), cell / "a.tif"))
    options = ["--library", cell / "parts.grlib", "--checks", cell / "checks.toml", "--tolerance", 0.5]
    command = ["inspect", cell / "a.tif", *options, "--report", cell / "a.html"]
    assert CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).exit_code == 3
    page = visit(cell / "a.html")
    assert "1 passed, 1 failed" in page.locator(".summary").inner_text()
    assert page.locator(".legends label:visible").first.inner_text().split("\n") == ["missing, -1 mm", "+1 mm, excess"]
    assert page.locator(".verdict:visible").all_inner_texts() == ["fail", "pass"]
    assert "block: fail" in page.locator(".pointed").inner_text()

    page.locator("[data-name=Defects]").click()
    page.locator("tbody tr:visible").click()
    depth = page.locator(".pointed dd").first.inner_text()
    assert (float(depth.split()[0]), depth.split()[-2]) == (pytest.approx(1.5, abs=0.2), "missing")

    page.locator("[data-name=Checks]").click()
    assert "5.8 to 6.2 mm" in page.locator("tbody tr:visible").first.inner_text()
    places = page.locator(".gauge b").evaluate_all("marks => marks.map(mark => parseFloat(mark.style.left))")
    assert places == pytest.approx([87.5, 50], abs=2)  # the limits are at 25 and 75
    assert page.locator("#odd").count() == 0
    assert page.locator(".tables").evaluate("tables => tables.scrollWidth <= tables.clientWidth")


def test_plots_have_a_colour_bar_and_notebooks_the_defects_and_checks(parts):
    failed = next(part for part in parts if part.verdict == "fail")
    for result in (parts, failed):
        _, bar = result.plot(Figure().subplots()).figure.axes
        assert bar.get_ylim() == (-1, 1)
        html = result._repr_html_()
        assert html.count("<table>") == 3
        assert "&lt;b id=odd&gt;step" in html


def test_a_batch_shows_yield_and_the_drift_in_the_order_of_time(cell, visit):
    for name, minute, step in zip("dcba", range(4), (6.0, 6.09, 6.18, 6.27), strict=True):
        write_files(scan_files(scan((step, step)), path := cell / "scans" / f"{name}.tif"))
        os.utime(path, (60 * minute, 60 * minute))
    options = ["--library", cell / "parts.grlib", "--inspect", "--tolerance=0.5", "--checks", cell / "checks.toml"]
    command = ["batch", cell / "scans", "-o", cell / "out", *options, "--workers=1", "--report", cell / "run.html"]
    printed = CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).stdout
    assert ["yield", "75.0%"] in map(str.split, printed.splitlines())
    page = visit(cell / "run.html")
    figures = [text.split("\n")[0] for text in page.locator(".figures .panel").all_inner_texts()]
    assert figures[:4] == ["75.0%", "6", "2", "0"]
    facts = dict(zip(*(page.locator(f".trend {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))
    assert float(facts["drift"].split()[0]) == pytest.approx(0.27, abs=0.01)
    assert float(facts["spread"].split()[0]) == pytest.approx(np.std([0, 0.09, 0.18, 0.27] * 2, ddof=1), abs=0.005)
    assert "is drifting" in page.locator(".trend h2").inner_text()
    assert page.locator(".trend .outside").count() == 1
    assert page.locator("figure .path").all_inner_texts() == [str(cell / "scans/a.tif")] * 2
    assert page.locator("figcaption").first.inner_text().startswith("block: ")
    assert page.locator("#odd").count() == 0


def test_a_trend_agrees_with_a_plain_regression_and_noise_is_no_drift():
    from scipy.stats import linregress

    random = np.random.default_rng(0)
    moments, values = random.random(3000), 1000 + random.normal(0, 0.02, 3000)
    trend = Trend("shaft", "length", "distance", "mm", (999.9, 1000.12))
    for some in np.split(np.arange(3000), 3):
        trend.add(moments[some], values[some], ["pass"] * 1000)
    trend.add(np.array([0.5]), np.array([np.nan]), ["unknown"])
    line, facts = linregress(moments, values), trend.facts()
    assert facts["drift"] == f"{line.slope:+z.3f} ± {1.96 * line.stderr:.3f} mm over the run"
    assert facts["Ppk"] == f"{(values.mean() - 999.9) / 3 / values.std(ddof=1):.2f}"
    assert facts["verdicts"] == "3,000 pass, 0 fail, 1 unknown"
    assert not trend.is_drifting
    assert len(trend.chart().marks) <= 120
