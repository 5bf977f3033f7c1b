"""The reference outputs of a model, whose import may depend on the call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..core.guards import BrokenGuardError, Facts
from ..dialects.entry import function_signature, main_function
from ..dialects.interpreter import interpret_module
from ..runtime.signature import Signature, UndecidedError
from ..runtime.specialisations import Specialisations


def interpret_specialisations(
    load: Callable[[Facts], ModuleOp], feeds: Mapping[str, Any]
) -> list[np.ndarray]:
    """Imports the model again where a guard fails, just as a compiled one would."""

    def imported(facts: Facts) -> ModuleOp | Signature:
        try:
            return load(facts)
        except UndecidedError as error:
            return error.signature

    def attempt(model: ModuleOp | Signature) -> list[np.ndarray]:
        if isinstance(model, Signature):
            raise model.unmet_needs(model.bind_symbols([x.shape for x in model.convert(feeds)]))
        return interpret_module(model, feeds)

    first = imported(Facts())
    try:
        return attempt(first)
    except BrokenGuardError as failure:
        signature = (
            first if isinstance(first, Signature) else function_signature(main_function(first))
        )
        names = (spec.name for spec in signature.inputs)
        inputs = dict(zip(names, signature.convert(feeds), strict=True))
        return Specialisations(imported).serve(failure, inputs, attempt)
