"""Small, valid models on which a tempting but wrong rewrite changes the answer.

``CASES[name]()`` gives a model and its feeds, the same each time. Judge a result with
``assert_outputs_agree`` against ``run_onnxruntime``. To add a case, write a function in one of
these modules that fills an ``OnnxGraph`` and returns its outputs.
"""

import inspect
from functools import partial

from onnx_graphs import OnnxGraph

from . import boundaries, composites, movement, numbers, products, windows


def _build(fill):
    graph = OnnxGraph(opset=17)
    return graph.model(*fill(graph)), graph.feeds


CASES = {
    name: partial(_build, fill)
    for module in (boundaries, composites, movement, numbers, products, windows)
    for name, fill in inspect.getmembers(module, inspect.isfunction)
    if fill.__module__ == module.__name__ and not name.startswith("_")
}
