"""The page of ``--compare``: the speeds, the errors, and a diff of each kernel that changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import unified_diff
from pathlib import Path
from statistics import median
from xml.etree.ElementTree import Element, tostring

from ...runtime.system.files import write_atomically
from ..comparison import Comparison, Kernel

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LINE_CLASSES = {"+": "line added", "-": "line removed"}


def write_comparison(path: Path, title: str, passes: str, comparison: Comparison) -> None:
    head = _node(
        "head",
        Element("meta", charset="utf-8"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        _node("title", f"{title} · Lamina"),
        _node("style", (Path(__file__).parent / "page/style.css").read_text(encoding="utf-8")),
    )
    header = _node("header", _node("h1", title), _node("p", f"with and without {passes}"))
    body = _node("body", header, _node("main", _node("div.sheet", *_sections(comparison))))
    text = tostring(_node("html", head, body), encoding="unicode", method="html")
    with write_atomically(path) as file:
        file.write(f"<!doctype html>\n{text}\n".encode(errors="replace"))


def _sections(comparison: Comparison) -> Iterator[Element]:
    (before, after), ratios = comparison.milliseconds, comparison.ratios
    figures = {
        "Speed with the passes": f"{median(ratios):.2f} times",
        f"Over {len(ratios)} rounds": f"{min(ratios):.2f} to {max(ratios):.2f}",
        "Without": f"{before:.3f} ms",
        "With": f"{after:.3f} ms",
    }
    yield _node(
        "dl.figures", *(_node("div", _node("dt", a), _node("dd", b)) for a, b in figures.items())
    )
    yield _node("h3", "Outputs")
    errors = comparison.errors.items()
    yield _node(
        "table", *(_node("tr", _node("td", _node("code", a)), _node("td", b)) for a, b in errors)
    )
    yield _node("h3", f"Kernels: {comparison.changes}")
    for old, new in _pairs(comparison.removed, comparison.added):
        sides = [
            _node(f"div.{side}", str(x)) for side, x in (("removed", old), ("added", new)) if x
        ]
        yield _node("details.card", _node("summary", *sides), _diff(old, new))


def _pairs(
    removed: Sequence[Kernel], added: Sequence[Kernel]
) -> Iterator[tuple[Kernel | None, Kernel | None]]:
    """Each removed kernel, with the added one that has most of its nodes, or else its name."""
    waiting = list(added)
    for old in removed:
        nodes, name = set(old.profile.nodes), old.profile.kernel
        scores = [(len(nodes & {*x.profile.nodes}), x.profile.kernel == name) for x in waiting]
        best = max(scores, default=(0, False))
        yield old, waiting.pop(scores.index(best)) if any(best) else None
    yield from ((None, new) for new in waiting)


def _diff(old: Kernel | None, new: Kernel | None) -> Element:
    before, after = (x.text.splitlines() if x else [] for x in (old, new))
    lines = list(unified_diff(before, after, n=len(before)))[3:] or [f" {x}" for x in before]
    rows = (
        _node(f"div.{_LINE_CLASSES.get(x[0], 'line')}", _node("span.text", x[1:])) for x in lines
    )
    return _node("div.listing", _node("div.chunk", *rows))


def _node(selector: str, *children: Element | str) -> Element:
    """A string is the node's text, and is never taken for markup."""
    tag, _, classes = selector.partition(".")
    node = Element(tag, {"class": classes} if classes else {})
    node.text = "".join(x for x in children if isinstance(x, str))
    node.extend(x for x in children if not isinstance(x, str))
    return node
