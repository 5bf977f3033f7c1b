"""The numbers that a GGUF file gives its architecture."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import InvalidModelError


@dataclass(frozen=True)
class Settings:
    architecture: str
    values: Mapping[str, Any]

    def number(self, key: str, default: float | None = None) -> float:
        value = self.values.get(key, default)
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise self.invalid(key, "a number")
        return value

    def count(self, key: str, default: int | None = None) -> int:
        if type(value := self.values.get(key, default)) is not int or value <= 0:
            raise self.invalid(key, "a positive integer")
        return value

    def invalid(self, key: str, wanted: str) -> InvalidModelError:
        got = f"got {self.values[key]!r}" if key in self.values else "but the file lacks it"
        return InvalidModelError(f"{self.architecture}.{key} must be {wanted}, {got}")
