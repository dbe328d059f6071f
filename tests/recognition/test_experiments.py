import re
import runpy
import types
from pathlib import Path

import numpy as np
import pytest

import gpurange as gr
from gpurange.synthetic import examples


@pytest.fixture(scope="module")
def experiments():
    return runpy.run_path(str(Path(__file__).parents[2] / "bench" / "hoffman_experiments.py"))


def tables_in(output):
    """Each table's rows, as lists of cells, without its headings and its rule."""
    blocks = [block.splitlines()[2:] for block in output.split("\n\n") if block.startswith("|")]
    return [[[cell.strip() for cell in line.split("|")[1:-1]] for line in block] for block in blocks]


def counts_in(table):
    """The rows whose figure reads "3 of 4"."""
    matches = {what: re.match(r"(\d+) of (\d+)", ours) for what, ours, _ in table}
    return {what: (int(match[1]), int(match[2])) for what, match in matches.items() if match}


def test_the_experiments_give_figures_like_the_thesis(experiments, capsys):
    experiments["main"](["--seed", "3", "--views", "10"])
    his_experiment, perturbations, large_sample = tables_in(capsys.readouterr().out)

    counts = counts_in(his_experiment)
    rates = {what: count / total for what, (count, total) in counts.items()}
    assert counts["views recognised"] in [(29, 31), (30, 31), (31, 31)]
    assert counts["views of the four strangers rejected"] == (4, 4)
    assert (
        0 < rates["faces found as one patch, before merging"] < 0.5 < rates["faces found as one patch, after merging"]
    )
    assert rates["patches with the right sense"] > 0.61

    errors = [sum(float(cell.split()[0]) for cell in cells) for _, _, *cells in perturbations]
    mildest, *_, harshest = errors
    assert mildest < 3 < harshest < 20

    assert counts_in(large_sample)["views recognised"] in [(9, 10), (10, 10)]


def test_a_face_counts_when_it_and_one_patch_cover_four_fifths_of_each_other(experiments):
    truth = np.repeat([1, 2, 3, 4, 5], [100, 100, 100, 100, 39])  # the last is too small to count
    labels = np.repeat([1, 0, 2, 0, 3, 4], [80, 20, 79, 21, 200, 39])  # just enough, too little, and two merged
    faces = [types.SimpleNamespace(pixels=pixels) for pixels in np.bincount(truth)[1:]]
    view = experiments["View"](
        "part", types.SimpleNamespace(labels=truth, faces=faces), types.SimpleNamespace(config=gr.Config())
    )
    assert experiments["face_counts"](view, labels) == {"faces": 4, "whole": 1}


@pytest.mark.parametrize(
    ("names", "outcome"),
    [
        (["cup"], "right"),
        ([], "rejected"),
        ([None], "rejected"),
        (["cup", None], "split"),
        (["cup", "nut"], "misnamed"),
    ],
)
def test_a_views_outcome(experiments, names, outcome):
    assert experiments["outcome"]("cup", names) == outcome


@pytest.mark.parametrize(
    ("restriction", "from_half", "from_major"), [("A", {0}, {1}), ("B", {0, 1}, {1}), ("C", {0, 1}, {0.5})]
)
def test_perturbations_follow_their_restriction(experiments, restriction, from_half, from_major):
    library = gr.Library.load(examples.RULES)
    changed = experiments["perturbed"](library, restriction, 1, np.random.default_rng(0)).weights
    outcomes = [set(changed[library.weights == weight]) for weight in (-0.5, 0, 0.5, 1)]
    assert outcomes == [{-1, 0}, {-0.5, 0.5}, from_half, from_major]
