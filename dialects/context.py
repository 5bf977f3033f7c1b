"""The dialects that Lamina's text may use."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect

from . import upstream

DIALECTS = ("nn", "te", "simd", "simt", "plan")
HLO_DIALECTS = ("stablehlo", "chlo", "sdy")


def make_context(*replacements: Dialect) -> Context:
    """Ours, upstream's and xDSL's others, each of which loads when it is first named."""
    context = Context()
    extended = {name: partial(upstream.load, name) for name in upstream.DIALECTS}
    extended |= {name: partial(_load, name, "stablehlo") for name in HLO_DIALECTS}
    given = {dialect.name: lambda dialect=dialect: dialect for dialect in replacements}
    for name, load in (get_all_dialects() | extended | our_dialects() | given).items():
        context.register_dialect(name, load)
    return context


def our_dialects() -> dict[str, Callable[[], Dialect]]:
    return {name: partial(_load, name) for name in DIALECTS}


def _load(name: str, module: str = "") -> Dialect:
    return getattr(import_module(f".{module or name}", __package__), name.upper())
