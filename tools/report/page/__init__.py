"""The page itself. Its scripts build all that it shows from one JSON object, as text nodes."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from string import Template
from typing import Any

_SCRIPTS = ("elements", "listing", "passes", "graph", "kernels", "memory", "profile", "main")


def render(data: Mapping[str, Any]) -> str:
    script = "\n".join(['"use strict";', *(_read(f"{name}.js") for name in _SCRIPTS)])
    return Template(_read("page.html")).substitute(
        style=_read("style.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        # With no "<" in it, no name can end the element that holds it.
        data=json.dumps(data, default=vars, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
