"""ONNX's own node tests, through the importer and the interpreter."""

import re
import warnings
from pathlib import Path

import numpy as np
from lamina.errors import UnsupportedError
from lamina.frontend.onnx.operators import RULES
from lamina.frontend.onnx.schemas import find_schema
from lamina.frontend.onnx.tensors import TYPE_CODES
from onnx import ModelProto, TensorProto, defs, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx_graphs import assert_outputs_agree, run_interpreter

REFUSED = {
    "bernoulli.*|training_dropout(_default)?(_mask)?": "random",
    "bitcast.*float.*": "no primitive reinterprets a float",
    "nonmaxsuppression.*|unique.*": "the shape depends on data",
    "maxunpool.*|dequantizepacked.*|tfidfvectorizer.*|scan_sum": "no rule",
}
DIFFERENT = {
    "logsoftmax_small_.*_expanded(_ver18)?": "the graph itself rounds log(1 + tiny) to 0",
    "attention_4d_causal_fp16.*": "one ulp of float16",
    "dft_inverse.*": "2e-7 where 0 is expected",
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the expected value counts the overhang, and ONNX Runtime does not either"
    ),
}


def in_scope(model):
    values = [*model.graph.input, *model.graph.output]
    has_our_types = all(v.type.tensor_type.elem_type in TYPE_CODES.values() for v in values)
    return has_our_types and not any(
        node.domain or node.op_type == "ImageDecoder" for node in model.graph.node
    )


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def run_with_constants(case, inputs, variables):
    """Runs the case with all but its first ``variables`` inputs turned into constants."""
    model = ModelProto()
    model.CopyFrom(case.model)
    named = [(declared.name, x) for declared, x in zip(model.graph.input, inputs, strict=True)]
    del model.graph.input[variables:]
    model.graph.initializer.extend(
        numpy_helper.from_array(x, name) for name, x in named[variables:]
    )
    return run_interpreter(model, dict(named[:variables]))


def outcome(case):
    inputs, expected = ([as_array(value) for value in values] for values in case.data_sets[0])
    # The suite passes shapes, axes and trip counts as inputs, where a model has constants.
    for variables in (len(inputs), 1, 0):
        try:
            actual = run_with_constants(case, inputs, variables)
        except UnsupportedError:
            continue
        # ONNX's runner allows bfloat16 the same.
        rtol = 2**-6 if any(x.dtype.name == "bfloat16" for x in expected) else case.rtol
        try:
            assert_outputs_agree(actual, expected, rtol, case.atol)
        except AssertionError:
            return "different"
        return "passes"
    return "refused"


def expected_outcome(name):
    for listed, result in ((REFUSED, "refused"), (DIFFERENT, "different")):
        if any(re.fullmatch(f"test_({pattern})", name) for pattern in listed):
            return result
    return "passes"


def test_the_manual_lists_the_operators_that_have_no_meaning_here():
    manual = (Path(__file__).parents[3] / "docs" / "onnx.md").read_text()
    section = manual.partition("### Not supported")[2].partition("\n#")[0]
    names = {schema.name for schema in defs.get_all_schemas_with_history() if not schema.domain}
    schemas = {name: find_schema("", name, 29) for name in names - set(RULES.rules)}
    missing = {name for name, schema in schemas.items() if schema and not schema.has_body}
    assert set(re.findall(r"`(\w+)`", section)) == missing | {"Bernoulli"}


def test_each_node_test_passes_or_is_listed():
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in load_model_tests(kind="node") if in_scope(case.model)]
    outcomes = {case.name: outcome(case) for case in cases}
    assert {name: x for name, x in outcomes.items() if x != expected_outcome(name)} == {}
    assert list(outcomes.values()).count("passes") >= 1901
