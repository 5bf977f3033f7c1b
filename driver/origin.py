"""From what a saved model keeps of its source to a compilation of its specialisations."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import InvalidModelError
from ..frontend.converters import InputType
from ..runtime.program import Origin
from ..runtime.specialisations import NoSpecialisationError
from ..runtime.system.memory import Memory
from .compilation import Compilation
from .link.model_cache import Contents
from .options import DECLARATIONS
from .sources.reading import read_source
from .sources.snapshot import described_arrays
from .sources.source_arrays import source_in
from .stored_passes import described_insertions


def compilation_in(origin: Origin, weights: Memory, overrides: dict[str, Any]) -> Compilation:
    """With the options that a loaded model was compiled with, and then ``overrides``."""
    recipe = origin.recipe
    options = {name: x for name, x in recipe["options"].items() if name in DECLARATIONS}
    types = [InputType(tuple(given["shape"]), given["dtype"]) for given in recipe["input_types"]]
    compilation = Compilation(
        None,
        recipe["dims"],
        options | overrides,
        input_types=types,
        is_evaluation=recipe["is_evaluation"],
    )
    if "places" not in recipe:
        return _with_version_2_source(compilation, origin)
    snapshot, kept = source_in(origin, weights)
    contents = recipe["contents"]
    return replace(
        compilation,
        source=snapshot,
        kept=kept,
        trained=described_arrays(recipe["trained"], kept.locate),
        passes=described_insertions(recipe["passes"]),
        contents=contents and replace(Contents(**contents), digests=tuple(contents["digests"])),
    )


def _with_version_2_source(compilation: Compilation, origin: Origin) -> Compilation:
    """That version holds the source's own files, or only their path if they were large."""
    if not origin.files:
        path, format = Path(origin.recipe["path"]), origin.recipe["format"]
        try:
            digests = Contents.of(path, format).digests
        except InvalidModelError as error:
            raise NoSpecialisationError(f"it needs its source: {error}") from None
        if digests != tuple(origin.recipe["digests"]):
            raise NoSpecialisationError(f"it needs its source: {path}: the file has changed")
        return _holding(compilation, path)
    with TemporaryDirectory(prefix="lamina-") as folder:
        for name, data in origin.files.items():
            if os.path.isabs(name) or os.pardir in Path(name).parts:
                raise InvalidModelError(f"the saved model is damaged: it holds a file '{name}'")
            (file := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        return _holding(compilation, Path(folder, next(iter(origin.files))))


def _holding(compilation: Compilation, path: Path) -> Compilation:
    format, types = compilation.requested.get("format", ""), compilation.input_types
    source, contents = read_source(path, format, types), compilation.contents_of(path)
    return replace(compilation, source=source, contents=contents).holding_source(Memory(0), {})
