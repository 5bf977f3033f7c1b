"""Compiles and dispatches shaders with slangpy."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

GROUPS_PER_ROW = 65535
"""The most that a dispatch can have along one axis. Further blocks go in further rows."""

BUFFER_BYTES = 2**32 - 16
"""What a buffer must stay below, since a shader's addresses have 32 bits."""

_UPLOAD_BYTES = 64 << 20
"""At a time, which bounds the staging memory."""

_NEEDLESS_WARNINGS = [
    "39029",  # A Direct3D register gives no Vulkan binding. Slang assigns them itself.
    "41035",  # An array may be unset. It is written and read under the same condition.
]


class Shader(NamedTuple):
    pipeline: Any
    constants: str
    buffers: list[str]


class Gpu:
    """The default adapter, and the commands that await it. It fails with ``RuntimeError``."""

    def __init__(self) -> None:
        self._slang = slang = import_module("slangpy")
        options = {
            "floating_point_mode": slang.SlangFloatingPointMode.precise,
            "disable_warnings": _NEEDLESS_WARNINGS,
        }
        self._device = slang.Device(compiler_options=options, enable_hot_reload=False)
        self.name = f"{self._device.info.adapter_name}, on {self._device.info.api_name}"
        self._shaders: dict[str, Shader] = {}
        self._encoder: Any = None

    def shader(self, source: str, entry: str) -> Shader:
        name = hashlib.sha256(source.encode()).hexdigest()
        if name not in self._shaders:
            module = self._device.load_module_from_source(f"shader_{name}", source)
            program = self._device.link_program([module], [module.entry_point(entry)])
            constants, *buffers = (x.name for x in program.layout.parameters)
            pipeline = self._device.create_compute_pipeline(program)
            self._shaders[name] = Shader(pipeline, constants, buffers)
        return self._shaders[name]

    def buffer(self, size: int) -> Any:
        if size >= BUFFER_BYTES:
            raise RuntimeError(f"a shader can address only {BUFFER_BYTES:,} bytes of one buffer")
        whole_words = size + 16 - size % 16  # Shaders read no less, and none may be empty.
        usage = self._slang.BufferUsage.unordered_access
        return self._device.create_buffer(size=whole_words, usage=usage)

    def dispatch(
        self, shader: Shader, blocks: int, places: Sequence[tuple[Any, int]], extents: Sequence[int]
    ) -> None:
        """Each place is a buffer, and the byte in it at which the data start."""
        with self._commands.begin_compute_pass() as compute:
            cursor = self._slang.ShaderCursor(compute.bind_pipeline(shader.pipeline))
            fields = cursor[shader.constants]
            for number, value in enumerate([blocks, *(start for _, start in places), *extents]):
                fields.get_field_by_index(number).write(value)
            for name, (buffer, _) in zip(shader.buffers, places, strict=True):
                cursor[name] = buffer
            compute.dispatch_compute([min(blocks, GROUPS_PER_ROW), -(-blocks // GROUPS_PER_ROW), 1])
        self._commands.global_barrier()

    def write(self, buffer: Any, start: int, data: np.ndarray) -> None:
        for done in range(0, len(data), _UPLOAD_BYTES):
            if done:
                self.finish()
            piece = np.require(data[done : done + _UPLOAD_BYTES], requirements="W")
            self._commands.upload_buffer_data(buffer, start + done, piece)

    def read(self, buffer: Any, start: int, size: int) -> np.ndarray:
        """These bytes, once every command so far has run."""
        if not size:
            return np.empty(0, np.uint8)
        memory, usage = self._slang.MemoryType.read_back, self._slang.BufferUsage.copy_destination
        staged = self._device.create_buffer(size=size, memory_type=memory, usage=usage)
        self._commands.copy_buffer(staged, 0, buffer, start, size)
        self.finish()
        return staged.to_numpy().view(np.uint8)

    def finish(self) -> None:
        """Submits the commands so far, and waits for them."""
        encoder, self._encoder = self._encoder, None
        if encoder is not None:
            self._device.wait_for_submit(self._device.submit_command_buffer(encoder.finish()))

    @property
    def _commands(self) -> Any:
        if self._encoder is None:
            self._encoder = self._device.create_command_encoder()
        return self._encoder
