"""Every belief of a hypergraph against pyAgrum's, on a network in which parents share ancestors in every way."""

import warnings

import numpy as np
import pytest
from grouping_scenes import room_corner, scan

import gpurange as gr

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # its SWIG types raise these as it loads
    import pyagrum

TANGLE = {
    "seen": ("face", ""),
    "flat": ("face", 'all = ["seen"]'),
    "odd": ("face", 'unless = ["flat"]'),
    "left": ("pair", 'all = ["flat"]'),
    "right": ("pair", 'all = ["seen"]\nany = ["odd", "left"]'),
    "both": ("pair", 'all = ["left", "right"]'),
    "one": ("pair", 'any = ["left", "right"]\nunless = ["both"]'),
    "three": ("triple", 'all = ["right"]\nany = ["one"]'),
    "chain": ("group", 'all = ["right"]'),
}


@pytest.fixture(scope="module")
def tangle(tmp_path_factory):
    path, random = tmp_path_factory.mktemp("network") / "tangle.toml", np.random.default_rng(0)
    evidence = 'evidence = [{ function = "luck", full = 0, zero = 1 }]'
    tables = [f'[[formation]]\nname = "{n}"\nover = "{o}"\n{p}\n{evidence}' for n, (o, p) in TANGLE.items()]
    path.write_text("\n".join(['extends = "default"', *tables]))

    return gr.Network.load(path, {"luck": lambda instances: random.uniform(0.1, 0.6, len(instances))})


def posteriors(edges):
    net = pyagrum.BayesNet()
    names = {edge.key: f"n{index}" for index, edge in enumerate(edges)}
    for edge in edges:
        net.add(names[edge.key], 2)
        for parent in edge.basis:
            net.addArc(names[parent], names[edge.key])
        for states in np.ndindex(edge.table.shape):
            given = {names[parent]: state for parent, state in zip(edge.basis, states, strict=True)}
            net.cpt(names[edge.key])[given or slice(None)] = [1 - edge.table[states], edge.table[states]]
    engine = pyagrum.LazyPropagation(net)
    return [engine.posterior(names[edge.key])[1] for edge in edges]


@pytest.mark.parametrize("hardest", ["three", "chain"])
def test_beliefs_are_those_of_the_junction_tree(tangle, fenced, hardest):
    graph = gr.group(fenced.scene if hardest == "chain" else scan(room_corner()[0]), network=tangle).hypergraph
    target = max((edge for edge in graph if edge.formation == hardest), key=lambda edge: len(edge.faces))
    naive = target.probability * np.prod([graph[key].belief for key in target.all])
    assert target.belief > 0
    assert target.belief != pytest.approx(naive, rel=0.05)
    assert target in graph.instances[target.faces]
    for edges in graph.instances.values():
        assert [edge.belief for edge in edges] == pytest.approx(posteriors(edges), abs=1e-12)


def test_instances_share_their_polygons(corner):
    instances = corner.hypergraph.instances
    first, second = ([edge for edge in instances[faces] if edge.key == ("polygon", (1,))] for faces in [(1, 2), (1, 3)])
    assert first[0] is second[0]
