"""Mixes of dialects mean the same as parsed, after each stage, and compiled."""

import lamina
import numpy as np
import pytest
from lamina.dialects.entry import input_name, main_function
from mixed_programs import CASES
from random_tensor_programs import random_program

QUICK = ("argmax_between_graphs", "branches_on_tensors", "memref_through_the_graph")
QUICK_SEEDS = (0, 1, 38)


def copied(arguments):
    return [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]


def stages(text):
    """The module as parsed and after some stages, each time read back from its text."""
    module = lamina.import_model(text)
    yield module
    for stage in ("simplify", "kernels", "plan"):
        lamina.run_pipeline(module, f"lamina-{stage}")
        yield lamina.print_module(module)


def assert_runs(run, case):
    main = main_function(lamina.import_model(case.text))
    names = [input_name(main, number) for number in range(len(main.args))]
    given, wanted = copied(case.arguments), copied(case.arguments)
    results, expected = run(dict(zip(names, given, strict=True))), case.reference(*wanted)
    expected = () if expected is None else expected if isinstance(expected, tuple) else (expected,)
    for actual, value in zip([*results, *given], [*expected, *wanted], strict=True):
        assert np.shape(actual) == np.shape(value)
        np.testing.assert_allclose(actual, value, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in CASES]
)
class TestMix:
    def test_interpreted(self, name):
        for module in stages(CASES[name].text):
            assert_runs(lambda feeds, module=module: lamina.interpret(module, feeds), CASES[name])

    def test_compiled(self, name):
        assert_runs(lamina.compile(CASES[name].text).run, CASES[name])


@pytest.mark.parametrize(
    "seed", [n if n in QUICK_SEEDS else pytest.param(n, marks=pytest.mark.slow) for n in range(60)]
)
def test_tensors_keep_their_values_in_place(seed):
    text, feeds = random_program(seed)
    expected, module = lamina.interpret(text, feeds), lamina.import_model(text)
    lamina.run_pipeline(module, "lamina-kernels")
    np.testing.assert_array_equal(lamina.interpret(module, feeds), expected)
    np.testing.assert_array_equal(lamina.compile(module).run(feeds), expected)
