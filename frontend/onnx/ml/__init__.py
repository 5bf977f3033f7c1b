"""The operators of ``ai.onnx.ml`` that take and give numbers."""

from ...tables import tables_in
from ..rules import RuleTable

ML_RULES = RuleTable(*tables_in(__name__))
