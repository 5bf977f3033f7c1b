"""The rules for ONNX's operators. One without a rule is imported from its standard definition."""

from ..rules import RuleTable
from . import (
    activations,
    arithmetic,
    constants,
    convolution,
    indexing,
    linear,
    normalization,
    pooling,
    reductions,
    resize,
    shapes,
    slicing,
    transcendental,
)

RULES = RuleTable(
    activations.rule,
    arithmetic.rule,
    constants.rule,
    convolution.rule,
    indexing.rule,
    linear.rule,
    normalization.rule,
    pooling.rule,
    reductions.rule,
    resize.rule,
    shapes.rule,
    slicing.rule,
    transcendental.rule,
)
