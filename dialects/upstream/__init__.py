"""MLIR 21's own dialects: xDSL's definitions, with what they lack.

Each operation that xDSL has is xDSL's class or a subclass of it, so xDSL's passes match it. A
dialect's module is imported when the dialect is first named.
"""

from .loading import DIALECTS, create, load
from .slices import mixed

__all__ = ["DIALECTS", "create", "load", "mixed"]
