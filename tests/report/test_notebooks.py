import copy
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import gpurange as gr
from gpurange.report import pictures
from gpurange.report.belief_graph import LINK_COLOURS, belief_picture
from gpurange.report.viewport import Viewport
from gpurange.synthetic.examples import RULES


@pytest.fixture(scope="module")
def results(belt, library):
    with gr.Pipeline(library, group=True, device="cpu") as line:
        result = line.process(belt.image, "first")
    named = next(found for found in result.detections if found.name)
    return [belt.image, result.scene, result.detections, named, result.structure, library, result]


def test_each_result_draws_one_picture_in_a_notebook_and_on_axes(results):
    for result in results:
        html, axes = result._repr_html_(), Figure().subplots()
        assert html.count('<img src="data:image/') == 1
        assert "<b id=odd>" not in html
        if result is results[2]:
            assert "&lt;b id=odd&gt;" in html
        assert result.plot(axes) is axes
        assert axes.images[0].get_array().std() > 10


def test_axes_are_in_the_scans_pixels(results):
    scene, found = results[1], results[3]
    assert scene.plot(Figure().subplots()).images[0].get_extent() == [-0.5, 189.5, 99.5, -0.5]
    left, right, bottom, top = found.plot(Figure().subplots()).images[0].get_extent()
    box = found.to_dict()["box"]
    assert top < box[0] < box[2] < bottom
    assert left < box[1] < box[3] < right < 120


def test_the_posed_outline_is_drawn_round_the_part(belt, results):
    white = (pictures.detection_picture(belt.image, results[2], Viewport.of(belt.image)) == 255).all(2)
    outline = results[3].outline
    assert white[outline].mean() > 0.8  # the name covers some
    np.testing.assert_allclose(np.argwhere(outline).mean(0), np.argwhere(belt.mask(0)).mean(0), atol=1.5)


def test_the_belief_graph_links_a_corner(steps):
    picture = belief_picture(gr.group(steps), Viewport.of(steps, 600)).astype(int)
    cols = np.nonzero(np.abs(picture - LINK_COLOURS["corner"]).sum(2) < 40)[1] / 5
    assert cols.min() < 25 < 45 < cols.max() < 80


def test_reprs_are_one_short_line(results):
    _, scene, _, found, structure, _, result = results
    parts = [scene.faces[0], scene.boundaries[0], structure.relations[0], structure.groups[0]]
    for item in [*results[:2], *results[3:], *parts]:
        assert re.fullmatch(rf"<{type(item).__name__}\b.{{5,130}}>", repr(item))
    assert repr(found.name) in repr(found)
    assert "'first'" in repr(result)


def test_detections_are_a_list(belt, library, results):
    detections = gr.recognize(belt.image, library)
    assert isinstance(detections, list)
    assert repr(detections) == repr(list(detections))
    for twin in (pickle.loads(pickle.dumps(detections)), copy.copy(detections)):
        assert twin.to_arrow().equals(detections.to_arrow())
    assert results[-1].to_arrow().equals(detections.to_arrow())
    assert detections[0].to_arrow()["name"].to_pylist() == [detections[0].name]


def test_a_scan_as_points_and_empty_results(library):
    image = gr.RangeImage.from_height([[np.nan, 2.0]], pitch=(3, 1), scale=1)
    assert image.to_arrow().to_pylist() == [{"row": 0, "col": 1, "x": 3, "y": 0, "z": 2}]
    for result in (gr.segment(image), gr.recognize(image, library), gr.group(image)):
        assert result.to_arrow().num_rows == 0
        assert "<img" in result._repr_html_()


def test_what_has_no_picture_says_so():
    failed, rules = gr.Result(3, error=gr.InputError("<torn>")), gr.Library.load(RULES)
    assert "&lt;torn&gt;" in failed._repr_html_()
    assert "dumbbell" in rules._repr_html_()
    for call in (failed.plot, failed.to_arrow, rules.plot):
        with pytest.raises(gr.InputError, match="has no"):
            call()


@pytest.mark.parametrize(
    ("module", "method", "extra"), [("matplotlib.pyplot", "plot", "plot"), ("pyarrow", "to_arrow", "arrow")]
)
def test_a_missing_extra_is_named(module, method, extra, steps, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "gpurange.report.arrow", raising=False)
    with pytest.raises(gr.InputError, match=rf"\[{extra}\]"):
        getattr(steps, method)()


def test_results_load_nothing_for_showing_until_asked():
    program = (
        "import sys, numpy, gpurange as gr; gr.recognize, gr.group, gr.Pipeline;"
        "repr(gr.segment(gr.RangeImage.from_height(numpy.zeros((20, 30)), pitch=(1, 1), scale=1), device='cpu').faces);"
        "assert not {'gpurange.report', 'PIL', 'jinja2', 'matplotlib', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
