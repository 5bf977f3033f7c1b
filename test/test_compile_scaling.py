"""Compiling is linear in the length of a graph. Calls are counted, since times vary."""

import cProfile

import lamina
import numpy as np
import pytest
from long_graphs import FAMILIES, long_model
from onnx_graphs import OnnxGraph
from sampling import sampled


def nodes_and_calls(family, nodes):
    """Up to code generation, which sees each distinct kernel once however long the graph is."""
    model, _ = long_model(family, nodes)
    with cProfile.Profile(builtins=False, subcalls=False) as profile:
        lamina.run_pipeline(lamina.import_model(model), "lamina-plan")
    return len(model.graph.node), sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("family", sampled(FAMILIES, 3))
def test_a_later_node_costs_no_more_than_an_earlier_one(family):
    nodes_and_calls(family, 60)  # Imports, and fills caches.
    nodes, calls = np.transpose([nodes_and_calls(family, n) for n in (60, 150, 400)])
    earlier, later = np.diff(calls) / np.diff(nodes)
    assert later <= 1.03 * earlier


def open_concat(parts):
    g = OnnxGraph()
    inputs = [g.input(g.normal(n % 3, 2), shape=[f"n{n}", 2]) for n in range(parts)]
    return g.model(g.Concat(*inputs, axis=0)), g.feeds


def test_the_code_for_a_concat_of_open_lengths_grows_with_its_parts():
    def operations(parts):
        module = lamina.import_model(open_concat(parts)[0])
        lamina.run_pipeline(module, "lamina-loops")
        return sum(1 for _ in module.walk())

    assert operations(96) <= 1.5 * 8 * operations(12)


def test_parts_with_long_offsets_land_in_their_places():
    model, feeds = open_concat(35)
    np.testing.assert_array_equal(lamina.compile(model)(**feeds), np.concatenate([*feeds.values()]))
