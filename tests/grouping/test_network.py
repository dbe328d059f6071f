import re
from pathlib import Path

import numpy as np
import pytest

import gpurange as gr

DOCS = Path(__file__).parents[2] / "docs" / "rooms.md"
PAIR = '[[formation]]\nname = "mine"\nover = "pair"\n'


def load(folder, text, **functions):
    (folder / "mine.toml").write_text(f'extends = "default"\n{text}', "utf-8")
    return gr.Network.load(folder / "mine.toml", functions)


def test_the_example_in_the_docs_adds_a_formation_and_a_function(corner, tmp_path, monkeypatch):
    section = DOCS.read_text("utf-8").partition("## Adding")[2]
    network, program = (re.search(f"```{kind}\n(.*?)```", section, re.DOTALL)[1] for kind in ("toml", "python"))
    monkeypatch.chdir(tmp_path)
    Path("square.toml").write_text(network)
    names = {"gr": gr, "structure": corner}
    exec(program, names)
    assert names["square"] == [(1, 2), (1, 3), (2, 3)]


def test_a_formation_can_be_replaced_and_may_come_before_its_parents(card, tmp_path):
    text = '[[formation]]\nname = "corner"\nover = "pair"\nall = ["mine"]\n' + PAIR + 'all = ["vertex"]'
    assert gr.group(card).relations[0].corner == 0
    assert gr.group(card, network=load(tmp_path, text)).relations[0].corner > 0.95


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PAIR + 'all = ["poligon"]', r"formation 1 \(mine\).*did you mean 'polygon'"),
        (PAIR + 'all = "polygon"', "must be a list"),
        (PAIR + 'all = ["mine"]', "circle of parents: mine"),
        (PAIR + 'all = ["surface"]', "which is over a group"),
        (PAIR + PAIR, "declared twice"),
        (PAIR + 'evidence = [{ function = "os.system", full = 0, zero = 1 }]', "pass your own to Network.load"),
        (PAIR + 'evidence = [{ function = "edge", full = 0, zero = 1 }]', "cannot be 'edge'"),
        (PAIR + 'evidence = [{ function = "turn", full = 1, zero = 1 }]', "must differ"),
        (PAIR + 'evidence = [{ function = "turn", full = 1 }]', "'zero' is missing"),
        (PAIR + "evidense = []", "did you mean 'evidence'"),
        ('[[formation]]\nname = "corner"\nover = "face"', "must be 'pair'"),
        ('[[formation]]\nname = "polygon"\nover = "pair"', "must be 'face'"),
        ('[[formation]]\nname = "wall"\nover = "group"', "must name one formation over pairs"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(gr.InputError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize("answer", [1.0, [1, 2], [np.nan], ["a"], None])
def test_a_function_must_give_a_number_for_each_pair(card, tmp_path, answer):
    network = load(tmp_path, PAIR + 'evidence = [{ function = "odd", full = 0, zero = 1 }]', odd=lambda pairs: answer)
    with pytest.raises(gr.InputError, match="'odd' must return 1 numbers"):
        _ = gr.group(card, network=network).relations[0].beliefs
