"""The dialects that Lamina's text may use."""

from __future__ import annotations

from xdsl.context import Context
from xdsl.dialects import get_all_dialects

from .nn import NN

DIALECTS = (NN,)


def make_context() -> Context:
    """Ours, and xDSL's, each of which loads when it is first named."""
    context = Context()
    for name, load in get_all_dialects().items():
        context.register_dialect(name, load)
    for dialect in DIALECTS:
        context.load_dialect(dialect)
    return context
