"""IR that has guards records the model that it was imported from, and each step since.

Importing folds shape arithmetic under those guards, so only the model can give the IR for a call
that breaks one.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr

from ...core.guards import Facts
from ...dialects.common.array_syntax import DataAttr, large_arrays
from ...dialects.common.arrays import Array
from ...dialects.entry import functions, guards_of
from ...dialects.settings import SOURCE
from ...dialects.text import fingerprint_of
from ...errors import InvalidModelError
from ...runtime.specialisations import NoSpecialisationError
from ..options import check_options, without_reports
from ..pass_manager import PassManager
from ..stored_passes import (
    describe_insertions,
    describe_passes,
    described_insertions,
    described_passes,
)
from .extra_outputs import add_outputs
from .snapshot import Snapshot


def record_source(module: ModuleOp, snapshot: Snapshot) -> None:
    if not any(map(guards_of, functions(module))):
        return
    held = set(large_arrays(module))
    others = [array for array in dict.fromkeys(snapshot.arrays.values()) if array not in held]
    entries = {
        "graph": _data(snapshot.graph),
        "recipe": _data(json.dumps(snapshot.description()).encode()),
        "tensors": ArrayAttr(map(DataAttr, others)),
        "fingerprint": StringAttr(_fingerprint(module)),
    }
    module.attributes[SOURCE] = DictionaryAttr(entries)


def recorded_source(module: ModuleOp) -> Snapshot:
    match getattr(module.attributes.get(SOURCE), "data", None):
        case {
            "graph": DataAttr() as graph,
            "recipe": DataAttr() as recipe,
            "tensors": ArrayAttr() as tensors,
            "fingerprint": mark,
        }:
            if mark != StringAttr(_fingerprint(module)):
                raise NoSpecialisationError("its IR has been edited since it was imported")
        case _:
            raise NoSpecialisationError("its IR does not record a model that it was imported from")
    others = (x.data for x in tensors if isinstance(x, DataAttr))
    held = {array: array for array in (*others, *large_arrays(module))}
    try:
        description, data = json.loads(recipe.data.read().tobytes()), graph.data.read().tobytes()
        return Snapshot.described(description, data, held.__getitem__)
    except (InvalidModelError, KeyError, ValueError) as error:
        raise NoSpecialisationError(
            f"the source that its IR records cannot be read: {error}"
        ) from None


@contextmanager
def recording(module: ModuleOp, step: Callable[[], Mapping[str, Any]]) -> Iterator[None]:
    """Around a change to ``module`` that ``replayed`` can make again, as ``step`` describes."""
    snapshot = None
    with suppress(NoSpecialisationError):
        snapshot = recorded_source(module).followed_by(step())
    module.attributes.pop(SOURCE, None)
    yield
    if snapshot:
        record_source(module, snapshot)


def replayed(snapshot: Snapshot, facts: Facts) -> ModuleOp:
    """The IR that the snapshot's history gives for a specialisation."""
    from ..gradients import append_gradients  # It imports every pass.

    first, *later = snapshot.history
    bound = {name: size for step in later for name, size in step.get("dims", {}).items()}
    facts = replace(facts, extents={**bound, **facts.extents})
    module = snapshot.imported(first["dims"], facts, first["training"], first["extra_outputs"])
    for step in later:
        match step:
            case {"extra_outputs": [_, *_] as names}:
                add_outputs(module, names)
            case {"wrt": wrt, "of": of}:
                append_gradients(module, wrt, of)
            case {"pipeline": pipeline, "options": options, "inserted": inserted}:
                manager = PassManager(
                    module, check_options(options), described_insertions(inserted)
                )
                manager.run(described_passes(pipeline))
    return module


def pipeline_step(
    pipeline: Any, requested: Mapping[str, Any], inserted: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        "pipeline": describe_passes(pipeline),
        "options": without_reports(requested),
        "inserted": describe_insertions(inserted),
    }


def _fingerprint(module: ModuleOp) -> str:
    settings = {name: x for name, x in module.attributes.items() if name != SOURCE}
    return fingerprint_of([ModuleOp([], dict(sorted(settings.items()))), *module.ops])


def _data(content: bytes) -> DataAttr:
    return DataAttr(Array.of(np.frombuffer(content, np.uint8)))
