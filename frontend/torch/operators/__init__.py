"""The rules of ATen's operators. PyTorch decomposes the others into these."""

from ..rules import RuleTable
from . import (
    attention,
    convolution,
    factories,
    indexing,
    logic,
    normalization,
    ordering,
    pointwise,
    pooling,
    products,
    reductions,
    sampling,
    views,
)

RULES = RuleTable(
    attention.rule,
    convolution.rule,
    factories.rule,
    indexing.rule,
    logic.rule,
    normalization.rule,
    ordering.rule,
    pointwise.rule,
    pooling.rule,
    products.rule,
    reductions.rule,
    sampling.rule,
    views.rule,
)
