"""ONNX's own node tests: which are in scope, how one is judged, and those that do not pass."""

import re
import warnings
from copy import deepcopy
from dataclasses import replace
from functools import cache

import lamina
import numpy as np
import pytest
from lamina import onnx_backend
from lamina.dialects.verification import verify
from lamina.driver.interpretation import interpret_specialisations
from lamina.driver.sources.reading import load_module
from lamina.frontend.onnx.tensors import TYPE_CODES
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx_graphs import assert_outputs_agree, run_onnxruntime

REFUSED = {
    "dequantizepacked_.*": "GGUF's block formats have no rule",
    "tfidfvectorizer_.*": "an operator on text",
}
RANDOM = {
    "bernoulli.*|training_dropout(_default)?(_mask)?": "the suite draws from NumPy's generator",
}
ROUNDED = {
    "attention_4d_causal_fp16_expanded": (2**-10, "one ulp of float16"),
    "dft_inverse.*": (2e-7, "a trace of the other bins, where exactly 0 is expected"),
    "geglu.*": (2e-7, "1 + erf cancels, for a result near 0"),
    "logsoftmax_small_.*_expanded(_ver18)?": (1e-5, "the graph itself rounds log(1 + tiny) to 0"),
}
"""With a bound on the error, as a part of the largest expected value. Some devices pass."""
DISPUTED = {
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the suite counts a window's overhang, unlike ONNX Runtime, which Lamina must then match"
    ),
}


@cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        return [case for case in load_model_tests(kind="node") if in_scope(case.model)]


def in_scope(model):
    values = [*model.graph.input, *model.graph.output]
    has_our_types = all(v.type.tensor_type.elem_type in TYPE_CODES.values() for v in values)
    return has_our_types and not any(
        node.domain or node.op_type == "ImageDecoder" for node in model.graph.node
    )


def with_open_dimensions(case):
    """Each extent of an input that is over 1 gets a name, which equal extents share."""
    model = deepcopy(case.model)
    for dim in (dim for x in model.graph.input for dim in x.type.tensor_type.shape.dim):
        if dim.dim_value > 1:
            dim.dim_param = f"was{dim.dim_value}"
    return replace(case, model=model)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def compiled_for(device):
    return lambda model, feeds: onnx_backend.run_model(model, feeds, device)


def interpreted_from_text(model, feeds):
    """Prints the imported graph, parses that, and interprets what comes back."""
    return interpret_specialisations(
        lambda facts: through_text(load_module(model, {}, facts=facts)), feeds
    )


def through_text(module):
    verify(module)
    parsed = lamina.import_model(text := lamina.print_module(module))
    assert lamina.print_module(parsed) == text
    return parsed


def listed(case, exceptions):
    return next(
        (x for name, x in exceptions.items() if re.fullmatch(f"test_({name})", case.name)), None
    )


def check(case, run):
    """Whether it passes. It raises unless it does, or fails just as the lists say."""
    inputs, expected = ([as_array(value) for value in values] for values in case.data_sets[0])
    feeds = {x.name: array for x, array in zip(case.model.graph.input, inputs, strict=True)}
    if listed(case, REFUSED):
        with pytest.raises(lamina.UnsupportedError, match=case.model.graph.node[0].op_type):
            run(case.model, feeds)
        return False
    actual = run(case.model, feeds)
    assert [(x.shape, x.dtype) for x in actual] == [(x.shape, x.dtype) for x in expected]
    if is_disputed := listed(case, DISPUTED):
        expected = run_onnxruntime(case.model, feeds)
    # ONNX's runner allows bfloat16 the same.
    rtol = 2**-6 if any(x.dtype.name == "bfloat16" for x in expected) else case.rtol
    try:
        assert_outputs_agree(actual, expected, rtol, case.atol)
    except AssertionError:
        if rounded := listed(case, ROUNDED):
            assert max(map(relative_error, actual, expected)) <= rounded[0]
        elif not listed(case, RANDOM):
            raise
        return False
    return not is_disputed


def failures(cases, run):
    """Why each of them is worse than the lists allow."""
    found = {}
    for case in cases:
        try:
            check(case, run)
        except (Exception, pytest.fail.Exception) as error:
            found[case.name] = f"{type(error).__name__}: {error}"
    return found


def relative_error(actual, expected):
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    with np.errstate(all="ignore"):
        errors = np.where(is_same, 0, np.abs(actual - expected) / largest)
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max(initial=0))
