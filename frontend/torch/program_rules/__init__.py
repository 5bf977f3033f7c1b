"""The further rules that an exported program needs, since it cannot fall back on PyTorch."""

from ...tables import tables_in
from ..operators import RULES
from ..rules import RuleTable

PROGRAM_RULES = RuleTable(RULES, *tables_in(__name__))
