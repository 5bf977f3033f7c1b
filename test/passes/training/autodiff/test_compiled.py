"""Backward graphs compile to code that agrees with the interpreter."""

import lamina
import pytest
from gradient_cases import CASES, conv
from gradient_checks import assert_compiles_alike, differentiated, random_feeds
from lamina.core.dtypes import F32

QUICK = ("conv-strided", "conv-depthwise", "pool-max", "gather", "layer-norm", "loop", "if-else")


def cases(quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in CASES]


def check(function, shapes, **options):
    module = differentiated(function, shapes, 1, F32)
    assert_compiles_alike(module, random_feeds(shapes, dtype=F32), **options)


@pytest.mark.parametrize("name", cases(QUICK))
def test_on_the_cpu(name):
    check(*CASES[name])


@pytest.mark.parametrize("name", cases(["conv-strided"]))
def test_on_the_gpu(name, gpu):
    check(*CASES[name], device="cuda")


@pytest.mark.slow
def test_both_gradients_of_a_large_convolution_use_packed_panels():
    shapes = [(3, 22, 19, 40), (3, 3, 40, 56)]
    module = differentiated(conv([1, 1], [1, 1], [1, 1], [1, 1]), shapes, 1, F32)
    passes = {"before:layout": "nn-winograd{variable_weights=true}"}
    feeds = random_feeds(shapes, dtype=F32)
    feeds["x1"] /= 20  # So that the results are of the size of the inputs.
    assert_compiles_alike(module, feeds, passes=passes, mcpu="haswell")
    lamina.run_pipeline(module, f"{passes['before:layout']},lamina-fuse", mcpu="haswell")
    text = lamina.print_module(module)
    assert (text.count("nn.winograd"), text.count("nn.pack")) == (2, 3)
    (filtering,) = (group for group in text.split("nn.group") if "nn.conv" in group)
    assert "nn.transpose" not in filtering.partition("nn.conv")[0]
