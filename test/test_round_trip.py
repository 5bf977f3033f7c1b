"""Every lit input must survive printing and parsing, in the custom and in the generic form."""

from pathlib import Path

import pytest
from lamina.dialects.context import make_context
from lamina.dialects.text import parse_module, print_module
from lamina.tools.opt import split_text

ROOT = Path(__file__).parent
INPUTS = sorted(p for p in ROOT.rglob("*.mlir") if "invalid" not in p.relative_to(ROOT).parts)


@pytest.mark.parametrize("path", INPUTS, ids=lambda path: str(path.relative_to(ROOT)))
def test_round_trip(path):
    context, whole = make_context(), path.read_text(encoding="utf-8")
    context.allow_unregistered = "-allow-unregistered-dialect" in whole.partition("\n")[0]
    for part in split_text(whole):
        module = parse_module(part, str(path), context)
        custom, generic = print_module(module), print_module(module, generic=True)
        for text in (custom, generic):
            parsed = parse_module(text, context=context)
            assert print_module(parsed) == custom
            assert print_module(parsed, generic=True) == generic
