"""Compiling is linear in the length of a graph. Calls are counted, since times vary."""

import cProfile

import lamina
import numpy as np
import pytest
from long_graphs import FAMILIES, long_model


def nodes_and_calls(family, nodes):
    """Up to code generation, which sees each distinct kernel once however long the graph is."""
    model, _ = long_model(family, nodes)
    with cProfile.Profile(builtins=False, subcalls=False) as profile:
        lamina.run_pipeline(lamina.import_model(model), "lamina-plan")
    return len(model.graph.node), sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("family", FAMILIES)
def test_a_later_node_costs_no_more_than_an_earlier_one(family):
    nodes_and_calls(family, 60)  # Imports, and fills caches.
    nodes, calls = np.transpose([nodes_and_calls(family, n) for n in (60, 150, 400)])
    earlier, later = np.diff(calls) / np.diff(nodes)
    assert later <= 1.03 * earlier
