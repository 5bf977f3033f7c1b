"""The operators of ``ai.onnx.ml``, against ONNX Runtime."""

import lamina
import numpy as np
import pytest
from lamina.frontend.onnx.ml import ML_RULES
from onnx import numpy_helper
from onnx_graphs import (
    OnnxGraph,
    assert_imports_like_onnxruntime,
    assert_outputs_agree,
    run_onnxruntime,
)

TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]


class MlGraph(OnnxGraph):
    def add(self, op_type, *operands, domain="ai.onnx.ml", **attributes):
        return super().add(op_type, *operands, domain=domain, **attributes)

    def model(self, *outputs):
        model = super().model(*outputs)
        model.opset_import[1].version = 4
        return model

    def numbers(self, count):
        return self.normal(count).tolist()

    def examples(self, dtype=np.float32):
        """Seven of three features, the first of which are all zero."""
        rows = self.normal(7, 3) * np.arange(7)[:, None] / (1 if np.dtype(dtype).kind == "i" else 3)
        return self.input(rows.astype(dtype), shape=["n", 3])


def scalings(g):
    outputs = []
    for x in (*map(g.examples, (np.float32, np.float64, np.int64)), g.random_input(3)):
        outputs += [g.Scaler(x, offset=g.numbers(n), scale=g.numbers(n)) for n in (1, 3)]
        outputs += [g.Normalizer(x, norm=norm) for norm in ("MAX", "L1", "L2")]
    return *outputs, g.Binarizer(g.examples(), threshold=0.3)


def imputations(g):
    x, counts = g.input([[np.nan, 1, 2], [2, np.nan, np.inf]]), g.input([[0, -1, 2], [-1, 0, 5]])
    return (
        g.Imputer(x, imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=np.nan),
        g.Imputer(x, imputed_value_floats=[7.0], replaced_value_float=2.0),
        g.Imputer(counts, imputed_value_int64s=[7, 8, 9], replaced_value_int64=-1),
    )


def selections(g):
    x = g.examples()
    return (
        g.ArrayFeatureExtractor(g.random_input(2, 3, 5), [[4, 0], [0, 2]]),
        g.ArrayFeatureExtractor(g.input([10, 20, 30]), g.input([2, 2, 0, 1])),
        g.ArrayFeatureExtractor(x, 1),
        g.FeatureVectorizer(x, g.random_input(7, 2, 2), x, inputdimensions=[2, 4, 5]),
        g.FeatureVectorizer(g.input([1, 2]), inputdimensions=[3]),
    )


def encodings(g):
    keys = g.rng.permutation(40)[:19].tolist()
    whole, real = g.input(np.arange(-2, 42).reshape(4, 11)), g.input([np.nan, 0.5, 2.7, -0.0, 9])
    tensors = {"keys": np.int64([3, 1]), "values": np.float64([5, 6]), "default": np.float64([7])}
    return (
        g.OneHotEncoder(whole, cats_int64s=keys),
        g.OneHotEncoder(g.input([2.7, 0.0]), cats_int64s=[2, 5, 0], zeros=0),
        g.LabelEncoder(whole, keys_int64s=keys, values_floats=g.numbers(19), default_float=3.0),
        g.LabelEncoder(whole, keys_int64s=[5, 5], values_int64s=[1, 2]),
        g.LabelEncoder(real, keys_floats=[0.5, np.nan, 0.0], values_int64s=[1, 2, 3]),
        g.LabelEncoder(
            whole, **{f"{name}_tensor": numpy_helper.from_array(x) for name, x in tensors.items()}
        ),
    )


def linear_models(g):
    x, outputs = g.examples(), []
    for transform in TRANSFORMS:
        for scores, labels in ((1, [4, 9]), (2, [4, 9]), (4, [7, 5, 3, 1])):
            how = {"coefficients": g.numbers(3 * scores), "post_transform": transform}
            how["intercepts"] = [*g.numbers(scores - 1), 0.0]
            outputs += g.LinearClassifier(x, classlabels_ints=labels, outputs=2, **how)
            outputs += [g.LinearRegressor(x, targets=scores, **how)] * (
                transform == "NONE" or scores > 1
            )
    shares = g.input([[0.02, 0.3], [0.7, 0.99]])
    unit = {"coefficients": [1.0, 0.0, 0.0, 1.0], "targets": 2}
    return (
        *outputs,
        g.LinearRegressor(shares, post_transform="PROBIT", **unit),
        g.LinearRegressor(g.random_input(2), **unit),
    )


