"""The parts of a formula that run exactly once for each element."""

from __future__ import annotations

from ..dialects.te.terms import If, Reduce, Term


def outer_terms(*formulas: Term) -> list[Term]:
    """Like ``terms.walk``, but it does not enter a branch or a reduction."""
    found: dict[Term, None] = {}
    pending = list(reversed(formulas))
    while pending:
        if (term := pending.pop()) not in found:
            found[term] = None
            pending += () if isinstance(term, If | Reduce) else reversed(term.parts)
    return list(found)
