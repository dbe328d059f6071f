import shutil

import numpy as np
import pytest

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.synthetic import examples

QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


@pytest.fixture(scope="session")
def odd_name():
    return "</script><b id=odd>&amp;{{7*7}}$x$'\""


@pytest.fixture(scope="session")
def belt():
    """A nut and a stranger lying on a belt."""
    nut, stranger = examples.solid("nut"), examples.solid("cross")
    poses = [rigid(np.eye(3), (x, 100, 600 - part.bounds[1][2])) for part, x in ((nut, 90), (stranger, 280))]
    return gr.render([nut, stranger], poses, gr.Orthographic(2, 2), (100, 190), noise=0.2, table=600)


@pytest.fixture(scope="session")
def library(belt, odd_name):
    return gr.teach({odd_name: examples.solid("nut")}, like=belt.image)


@pytest.fixture(scope="session")
def steps():
    """Three terraces side by side: the first two meet in a crease, and the third is a jump above."""
    heights = np.random.default_rng(0).normal(0, 0.02, (60, 120))
    heights[:, :30] += np.arange(30, 0, -1)
    heights[:, 80:] += 40
    return gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("there is no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=[f"--{flag}" for flag in QUIET.split()])


@pytest.fixture
def visit(browser):
    """Opens a report. The test fails if the page has an error, or asks for anything that is not inside it."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on(
        "request", lambda asked: asked.is_navigation_request() or asked.url[:5] == "data:" or problems.append(asked)
    )

    def open_page(path):
        page.goto(path.absolute().as_uri())
        page.locator(".sheet:not(.ready)").first.wait_for(state="detached")
        assert all(page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)"))
        return page

    yield open_page
    page.close()
    assert not problems
