"""Operators that ONNX Runtime runs and ONNX does not define, which published files have."""

from ...tables import tables_in
from ..rules import RuleTable

CONTRIB_RULES = RuleTable(*tables_in(__name__))
