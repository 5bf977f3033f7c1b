"""The further rules that an exported program needs, since it cannot fall back on PyTorch."""

from ..operators import RULES
from ..rules import RuleTable
from . import (
    complex_numbers,
    control,
    data_dependent,
    numbers,
    random,
    recurrent,
    special,
    training,
)

PROGRAM_RULES = RuleTable(
    RULES,
    complex_numbers.rule,
    control.rule,
    data_dependent.rule,
    numbers.rule,
    random.rule,
    recurrent.rule,
    special.rule,
    training.rule,
)
