"""What a saved model keeps of its source, so that it can still compile variants."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import InputError, InvalidModelError
from ..frontend.converters import InputType
from ..runtime.guards import Facts
from ..runtime.model import Model
from ..runtime.program import Origin, Program
from ..runtime.settings import RunSettings
from .compilation import Compilation
from .log import logger
from .model_cache import Contents, external_names
from .options import DECLARATIONS
from .sources import read_file, source_path

_MOST_EMBEDDED_BYTES = 16 << 20
"""A larger source is referred to by its path, since it would double the file for a rare event."""


def origin_of(compilation: Compilation) -> Origin | None:
    """Nothing, if it has a user's passes or is a proto too large to write."""
    if compilation.passes:
        return None
    options = compilation.requested.items()
    recipe: dict[str, Any] = {
        "dims": dict(compilation.dims),
        "options": {name: value for name, value in options if not DECLARATIONS[name].only_reports},
        "input_types": [asdict(given) for given in compilation.input_types],
        "is_evaluation": compilation.is_evaluation,
    }
    path, contents = source_path(compilation.source), compilation.contents
    if path is None or contents is None:
        return _embedded_proto(recipe, compilation.source)
    recipe |= {"path": str(path), "format": contents.format, "digests": contents.digests}
    return Origin(recipe, _small_files(path, contents))


def _embedded_proto(recipe: dict[str, Any], proto: Any) -> Origin | None:
    """Whatever its size, as it has no path."""
    from google.protobuf.message import EncodeError

    try:
        return Origin(recipe, {"model.onnx": proto.SerializeToString()})
    except (EncodeError, ValueError) as error:
        logger.warning("the saved model cannot hold its source: %s", error)
        return None


def _small_files(path: Path, contents: Contents) -> dict[str, bytes]:
    if contents.total_bytes > _MOST_EMBEDDED_BYTES:
        return {}
    if problem := _why_not_at(path, contents.format, contents.digests):
        logger.warning("the saved model cannot hold its source: %s", problem)
        return {}
    names = [path.name, *external_names(path, contents.format, contents.digests[0])]
    if not all(map(_is_inside, names)):
        return {}
    return {name: read_file(path.parent / name) for name in names}


def _is_inside(name: str) -> bool:
    return not os.path.isabs(name) and os.pardir not in Path(name).parts


def _why_not_at(path: Path, format: str, digests: Any) -> str | None:
    try:
        is_same = Contents.of(path, format).digests == tuple(digests)
    except InvalidModelError as error:
        return str(error)
    return None if is_same else f"{path}: the file has changed since the model was compiled"


def compile_variant(program: Program, settings: RunSettings, facts: Facts) -> Model:
    """With the options that a loaded model was compiled with, and its present settings."""
    assert program.origin is not None
    recipe = program.origin.recipe
    options = {name: x for name, x in recipe["options"].items() if name in DECLARATIONS}
    options |= asdict(settings) | ({"march": program.gpu.arch} if program.gpu else {})
    types = [InputType(tuple(given["shape"]), given["dtype"]) for given in recipe["input_types"]]
    compilation = Compilation(
        None, recipe["dims"], options, input_types=types, is_evaluation=recipe["is_evaluation"]
    )
    with _source(program.origin, facts) as path:
        return replace(compilation, source=path, facts=facts).run()


@contextmanager
def _source(origin: Origin, facts: Facts) -> Iterator[Path]:
    if not origin.files:
        path = Path(origin.recipe["path"])
        if problem := _why_not_at(path, origin.recipe["format"], origin.recipe["digests"]):
            raise InputError(f"a variant for {facts} needs the model's source: {problem}")
        yield path
        return
    with TemporaryDirectory(prefix="lamina-") as folder:
        for name, data in origin.files.items():
            if not _is_inside(name):
                raise InvalidModelError(f"the saved model is damaged: it holds a file '{name}'")
            (file := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        yield Path(folder, next(iter(origin.files)))
