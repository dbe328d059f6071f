"""The search that writes the example rules, on a few views."""

import numpy as np
import pytest
import search_example_rules as rule_search

import gpurange as gr
from gpurange.recognition.evidence import weigh
from gpurange.synthetic import examples


@pytest.fixture(scope="module")
def views():
    """Of the tunnel, and then as many of a stranger."""
    solids = [examples.solid("tunnel")] * 20 + [examples.solid("tee")] * 20
    return [view.merged(35) for view in rule_search.views_of(solids, stream=99)]


def test_the_written_rules_fire_in_their_parts_views_and_in_no_others(views, tmp_path, monkeypatch):
    monkeypatch.setattr(rule_search, "STARTS", 2)
    worth = np.repeat([1.0, rule_search.STRANGER], 20)
    first, second = (
        "".join(rule_search.as_toml("tunnel", *numbered) for numbered in enumerate(rule_search.search(views, worth)))
        for _ in range(2)
    )
    assert first == second
    (tmp_path / "rules.toml").write_text(f"objects = {{ tunnel = {{ merge_angle = 35 }} }}\n{first}")
    library = gr.Library.load(tmp_path / "rules.toml")
    assert [weigh(view, library).objection is None for view in views] == list(worth > 0)


def test_each_example_rule_of_major_evidence_is_the_searchs_and_has_its_parts_name():
    by_hand, _, searched = examples.RULES.read_text("utf-8").partition(rule_search.MARKER)
    rules = gr.Library.load(examples.RULES).rules
    assert searched
    assert all(max(rule.weights.values()) < 1 for rule in rules[: by_hand.count("[[rule]]")])
    assert all(rule.weights == {rule.name.split()[0]: 1} for rule in rules[by_hand.count("[[rule]]") :])
