"""What the tuning server and its clients agree on. docs/reference/autotune.md has the routes."""

from __future__ import annotations

import ipaddress
import os
from urllib.parse import urlsplit

from ..errors import OptionError

DEFAULT_PORT = 8880
RECORDS_ROUTE, TUNE_ROUTE = "/v1/records", "/v1/tune"
ERROR_PREFIX = "[ERROR]"
TOKEN_VARIABLE = "LAMINA_SERVE_TOKEN"
MOST_KEYS = 1000
"""In one request for records."""


def parse_address(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        is_plain = parts.scheme == "http" and parts.path in ("", "/") and "@" not in parts.netloc
        if is_plain and parts.hostname and parts.port != 0:
            return parts.hostname, parts.port or DEFAULT_PORT
    except ValueError:
        pass
    raise OptionError(f"antares_codegen_server must be like host:8880, got {text!r}")


def token_for(host: str) -> str:
    """Empty, if none is set and none is needed."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token or _is_loopback(host)):
        raise OptionError(f"'{host}' is not a loopback address, so {TOKEN_VARIABLE} must be set")
    if not (token.isascii() and token.isprintable()):
        raise OptionError(f"{TOKEN_VARIABLE} must be printable ASCII")
    return token


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
