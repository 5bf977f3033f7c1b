"""What the printer must know about a language."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ....core.dtypes import I64, DType


@dataclass(frozen=True)
class Language:
    """Templates are for ``str.format``. Those of functions and casts have four more fields:

    ``T`` is the result's type, ``U`` the unsigned one that its arithmetic wraps in, ``bits`` its
    width, and ``f`` the suffix of the maths library.
    """

    name: str
    types: Mapping[DType, str]
    suffixes: Mapping[DType, str]
    """Of a literal."""
    from_bits: Mapping[DType, str]
    """One of its own floats from an unsigned literal, for the values that have no literal."""
    functions: Mapping[str, Mapping[str, str]]
    """By function, and then by the kinds of operand that it serves: b, i, u and f."""
    casts: Mapping[str, str]
    """``plain``, ``to_bool``, ``widening``, ``narrowing``; from ``S``, ``saturating``, ``bits``."""
    syntax: Mapping[str, str]
    """Declarations, memory accesses, and the operations of ``simt`` by their names."""
    helpers: Mapping[str, str]
    """Definitions, of which a source gets those that it names. Each may name earlier ones."""
    static_shared_bytes: int
    """The most shared memory that can be declared with its size."""
    preamble: str = ""
    wraps: Mapping[DType, str] = field(default_factory=dict)
    """For a type that is held in a wider one, what brings a result back into its range."""
    float32_only: frozenset[str] = frozenset()
    """The functions that it lacks for float64."""
    extent_type: DType = I64
    printer: Callable[[Language], Any] | None = None
    """Its own ``Printer``, if its kernels do not take their memory as pointers."""
