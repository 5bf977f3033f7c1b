"""Linear models and support vector machines.

ONNX says little about their scores for two classes, so those are ONNX Runtime's.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ....core.dtypes import BOOL, F32, I64
from ....dialects import nn
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor, tracing
from ....dialects.nn.axes import insert_axis, take
from ....dialects.nn.helpers.functions import clamp, where
from ....dialects.nn.helpers.indexing import arg_extreme
from ....dialects.nn.helpers.transcendental import sigmoid
from ....errors import UnsupportedError
from ..operands import require_choice
from ..rules import RuleTable
from .features import as_rows

rule = RuleTable(domain="ai.onnx.ml")

_TRANSFORMS = ("NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT")
_MOST_SWEEPS = 100


def _matrix(numbers: Sequence[float], rows: int, what: str) -> np.ndarray:
    fits = rows > 0 and len(numbers) > 0 and len(numbers) % rows == 0
    require(fits, f"{what} must have {rows} rows, got {len(numbers)} numbers")
    return np.array(numbers, F32).reshape(rows, -1)


def _linear(x: Tensor, weights: np.ndarray, intercepts: Sequence[float] = ()) -> Tensor:
    """Each row of ``weights`` gives a score."""
    count = len(weights)
    require(len(intercepts) in (0, count), f"it needs {count} intercepts, got {len(intercepts)}")
    scores = x @ x.graph.constant(weights).transpose([1, 0])
    return scores + x.graph.constant(np.array(intercepts, F32)) if intercepts else scores


def _probit(p: Tensor) -> Tensor:
    """By Winitzki's inverse of ``erf``, as in ONNX's reference. It is good to about 2e-3."""
    logarithm = (4 * p * (1 - p)).apply("log")
    centre = 2 / (math.pi * 0.147) + logarithm / 2
    size = (2 * ((centre * centre - logarithm / 0.147).apply("sqrt") - centre)).apply("sqrt")
    return where(p < 0.5, -size, size)


def _transformed(scores: Tensor, transform: str) -> Tensor:
    require_choice("post_transform", transform, _TRANSFORMS)
    if transform == "PROBIT":
        return _probit(scores)
    if transform == "NONE" or scores.shape[1] == 1:
        return scores
    if transform == "LOGISTIC":
        return sigmoid(scores)
    if transform == "SOFTMAX_ZERO":
        scores = where(abs(scores) > 1e-7, scores, -math.inf)
    return scores.emit(nn.SoftmaxOp, scores.shape, axis=1)


def _two_scores(negative: Tensor, positive: Tensor, transform: str) -> Tensor:
    """Both classes' scores, where the model computes only that of the second."""
    require_choice("post_transform", transform, _TRANSFORMS)
    if transform == "PROBIT":
        raise UnsupportedError("PROBIT is not defined where two classes have one score")
    if transform == "LOGISTIC":
        negative, positive = sigmoid(-positive), sigmoid(positive)
    return positive.graph.concat([negative, positive], 1)


def _labels(labels: Sequence[int], chosen: Tensor) -> Tensor:
    return chosen.graph.constant(np.array(labels, I64)).gather(0, chosen)


@rule("LinearRegressor")
def linear_regressor(
    x: Tensor,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    targets: int,
    post_transform: str,
) -> Tensor:
    scores = _linear(as_rows(x), _matrix(coefficients, targets, "coefficients"), intercepts)
    return _transformed(scores, post_transform)


@rule("LinearClassifier", ignores=("multi_class",))
def linear_classifier(
    x: Tensor,
    *,
    classlabels_ints: Sequence[int],
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    post_transform: str,
) -> tuple[Tensor, Tensor]:
    labels, count = classlabels_ints, len(intercepts) or len(classlabels_ints)
    scores = _linear(as_rows(x), _matrix(coefficients, count, "coefficients"), intercepts)
    if count > 1:
        require(len(labels) == count, f"it needs {count} labels, got {len(labels)}")
        return _labels(labels, arg_extreme("max", scores, 1)), _transformed(scores, post_transform)
    require(len(labels) == 2, f"one score needs 2 labels, got {len(labels)}")
    return _labels(labels, take(scores, 1, 0) > 0), _two_scores(1 - scores, scores, post_transform)


def _kernel(x: Tensor, vectors: np.ndarray, kind: str, parameters: Sequence[float]) -> Tensor:
    """``[examples, vectors]``."""
    require_choice("kernel_type", kind, ("LINEAR", "POLY", "RBF", "SIGMOID"))
    require(len(parameters) == 3, f"kernel_params needs 3 entries, got {len(parameters)}")
    gamma, offset, degree = parameters
    if kind == "RBF":
        rows = insert_axis(x.assume_shape((x.shape[0], vectors.shape[1])), 1)
        differences = rows - x.graph.constant(vectors)
        return (-gamma * (differences * differences).reduce("add", [2])).apply("exp")
    products = _linear(x, vectors)
    if kind == "LINEAR":
        return products
    shifted = gamma * products + offset
    return shifted.apply("pow", degree) if kind == "POLY" else shifted.apply("tanh")


