"""Models of any length, each of which tempts a pass to do quadratic work."""

from onnx_graphs import OnnxGraph


def _elementwise_chain(g, nodes):
    """One value and one constant have a use in every step."""
    first = x = g.random_input(5, 24)
    half = g.weight(0.5)
    while len(g.nodes) < nodes:
        x = g.Tanh(g.Add(g.Mul(x, half), first))
    return x


def _conv_net(g, nodes):
    x = g.random_input(1, 8, 6, 7)
    while len(g.nodes) < nodes:
        y = g.Conv(x, g.normal(8, 8, 3, 3) / 20, pads=[1, 1, 1, 1])
        y = g.BatchNormalization(y, g.normal(8), g.normal(8), g.normal(8), 1 + g.normal(8) ** 2)
        x = g.Tanh(g.Add(g.Conv(g.Relu(y), g.normal(8, 8, 1, 1)), x))
    return x


def _transformer(g, nodes):
    x = g.input(g.normal(2, 5, 12), shape=["batch", "length", 12])
    while len(g.nodes) < nodes:
        q, k, v = (g.Add(g.MatMul(x, g.normal(12, 12) / 4), g.normal(12)) for _ in range(3))
        scores = g.Div(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1])), 3.0)
        x = g.LayerNormalization(g.Add(x, g.MatMul(g.Softmax(scores), v)), g.normal(12))
    return x


def _constant_chain(g, nodes):
    """Each constant comes from the one before, and is used."""
    x, table = g.random_input(5, 24), g.weight(g.normal(5, 24))
    while len(g.nodes) < nodes:
        table = g.Cos(table)
        x = g.Max(g.Neg(x), table)
    return x


def _many_branches(g, nodes):
    x = g.random_input(5, 24)
    return g.Concat(*(g.Relu(g.MatMul(x, g.normal(24, 3))) for _ in range(nodes // 2)), axis=1)


def _movement_chain(g, nodes):
    x = g.random_input(4, 6)
    while len(g.nodes) < nodes:
        x = g.Abs(g.Reshape(g.Transpose(g.Reshape(x, [2, 3, 4]), perm=[2, 0, 1]), [4, 6]))
    return x


FAMILIES = {
    grow.__name__.lstrip("_"): grow
    for grow in (
        _elementwise_chain,
        _conv_net,
        _transformer,
        _constant_chain,
        _many_branches,
        _movement_chain,
    )
}


def long_model(family, nodes):
    """A model of about ``nodes`` nodes, and its feeds."""
    g = OnnxGraph()
    return g.model(FAMILIES[family](g, nodes)), g.feeds
