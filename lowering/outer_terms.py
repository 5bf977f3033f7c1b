"""The parts of an expression that run exactly once for each element."""

from __future__ import annotations

from ..dialects.te.terms import DynamicReduce, If, Reduce, Term, Unlikely


def outer_terms(*expressions: Term) -> list[Term]:
    """Like ``terms.walk``, but it does not enter a branch, a fallback or a reduction."""
    found: dict[Term, None] = {}
    pending = list(reversed(expressions))
    while pending:
        if (term := pending.pop()) not in found:
            found[term] = None
            if isinstance(term, Unlikely):
                condition, _, usual = term.operands
                pending += (usual, condition)
            elif not isinstance(term, If | Reduce | DynamicReduce):
                pending += reversed(term.parts)
    return list(found)
