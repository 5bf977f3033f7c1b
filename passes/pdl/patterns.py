"""Where the patterns of a PDL pass come from."""

from __future__ import annotations

from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ...dialects.text import parse_module
from ...errors import OptionError


def pattern_module(ctx: Context, payload: ModuleOp, file: str | None, kind: str) -> ModuleOp:
    """The file's, or else the payload itself. It holds at least one operation of that ``kind``."""
    module = payload
    if file is not None:
        try:
            text = Path(file).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise OptionError(f"{file}: cannot read the patterns: {error.strerror}") from None
        module = parse_module(text, file, ctx)
    if not any(op.name == kind for op in module.walk()):
        raise OptionError(f"{file or 'the module'} has no {kind}")
    return module