@rule("SVMRegressor")
def svm_regressor(
    x: Tensor,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    support_vectors: Sequence[float] = (),
    n_supports: int,
    kernel_type: str,
    kernel_params: Sequence[float] = (0, 0, 0),
    one_class: int,
) -> Tensor:
    x = as_rows(x)
    if n_supports:
        vectors = _matrix(support_vectors, n_supports, "support_vectors")
        x = _kernel(x, vectors, kernel_type, kernel_params)
    scores = _linear(x, _matrix(coefficients, 1, "coefficients"), rho[:1])
    return 2 * (scores > 0).astype(F32) - 1 if one_class else scores


@rule("SVMClassifier")
def svm_classifier(
    x: Tensor,
    *,
    classlabels_ints: Sequence[int],
    coefficients: Sequence[float],
    rho: Sequence[float],
    support_vectors: Sequence[float] = (),
    vectors_per_class: Sequence[int] = (),
    kernel_type: str,
    kernel_params: Sequence[float] = (0, 0, 0),
    prob_a: Sequence[float] = (),
    prob_b: Sequence[float] = (),
    post_transform: str,
) -> tuple[Tensor, Tensor]:
    """With support vectors, each pair of classes has a score, and votes for one of the two."""
    x, graph, labels, count = as_rows(x), x.graph, classlabels_ints, len(classlabels_ints)
    if not sum(vectors_per_class):
        scores = _linear(x, _matrix(coefficients, count, "coefficients"), [*rho[:1]] * count)
        chosen, most = _labels(labels, arg_extreme("max", scores, 1)), scores.reduce("max", [1])
        if len(rho) == 1 and count == 2:
            chosen = where(most >= 0.5 if min(coefficients) >= 0 else most > 0, labels[1], chosen)
        return chosen, _transformed(scores, post_transform)
    is_valid = len(vectors_per_class) == count > 1 and min(vectors_per_class) >= 0
    require(is_valid, "vectors_per_class needs a count for each of two or more classes")
    vectors = _matrix(support_vectors, sum(vectors_per_class), "support_vectors")
    pairs = np.array(list(combinations(range(count), 2)))
    weights = _pair_weights(coefficients, vectors_per_class, pairs)
    scores = _linear(_kernel(x, vectors, kernel_type, kernel_params), weights, rho)
    wins = (scores > 0).astype(F32)
    first, second = (graph.constant(np.eye(count, dtype=F32)[side]) for side in pairs.T)
    chosen = _labels(labels, arg_extreme("max", wins @ first + (1 - wins) @ second, 1))
    if prob_a:
        is_valid = len(prob_a) == len(prob_b) == len(pairs)
        require(is_valid, f"prob_a and prob_b need {len(pairs)} entries")
        slope, offset = (graph.constant(np.array(p, F32)) for p in (prob_a, prob_b))
        scores = _coupled(sigmoid(-(scores * slope + offset)), pairs, count)
    elif count == 2:
        negative = -scores if post_transform == "NONE" else 1 - scores
        return chosen, _two_scores(negative, scores, post_transform)
    return chosen, _transformed(scores, post_transform)


def _pair_weights(
    coefficients: Sequence[float], vectors_per_class: Sequence[int], pairs: np.ndarray
) -> np.ndarray:
    """``[pairs, vectors]``. A vector has a coefficient against each class but its own."""
    owners = np.repeat(np.arange(len(vectors_per_class)), vectors_per_class)
    against = _matrix(coefficients, len(vectors_per_class) - 1, "coefficients")
    require(against.shape[1] == len(owners), f"coefficients must have {len(owners)} columns")
    first, second = pairs.T
    of_first = np.where(owners == first[:, None], against[second - 1], 0)
    return of_first + np.where(owners == second[:, None], against[first], 0)


def _coupled(pairwise: Tensor, pairs: np.ndarray, count: int) -> Tensor:
    """Each class's probability from those of the pairs, by Wu, Lin and Weng's second method.

    It minimises ``p @ q @ p`` one coordinate at a time, and stops where LIBSVM does.
    """
    graph, examples = pairwise.graph, pairwise.shape[0]
    numbers = np.zeros((count, count), I64)
    numbers[*pairs.T] = numbers[*pairs.T[::-1]] = range(len(pairs))
    upper, unit = (
        graph.constant(np.tri(count, dtype=BOOL).T),
        graph.constant(np.eye(count, dtype=F32)),
    )
    beats = clamp(pairwise, 1e-7, 1 - 1e-7).gather(1, graph.constant(numbers))
    beats = where(upper, beats, 1 - beats) * (1 - unit)
    loses = beats.transpose([0, 2, 1])
    diagonal = (loses * loses).reduce("add", [2], keepdims=True)
    q = diagonal * unit - beats * loses

    def residuals(p: Tensor) -> Tensor:
        products = (q * insert_axis(p, 1)).reduce("add", [2])
        return (p * products).reduce("add", [1], keepdims=True) - products

    def descend(p: Tensor, direction: Tensor) -> list[Tensor]:
        moved = p + direction * residuals(p) / diagonal.reshape(p.shape)
        return [moved / moved.reduce("add", [1], keepdims=True)]

    def sweep(_: Tensor, p: Tensor) -> list[Tensor]:
        is_far = abs(residuals(p)).reduce("max", [1], keepdims=True) >= 0.005 / count
        (better,) = tracing.loop(graph, descend, count, [p], [unit])
        return [is_far.reduce("max", [0, 1]), where(is_far, better, p)]

    initial = [graph.full((), True, BOOL), graph.full((examples, count), 1 / count, F32)]
    return tracing.loop(graph, sweep, _MOST_SWEEPS, initial, conditional=True)[1]
