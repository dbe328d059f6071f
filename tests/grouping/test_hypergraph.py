import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import gpurange as gr

STORED = Path(__file__).with_name("hypergraph-1.json")
NAME = 'a "b" \\N &lt; <i>é</i>\\'


def test_it_comes_back_whole(fenced, corner, tmp_path):
    for structure in (fenced, corner):
        structure.hypergraph.save(tmp_path / "graph.json")
        json.loads((tmp_path / "graph.json").read_text(), parse_constant=pytest.fail)
        assert gr.Hypergraph.load(tmp_path / "graph.json") == structure.hypergraph


def test_a_file_of_version_1_opens_whole(tmp_path):
    graph = gr.Hypergraph.load(STORED)
    corner = graph["corner", (2, 1)]
    assert (graph.network, len(graph), graph.connections) == ("default", 10, {(1, 2): "unconnected"})
    assert corner.basis == (("vertex", (1, 2)), ("occlusion", (1, 2)))
    assert (corner.evidence[0].value, corner.attributes["front"]) == (float("inf"), 2)
    assert "face 2 stands in front of face 1" in graph.explain("corner", (1, 2))
    assert "corner_gap is unbounded, and should be at most 0.3" in graph.explain("corner", (1, 2))
    graph.save(tmp_path / "again.json")
    assert (
        json.loads((tmp_path / "again.json").read_text())["hyperedges"] == json.loads(STORED.read_text())["hyperedges"]
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "upgrade gpurange"),
        ("gpurange-hypergraph", "other", "is not a hypergraph"),
        ("\n]}", "", "not valid JSON"),
        ('"all": [0, 1]', '"all": [0, 99]', "field 'all' must be a list of whole numbers"),
        ('"belief": 1.0', '"belief": 7', "from 0 to 1"),
        ('"faces": [2]', '"faces": [1]', "twice"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "graph.json").write_text(STORED.read_text().replace(old, new))
    with pytest.raises(gr.InputError, match=message):
        gr.Hypergraph.load(tmp_path / "graph.json")


@pytest.mark.parametrize(
    ("belief", "status"), [(0.7, "connected"), (0.69, "unknown"), (0.2, "unknown"), (0.19, "unconnected")]
)
def test_connections(belief, status):
    graph = gr.Hypergraph("n", (gr.Hyperedge("continuous", (1, 2), belief, (), (), (), (), {}),))
    assert graph.connections == {(1, 2): status}
    assert f'1 -- 2 [label="continuous {belief:.2f}", class={status}' in graph.connections_to_dot()


@pytest.fixture
def named(card, tmp_path):
    text = f"name = '{NAME}'\nextends = 'default'\n[[formation]]\nname = '{NAME}'\nover = 'pair'\nunless = ['corner']"
    (tmp_path / "n.toml").write_text(text, "utf-8")
    return gr.group(card, network=tmp_path / "n.toml").hypergraph


def test_names_stay_text(named, tmp_path):
    named.save(tmp_path / "graph.json")
    assert gr.Hypergraph.load(tmp_path / "graph.json")[NAME, (1, 2)].belief == 1
    assert r'[label="a \"b\" \\N &amp;lt; <i>é</i>\\ of faces 1, 2\n1.00"]' in named.to_dot()


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_names_as_written(named):
    def drawn(source):
        svg = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True).stdout
        return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]

    assert f"{NAME} of faces 1, 2" in drawn(named.to_dot((2, 1)))
    assert drawn(named.connections_to_dot()) == ["1", "2"]
