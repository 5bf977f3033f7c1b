"""The further rules that an exported program needs, since it cannot fall back on PyTorch."""

from ..operators import RULES
from ..rules import RuleTable
from . import control, data_dependent, numbers, random, recurrent, training

PROGRAM_RULES = RuleTable(
    RULES,
    control.rule,
    data_dependent.rule,
    numbers.rule,
    random.rule,
    recurrent.rule,
    training.rule,
)
