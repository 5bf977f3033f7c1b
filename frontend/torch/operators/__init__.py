"""The rules of ATen's operators. PyTorch decomposes the others into these."""

from ...tables import tables_in
from ..rules import RuleTable

RULES = RuleTable(*tables_in(__name__))
