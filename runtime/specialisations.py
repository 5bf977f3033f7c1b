"""Further compilations of a model, for the calls that its first does not suit."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from ..core.guards import BrokenGuardError, Facts
from ..core.log import logger
from ..errors import InputError, InvalidModelError

Code = TypeVar("Code")
T = TypeVar("T")


MOST_SPECIALISATIONS = 8
_MOST_ATTEMPTS = 64
"""Each attempt adds a fact, so only extents that are random can use them up."""


class NoSpecialisationError(InputError):
    """Says why a model cannot be compiled again for other extents."""


class Specialisations(Generic[Code]):
    """Keeps those that were used last."""

    def __init__(self, compile: Callable[[Facts], Code]) -> None:
        self._compile = compile
        self._kept: OrderedDict[tuple[Any, ...], Code] = OrderedDict()
        self._lock = threading.Lock()
        self._compiling = threading.Lock()
        """One at a time, so that each is compiled once and can share the weights of the last."""
        self._has_warned = False

    def serve(
        self, failure: BrokenGuardError, inputs: Mapping[str, Any], attempt: Callable[[Code], T]
    ) -> T:
        """Starts the call again with what ``failure`` revealed, until no guard breaks."""
        facts = Facts()
        for _ in range(_MOST_ATTEMPTS):
            facts = failure.added_to(facts, inputs)
            try:
                return attempt(self._find(facts))
            except BrokenGuardError as error:
                failure = error
            except NoSpecialisationError as error:
                raise InputError(f"{failure}, and can compile no specialisation: {error}") from None
        raise failure

    def _find(self, facts: Facts) -> Code:
        if (code := self._use(key := facts.key)) is not None:
            return code
        with self._compiling:
            return self._add(facts) if (code := self._use(key)) is None else code

    def _use(self, key: tuple[Any, ...]) -> Code | None:
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
            return self._kept.get(key)

    def _add(self, facts: Facts) -> Code:
        logger.info("compiling a specialisation for %s", facts)
        try:
            code = self._compile(facts)
        except InvalidModelError as error:
            raise InputError(f"the model cannot run with {facts}: {error}") from None
        with self._lock:
            self._kept[facts.key] = code
            if len(self._kept) > MOST_SPECIALISATIONS:
                self._kept.popitem(last=False)
                self._warn(facts)
        return code

    def _warn(self, facts: Facts) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "the model keeps %d specialisations, and needs another, for %s: calls may be slow",
                MOST_SPECIALISATIONS,
                facts,
            )
