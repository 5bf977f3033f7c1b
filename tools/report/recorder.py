"""Watches a compilation, and gathers what the page shows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.entry import function_signature, functions, main_function
from ...dialects.settings import recorded_options, target_of
from ...dialects.verification import verify
from ...driver.observer import Observer
from ...errors import LaminaError
from ...runtime.model import Model
from ...runtime.reports import Profile
from ...runtime.system.files import write_atomically
from ..remarks import remarks_to
from .graph import Graph
from .history import History
from .kernels import ComputeExpressions, describe_kernels, expressions_in, loops_in
from .memory import describe_memory
from .page import render
from .timings import Limits, describe_profile

ASSUMED_EXTENT = 64
"""For a symbolic dimension that no input settles."""

_ERASES_SCOPS = "polyhedral-codegen"
_ERASES_GROUPS = "nn-to-te"
_ERASE_EXPRESSIONS = ("te-to-loops", "te-to-simt")


class Recorder(Observer):
    """Keeps only the newest module's story, which is that of the specialisation that ran."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._story: _Story | None = None
        self._run: tuple[Profile, Limits | None] | None = None
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._start = 0.0

    def starting_on(self, module: ModuleOp) -> None:
        self._story = _Story(module)

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        assert self._story
        self._story.keep_what_is_erased_by(step)
        self._story.history.open(step.name, str(step.spec()))
        self._start = perf_counter()

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        assert self._story
        self._story.history.close(perf_counter() - self._start)

    def remark(self, text: str) -> None:
        if self._story and self._story.history.is_in_pass:
            self._story.history.records[-1].remarks.append(text)

    def add_run(self, model: Model, feeds: Mapping[str, np.ndarray], profile: Profile) -> None:
        self._run = profile, Limits.measure(model)
        self._shapes = {name: array.shape for name, array in feeds.items()}

    @property
    def is_empty(self) -> bool:
        return not (self._story or self._run)

    def data(self, error: str = "") -> dict[str, Any]:
        story, data = self._story, {"title": self.title, "error": error}
        given = story.extents(self._shapes) if story and self._run else {}
        sizes = defaultdict(lambda: ASSUMED_EXTENT, given)
        data |= story.describe(sizes) if story else {}
        if self._run:
            profile, limits = self._run
            expressions = story.expressions if story else {}
            traffic = {name: kernel.traffic(given) for name, kernel in expressions.items()}
            data |= {"profile": describe_profile(profile, traffic), "limits": limits}
        assumed = {name: size for name, size in sizes.items() if name not in given}
        return data | {"extents": given, "assumed": assumed}


class _Story:
    """One module's way through the passes."""

    def __init__(self, module: ModuleOp) -> None:
        self.module, self.history = module, History(module)
        self.graph: Graph | None = None
        self.expressions: dict[str, ComputeExpressions] = {}
        self.loops: dict[str, str] = {}

    def keep_what_is_erased_by(self, step: ModulePass) -> None:
        if step.name == _ERASES_GROUPS:
            self.graph = self.graph or self._graph()
        elif step.name == _ERASES_SCOPS:
            self.loops = loops_in(self.module)
        elif step.name in _ERASE_EXPRESSIONS:
            self.expressions |= expressions_in(self.module)

    def extents(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
        signature = function_signature(main_function(self.module))
        known = {x.name: x.default.shape for x in signature.inputs if x.default is not None}
        known.update(shapes)
        return signature.bind_symbols([known[x.name] for x in signature.inputs])

    def describe(self, sizes: Mapping[str, int]) -> dict[str, Any]:
        module, target = self.module, target_of(self.module)
        self.history.note_stage()
        data = {
            "device": target.device,
            "target": target.name,
            "options": recorded_options(module),
            "passes": self.history.records,
        }
        if not self._is_sound():
            return data | {"graph": self.graph and self.graph.rows}
        graph = self.graph or self._graph()
        graph.name_kernels(module)
        self.expressions |= expressions_in(module)
        kernels = describe_kernels(module, self.expressions, loops_in(module) | self.loops)
        memory = next(filter(None, (describe_memory(x, sizes) for x in functions(module))), None)
        return data | {"graph": graph.rows, "kernels": kernels, "memory": memory}

    def _graph(self) -> Graph:
        return Graph(self.module, (x for record in self.history.records for x in record.remarks))

    def _is_sound(self) -> bool:
        try:
            verify(self.module)
        except LaminaError:
            return False
        return not self.history.is_in_pass


@contextmanager
def recording(path: Path, title: str) -> Iterator[Recorder]:
    """Writes the page at the end. After a failure, it shows that and all that led to it."""
    recorder = Recorder(title)
    try:
        with remarks_to(recorder.remark):
            yield recorder
    except LaminaError as error:
        if not recorder.is_empty:
            _write(path, recorder.data(str(error)))
        raise
    _write(path, recorder.data())


def _write(path: Path, data: Mapping[str, Any]) -> None:
    with write_atomically(path) as file:
        file.write(render(data).encode())
