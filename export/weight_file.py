"""``Constant/weights.bin``, which weight_file.c reads."""

from __future__ import annotations

import struct

import numpy as np

from ..runtime.program import Program
from ..runtime.system.memory import ALIGNMENT
from .project import Chunk

PATH = "Constant/weights.bin"
VERSION = 1
_HEADER = struct.Struct("<8sQQQ32x")


class WeightFile:
    """The weights, then the defaults of inputs, and then the first values of variables."""

    def __init__(self, program: Program) -> None:
        self._chunks: list[Chunk] = []
        self.size = 0
        self._append(program.weights.bytes())
        self.defaults_start = self.size
        self.defaults = {
            spec.name: self._append_array(spec.default)
            for spec in program.signature.inputs
            if spec.default is not None
        }
        self.resident_size = self.size
        """What stays in memory. The rest is read once."""
        self.initials = {
            variable.name: self._append_array(variable.initial)
            for variable in program.variables
            if variable.initial is not None
        }

    def content(self, fingerprint: int) -> list[Chunk]:
        """A library takes only a file with its own ``fingerprint``."""
        return [_HEADER.pack(b"LAMINAWT", VERSION, fingerprint, self.size), *self._chunks]

    def _append_array(self, array: np.ndarray) -> int:
        return self._append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def _append(self, data: memoryview) -> int:
        offset, padding = self.size, bytes(-len(data) % ALIGNMENT)
        self._chunks += [data, padding]
        self.size += len(data) + len(padding)
        return offset
