"""``lamina-run --compare``: a model with and without its inserted passes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from time import perf_counter

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..backends.kernels import anonymous_text, kernels_of
from ..core.accuracy import relative_error
from ..core.dtypes import is_float
from ..core.shapes import format_shape
from ..driver.observer import Observer
from ..runtime.model import Model
from ..runtime.reports import KernelProfile
from ..runtime.written_inputs import written_names

Arrays = Mapping[str, np.ndarray]

_ROUND_SECONDS = 0.05
"""For each model. Short rounds follow the machine's changes of speed."""

_SECONDS, _MIN_ROUNDS, _MAX_ROUNDS = 3.0, 4, 16
_LISTED_NODES = 3


class LastModule(Observer):
    """Keeps the newest module, which is that of the specialisation that ran."""

    module: ModuleOp | None = None

    def starting_on(self, module: ModuleOp) -> None:
        self.module = module


@dataclass(frozen=True)
class Variant:
    """A compiled model, and the outputs of its first call."""

    model: Model
    module: ModuleOp | None
    outputs: Arrays


@dataclass(frozen=True)
class Kernel:
    text: str
    """Without its name, which other kernels may have displaced."""
    profile: KernelProfile

    def __str__(self) -> str:
        row = self.profile
        nodes = ", ".join(row.nodes[:_LISTED_NODES]) + ", ..." * (len(row.nodes) > _LISTED_NODES)
        launches = f"{row.launches} launch{'es' * (row.launches != 1)}"
        return f"@{row.kernel}: {launches}, {row.seconds * 1e3:.3f} ms" + f" ({nodes})" * bool(
            nodes
        )


@dataclass(frozen=True)
class Comparison:
    rounds: Sequence[tuple[float, float]]
    """The median seconds of a call, without the passes and with them."""
    errors: Mapping[str, str]
    removed: Sequence[Kernel]
    added: Sequence[Kernel]
    unchanged: int

    @property
    def ratios(self) -> list[float]:
        return [before / after for before, after in self.rounds]

    @property
    def milliseconds(self) -> tuple[float, float]:
        before, after = zip(*self.rounds, strict=True)
        return median(before) * 1e3, median(after) * 1e3

    @property
    def speed(self) -> str:
        (before, after), ratios = self.milliseconds, self.ratios
        return (
            f"{median(ratios):.2f} times as fast with the passes ({min(ratios):.2f} to "
            f"{max(ratios):.2f} in {len(ratios)} rounds): {before:.3f} ms -> {after:.3f} ms"
        )

    @property
    def changes(self) -> str:
        if not self.removed and not self.added:
            return f"none of {self.unchanged} changed"
        return f"{len(self.removed)} removed, {len(self.added)} added, {self.unchanged} unchanged"

    def __str__(self) -> str:
        lines = [f"speed: {self.speed}"]
        lines += (f"output '{name}': {error}" for name, error in self.errors.items())
        lines += [f"kernels: {self.changes}", *(f"  - {x}" for x in self.removed)]
        return "\n".join([*lines, *(f"  + {x}" for x in self.added)])


def compare(before: Variant, after: Variant, feeds: Arrays) -> Comparison:
    names = dict.fromkeys([*before.outputs, *after.outputs])
    errors = {name: _error(before.outputs.get(name), after.outputs.get(name)) for name in names}
    rounds = _rounds(_timer(before.model, feeds), _timer(after.model, feeds))
    old, new = _kernels(before, feeds), _kernels(after, feeds)
    same = {
        x for x in old.keys() & new.keys() if old[x].profile.launches == new[x].profile.launches
    }
    removed, added = (
        [kernel for x, kernel in side.items() if x not in same] for side in (old, new)
    )
    return Comparison(rounds, errors, removed, added, len(same))


def _error(old: np.ndarray | None, new: np.ndarray | None) -> str:
    if old is None or new is None:
        return f"is there only {'with' if old is None else 'without'} the passes"
    if (old.dtype, old.shape) != (new.dtype, new.shape):
        return (
            f"was {old.dtype}{format_shape(old.shape)}, and is {new.dtype}{format_shape(new.shape)}"
        )
    if not (error := relative_error(new, old)):
        return "is the same"
    if not is_float(old.dtype):
        return f"differs in {np.count_nonzero(old != new)} of {old.size} elements"
    if np.isinf(error):
        return "differs in where it is infinite or NaN"
    return f"differs by {error:.1e} of its largest value"


def _timer(model: Model, feeds: Arrays) -> Callable[[], float]:
    """Gives the median time of a round's calls. Each call gets the same written inputs."""
    written = written_names(model._build.program.signature)
    own = {name: np.array(x) for name, x in feeds.items()}

    def time_round() -> float:
        times, deadline = [], perf_counter() + _ROUND_SECONDS
        while not times or perf_counter() < deadline:
            for name in written:
                own[name][...] = feeds[name]
            model._forget_tokens()
            start = perf_counter()
            model.run(own)
            times.append(perf_counter() - start)
        return median(times)

    return time_round


def _rounds(before: Callable[[], float], after: Callable[[], float]) -> list[tuple[float, float]]:
    """Each goes first as often as the other."""
    rounds, deadline = [], perf_counter() + _SECONDS
    while len(rounds) < (_MAX_ROUNDS if perf_counter() < deadline else _MIN_ROUNDS):
        rounds += [(before(), after()), (after(), before())[::-1]]
    return rounds


def _kernels(variant: Variant, feeds: Arrays) -> dict[str, Kernel]:
    """Those that a call launches, slowest first, by their text."""
    kernels = kernels_of(variant.module) if variant.module else []
    texts = {kernel.sym_name.data: anonymous_text(kernel) for kernel in kernels}
    found: dict[str, Kernel] = {}
    for row in variant.model.profile({name: np.array(x) for name, x in feeds.items()}):
        text = texts.get(row.kernel, f"@{row.kernel}")
        if twin := found.get(text):
            first = twin.profile
            launches, seconds = first.launches + row.launches, first.seconds + row.seconds
            row = replace(first, launches=launches, seconds=seconds, nodes=first.nodes + row.nodes)
        found[text] = Kernel(text, row)
    return found
