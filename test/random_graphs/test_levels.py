import numpy as np
import pytest
from lamina.dialects import nn
from lamina.dialects.text import parse_module, print_module

from random_graphs.case import Draft
from random_graphs.checks import fault, shrink
from random_graphs.generator import random_case
from random_graphs.oracle import Oracle

BATCH = 10


@pytest.mark.parametrize(
    ("level", "first"),
    [
        pytest.param(level, first, marks=pytest.mark.slow if first >= count / 4 else ())
        for level, count in {"graph": 200, "O0": 10, "O1": 10, "O2": 30, "flags": 10}.items()
        for first in range(0, count, BATCH)
    ],
)
def test_a_level_agrees_with_the_interpreter(level, first):
    faults = {seed: fault(random_case(seed), level) for seed in range(first, first + BATCH)}
    assert not {seed: message for seed, message in faults.items() if message}


def test_a_seed_gives_one_graph_whose_text_reads_back():
    for seed in range(20):
        text = print_module(random_case(seed).module())
        assert print_module(random_case(seed).module()) == text
        assert print_module(parse_module(text)) == text


@pytest.mark.parametrize(
    ("formula", "rewritten", "is_wrong"),
    [
        (lambda x: x / 41, lambda x: x * (1 / 41), True),
        (lambda x: x + 0.0, lambda x: x, True),
        (lambda x: x - x, lambda x: x.graph.full(x.shape, 0, x.dtype), True),
        (lambda x: x.apply("tanh"), lambda x: x.apply("tanh") * 1.0001, True),
        (lambda x: x * 0.3 * 0.7 - 1, lambda x: x * 0.21 - 1, False),
    ],
)
def test_the_oracle_tells_rounding_from_a_wrong_rewrite(formula, rewritten, is_wrong):
    draft = Draft(0)
    data = np.float32([-0.0, np.inf, 1 / 0.21, *range(41, 410, 41)])
    x = draft.input(data.shape, data.dtype, lambda shape, symbols: data)
    original, changed = (draft.case([f(x).value]) for f in (formula, rewritten))
    outputs = Oracle(changed.module(), changed.feeds()[0]).expected
    objection = Oracle(original.module(), original.feeds()[0]).objection(outputs)
    assert (objection is not None) == is_wrong


def test_a_failure_shrinks_to_its_cause():
    def has_conv(case):
        return any(isinstance(op, nn.ConvOp) for op in case.ops())

    small = shrink(next(filter(has_conv, map(random_case, range(100)))), has_conv)
    assert [op.name for op in small.ops()] == ["nn.conv"]
    assert fault(small, "graph") is None
