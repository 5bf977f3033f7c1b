"""The operators of ``ai.onnx.ml`` that take and give numbers."""

from ..rules import RuleTable
from . import features, models

ML_RULES = RuleTable(features.rule, models.rule)
