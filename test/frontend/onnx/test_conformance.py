"""ONNX's own node tests. ``conformance.py`` lists the exceptions, with their reasons."""

import conformance
import lamina
import pytest
from conformance import (
    cases,
    compiled_for,
    failures,
    interpreted_from_text,
    listed,
    with_open_dimensions,
)
from sampling import sampled

PARTS = 16
EXCEPTIONS = conformance.REFUSED | conformance.RANDOM | conformance.ROUNDED | conformance.DISPUTED

in_parts = pytest.mark.parametrize(
    "part", ["first", *(pytest.param(n, marks=pytest.mark.slow) for n in range(PARTS))]
)


def share(part):
    """The first case of each operator, or a run of the others, which have kernels in common."""
    alone = (case for case in reversed(cases()) if len(case.model.graph.node) == 1)
    first = {case.model.graph.node[0].op_type: case for case in alone}.values()
    if part == "first":
        return list(first)
    names = {case.name for case in first}
    others = [case for case in cases() if case.name not in names]
    return others[len(others) * part // PARTS : len(others) * (part + 1) // PARTS]


@pytest.mark.parametrize("start", sampled(range(4), one_in=4))
@in_parts
def test_through_compiled_code(part, start):
    assert failures(share(part)[start::4], compiled_for("CPU")) == {}


@in_parts
def test_through_text_and_the_interpreter(part):
    assert failures(share(part), interpreted_from_text) == {}


@in_parts
def test_with_open_dimensions(part):
    opened = [with_open_dimensions(case) for case in share(part) if "expanded" not in case.name]
    assert failures(opened, lamina.interpret) == {}


@pytest.mark.slow
@in_parts
def test_on_the_gpu(part, gpu):
    assert failures(share(part), compiled_for("CUDA")) == {}


def test_the_exceptions_are_few_and_each_names_a_case():
    assert len(cases()) >= 2020
    assert sum(bool(listed(case, EXCEPTIONS)) for case in cases()) <= 0.03 * len(cases())
    assert all(any(listed(case, {name: True}) for case in cases()) for name in EXCEPTIONS)
