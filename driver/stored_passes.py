"""Passes as JSON, for a specialisation to run them again. No code is stored or imported."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import parse_pipeline

from ..errors import OptionError
from ..runtime.specialisations import NoSpecialisationError
from .nested_pass import NestedPass
from .pass_manager import Pipeline, steps_of
from .passes import Step, available_passes, parse_steps


def describe_passes(pipeline: Pipeline) -> list[dict[str, str]]:
    return [{"stage": x} if isinstance(x, str) else _describe(x) for x in steps_of(pipeline)]


def describe_insertions(inserted: Mapping[str, Pipeline]) -> dict[str, Any]:
    return {place: describe_passes(pipeline) for place, pipeline in inserted.items()}


def described_passes(entries: Sequence[Mapping[str, str]]) -> list[Step]:
    return [f"lamina-{x['stage']}" if "stage" in x else _described(x) for x in entries]


def described_insertions(description: Mapping[str, Any]) -> dict[str, Pipeline]:
    return {place: described_passes(entries) for place, entries in description.items()}


def _describe(step: ModulePass) -> dict[str, str]:
    known = available_passes().get(step.name)
    is_known = isinstance(step, NestedPass) or (known is not None and known() is type(step))
    with suppress(Exception):  # A user's pass may hold anything.
        entry = {"pass": str(step.spec())} | ({} if is_known else {"class": _name_of(type(step))})
        if type(again := _described(entry)) is type(step) and vars(again) == vars(step):
            return entry
    raise NoSpecialisationError(
        f"the pass '{step.name}' cannot be made again from its name and options: define it at the "
        "top of a module, with only numbers and text as its fields, or add it to the registry and "
        "give its name"
    )


def _described(entry: Mapping[str, str]) -> Step:
    if "class" not in entry:
        try:
            return parse_steps(entry["pass"])[0]
        except OptionError as error:
            raise NoSpecialisationError(f"{error}: load its extension first") from None
    kinds = {kind for kind in _subclasses(ModulePass) if _name_of(kind) == entry["class"]}
    if len(kinds) != 1:
        raise NoSpecialisationError(f"it needs the pass {entry['class']}: import that first")
    return kinds.pop().from_spec(next(parse_pipeline(entry["pass"])))


def _name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _subclasses(kind: type[ModulePass]) -> Iterator[type[ModulePass]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
