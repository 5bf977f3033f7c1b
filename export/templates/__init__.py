"""The files that projects are made from. A template's holes are written ``@name@``."""

from __future__ import annotations

import re
from pathlib import Path

_ROOT = Path(__file__).parent


def render(template: str, /, **holes: object) -> str:
    """In one pass, so that a value is never taken for a hole."""
    text = (_ROOT / template).read_text(encoding="utf-8")
    return re.sub(r"@(\w+)@", lambda hole: str(holes[hole[1]]), text)


def names_in(folder: str) -> list[str]:
    return sorted(path.name for path in (_ROOT / folder).iterdir())
