"""The rules of ATen's operators. PyTorch decomposes the others into these."""

from ..rules import RuleTable
from . import (
    attention,
    convolution,
    factories,
    indexing,
    normalization,
    pointwise,
    products,
    reductions,
    views,
)

RULES = RuleTable(
    attention.rule,
    convolution.rule,
    factories.rule,
    indexing.rule,
    normalization.rule,
    pointwise.rule,
    products.rule,
    reductions.rule,
    views.rule,
)
