"""Compiles and dispatches shaders with slangpy. An exported project has a copy of this file."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

GROUPS_PER_ROW = 65535
"""The most that a dispatch can have along one axis. Further blocks go in further rows."""

_UNMAPPED_REGISTER = "39029"
"""Slang warns that a Direct3D register gives no Vulkan binding. It assigns them itself."""


class Gpu:
    """The default adapter. Raises ``ImportError`` or ``RuntimeError`` if there is none."""

    def __init__(self) -> None:
        self._slang = slang = import_module("slangpy")
        options = {
            "floating_point_mode": slang.SlangFloatingPointMode.precise,
            "disable_warnings": [_UNMAPPED_REGISTER],
        }
        self.device = slang.Device(
            compiler_options=options, enable_hot_reload=False, enable_rhi_validation=False
        )
        self._shaders: dict[str, Shader] = {}

    def shader(self, source: str, entry: str) -> Shader:
        name = hashlib.sha256(source.encode()).hexdigest()
        if name not in self._shaders:
            module = self.device.load_module_from_source(f"shader_{name}", source)
            program = self.device.link_program([module], [module.entry_point(entry)])
            self._shaders[name] = Shader(self._slang, self.device, program)
        return self._shaders[name]

    def buffer(self, size: int, *, is_readback: bool = False) -> Any:
        """Whole words, since shaders read no less."""
        slang, size = self._slang, size + 16 - size % 16
        if is_readback:
            memory, usage = slang.MemoryType.read_back, slang.BufferUsage.copy_destination
        else:
            memory, usage = slang.MemoryType.device_local, slang.BufferUsage.unordered_access
        return self.device.create_buffer(size=size, memory_type=memory, usage=usage)

    def run(self, encoder: Any) -> None:
        """Submits what has been recorded, and waits for it."""
        self.device.wait_for_submit(self.device.submit_command_buffer(encoder.finish()))

    def read(self, encoder: Any, buffer: Any, start: int, size: int) -> np.ndarray:
        """Runs what has been recorded, and then gives these bytes."""
        staged = self.buffer(size, is_readback=True)
        if size:
            encoder.copy_buffer(staged, 0, buffer, start, size)
        self.run(encoder)
        return staged.to_numpy().view(np.uint8)[:size]


class Shader:
    def __init__(self, slang: Any, device: Any, program: Any) -> None:
        self._cursor, self._pipeline = slang.ShaderCursor, device.create_compute_pipeline(program)
        self._constants, *self._buffers = (x.name for x in program.layout.parameters)

    def dispatch(
        self, encoder: Any, blocks: int, places: Sequence[tuple[Any, int]], extents: Sequence[int]
    ) -> None:
        """Each place is a buffer, and the byte in it at which the data start."""
        constants = [blocks, *(start for _, start in places), *extents]
        with encoder.begin_compute_pass() as compute:
            cursor = self._cursor(compute.bind_pipeline(self._pipeline))
            fields = cursor[self._constants]
            for number, value in enumerate(constants):
                fields.get_field_by_index(number).write(value)
            for name, (buffer, _) in zip(self._buffers, places, strict=True):
                cursor[name] = buffer
            compute.dispatch_compute([min(blocks, GROUPS_PER_ROW), -(-blocks // GROUPS_PER_ROW), 1])
        encoder.global_barrier()
