"""Einstein summation, as matrix products from left to right."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ....core.index import Index, product
from ...common.syntax import require
from ..axes import move_axis
from ..builder import Tensor
from .functions import rounded_once

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


@dataclass(frozen=True)
class _Term:
    """A tensor with a label for each axis."""

    tensor: Tensor
    labels: Sequence[str]

    def extents(self, labels: Sequence[str]) -> list[Index]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: Sequence[str]) -> Tensor:
        return self.tensor.transpose([self.labels.index(label) for label in labels])

    def summed_to(self, kept: Collection[str]) -> _Term:
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        return _Term(self.tensor.reduce("add", axes), [x for x in self.labels if x in kept])

    def diagonal(self) -> _Term:
        """The same term, with each label once."""
        x, labels = self.tensor, list(self.labels)
        while repeated := next((label for label in labels if labels.count(label) > 1), None):
            first = labels.index(repeated)
            second = labels.index(repeated, first + 1)
            size = x.graph.unify(x.shape[first], x.shape[second])
            require(size is not None, f"the axes labelled '{repeated}' must have one extent")
            places = x.graph.iota(x.shape[first])
            x = move_axis(x, second, first + 1).gather(first, places, places)
            del labels[second]
        return _Term(x, labels)


def _labels(term: str, rank: int) -> list[str]:
    """The axes of an ellipsis are labelled from its end, so that they broadcast as in NumPy."""
    match = _TERM.fullmatch(term)
    require(match, f"'{term}' is not a term of an equation")
    assert match is not None
    before, ellipsis, after = match.groups()
    hidden = rank - len(before) - len(after)
    require(hidden >= 0 if ellipsis else hidden == 0, f"'{term}' does not describe {rank} axes")
    return [*before, *(f"...{n}" for n in reversed(range(hidden))), *after]


def _result_labels(written: str | None, terms: Sequence[_Term]) -> list[str]:
    counts = Counter(label for term in terms for label in term.labels)
    if written is None:
        written = "..." + "".join(sorted(x for x in counts if x.isalpha() and counts[x] == 1))
    hidden = sum(not label.isalpha() for label in counts) if "..." in written else 0
    labels = _labels(written, len(written.replace("...", "")) + hidden)
    is_valid = len(set(labels)) == len(labels) and set(labels) <= set(counts)
    require(is_valid, f"the result '{written}' must name axes of the inputs, once each")
    return labels


def _contract(a: _Term, b: _Term, needed: Collection[str]) -> _Term:
    a, b = a.summed_to({*needed, *b.labels}), b.summed_to({*needed, *a.labels})
    batch = [x for x in a.labels if x in b.labels and x in needed]
    inner = [x for x in a.labels if x in b.labels and x not in needed]
    rows = [x for x in a.labels if x not in b.labels]
    columns = [x for x in b.labels if x not in a.labels]
    graph = a.tensor.graph
    outer, depth = (graph.broadcast_shapes(a.extents(x), b.extents(x)) for x in (batch, inner))
    height, width = a.extents(rows), b.extents(columns)
    lhs = a.arranged(batch + rows + inner).broadcast_to((*outer, *height, *depth))
    rhs = b.arranged(batch + inner + columns).broadcast_to((*outer, *depth, *width))
    lhs = lhs.reshape((*outer, product(height), product(depth)))
    rhs = rhs.reshape((*outer, product(depth), product(width)))
    result = lhs @ rhs if inner else lhs * rhs
    return _Term(result.reshape((*outer, *height, *width)), batch + rows + columns)


@rounded_once
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    left, arrow, right = equation.replace(" ", "").partition("->")
    written = left.split(",")
    require(len(written) == len(inputs), f"'{equation}' does not describe {len(inputs)} inputs")
    terms = [_Term(x, _labels(term, x.rank)) for x, term in zip(inputs, written, strict=True)]
    labels = _result_labels(right if arrow else None, terms)
    result, *rest = (term.diagonal() for term in terms)
    for number, term in enumerate(rest, 1):
        later = (label for other in rest[number:] for label in other.labels)
        result = _contract(result, term, {*labels, *later})
    return result.summed_to(labels).arranged(labels)
