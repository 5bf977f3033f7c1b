"""Operators that ONNX Runtime's quantiser and optimiser leave in published files."""

from ..rules import RuleTable
from . import fused, quantized

CONTRIB_RULES = RuleTable(fused.rule, quantized.rule)
