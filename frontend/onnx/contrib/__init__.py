"""Operators that ONNX Runtime runs and ONNX does not define, which published files have."""

from ..rules import RuleTable
from . import fused, quantized, retired

CONTRIB_RULES = RuleTable(fused.rule, quantized.rule, retired.rule)
