"""Text as editors save it."""

from __future__ import annotations


def tidy(text: str) -> str:
    """Without a byte-order mark, and with each line ended as on Unix."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
