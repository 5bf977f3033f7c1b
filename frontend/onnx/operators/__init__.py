"""The rules for ONNX's operators. One without a rule is imported from its standard definition."""

from ...tables import tables_in
from ..rules import RuleTable

RULES = RuleTable(*tables_in(__name__))