def machine(g, kernel, vectors, rows):
    return {
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.5, 3.0],
        "support_vectors": g.numbers(3 * vectors),
        "coefficients": g.numbers(rows * vectors),
    }


def svm_regressors(g):
    x = g.examples()
    return (
        *(g.SVMRegressor(x, n_supports=5, rho=[0.2], **machine(g, k, 5, 1)) for k in KERNELS),
        g.SVMRegressor(x, n_supports=5, rho=[0.2], one_class=1, **machine(g, "RBF", 5, 1)),
        g.SVMRegressor(x, coefficients=g.numbers(3), rho=[0.2], kernel_params=[0.0] * 3),
    )


def svm_classifier(g, x, counts, kernel="RBF", probabilities=False, **how):
    pairs = len(counts) * (len(counts) - 1) // 2
    how |= machine(g, kernel, sum(counts), len(counts) - 1) | {"rho": g.numbers(pairs)}
    how |= {"prob_a": g.numbers(pairs), "prob_b": g.numbers(pairs)} if probabilities else {}
    labels = [3 * n + 1 for n in range(len(counts))]
    return g.SVMClassifier(x, classlabels_ints=labels, vectors_per_class=counts, outputs=2, **how)


def svm_classifiers(g):
    x, outputs = g.examples(), []
    for counts in ([2, 3], [2, 1, 3, 2]):
        for kernel, transform in zip(KERNELS, TRANSFORMS, strict=True):
            outputs += svm_classifier(g, x, counts, kernel, post_transform=transform)
        outputs += svm_classifier(g, x, counts, probabilities=True)
    for weights, rho in ((g.normal(3, 3), 3), (g.normal(3, 3), 1), (g.normal(2, 3), 1)):
        how = {"classlabels_ints": [4, 5, 6][: len(weights)], "kernel_params": [0.0] * 3}
        for signed in (weights.ravel().tolist(), abs(weights).ravel().tolist()):
            outputs += g.SVMClassifier(x, coefficients=signed, rho=[0.1] * rho, outputs=2, **how)
    return outputs


CASES = [scalings, imputations, selections, encodings, linear_models, svm_regressors]
CASES += [svm_classifiers]


@pytest.mark.parametrize("case", CASES)
def test_results(case):
    assert_imports_like_onnxruntime(g := MlGraph(), *case(g))


def test_every_operator_is_tested():
    g = MlGraph()
    for case in CASES:
        case(g)
    assert set(ML_RULES.rules) == {f"{node.domain}::{node.op_type}" for node in g.nodes}


def test_a_compiled_pipeline():
    g = MlGraph()
    x = g.Scaler(g.examples(), offset=g.numbers(3), scale=g.numbers(3))
    label, shares = svm_classifier(g, x, [2, 1, 2], probabilities=True)
    model = g.model(g.LabelEncoder(label, keys_int64s=[7, 1, 4], values_int64s=[0, 1, 2]), shares)
    assert_outputs_agree(lamina.compile(model).run(g.feeds), run_onnxruntime(model, g.feeds))


STRINGS = {"classlabels_strings": ["a", "b"], "coefficients": [1.0] * 6, "outputs": 2}


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (lambda g, x: g.TreeEnsembleRegressor(x), "TreeEnsembleRegressor: .* not supported"),
        (lambda g, x: g.LinearClassifier(x, **STRINGS)[0], "classlabels_strings=.* not supported"),
        (lambda g, x: g.Scaler(x, offset=[1.0, 2.0]), "offset must have 1 or 3 entries, got 2"),
        (lambda g, x: g.LinearRegressor(x, coefficients=[1.0] * 5, targets=2), "must have 2 rows"),
        (lambda g, x: g.OneHotEncoder(x, cats_int64s=[99], zeros=0), "out of range"),
    ],
)
def test_wrong_nodes(node, message):
    g = MlGraph()
    with pytest.raises(lamina.LaminaError, match=message):
        lamina.interpret(g.model(node(g, g.examples())), g.feeds)
