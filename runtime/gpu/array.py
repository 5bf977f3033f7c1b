"""Arrays in a GPU's memory, which cross to and from other libraries with no copy."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any
from weakref import ref

import numpy as np

from ...core.dtypes import DType, bytes_of, native
from ...errors import InputError
from ..gpu_kernel import BUFFER_ALIGNMENT
from ..signature import TensorSpec, as_array, convert_input
from ..system import dlpack
from ..system.memory import Spares, address_of, with_headroom
from . import torch_tensors
from .device import Device, DeviceMemory, first_devices
from .strided_copy import copy_strided

_NO_STREAM = -1
"""Tells a library that nothing will read the array, so that it need not order any work."""


class DeviceArray:
    """What a model gives for inputs on the GPU. ``torch.from_dlpack`` shares its memory."""

    def __init__(
        self, device: Device, address: int, shape: tuple[int, ...], dtype: DType, owner: object
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._device, self._address, self._owner = device, address, owner
        self._origin = device
        """The GPU that the caller had it on."""

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, gpu={self._device.ordinal})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("an array on the GPU cannot reach the host without a copy")
        array = np.empty(self.shape, self.dtype)
        stream = self._device.new_stream(is_default=True)
        with self._device:
            stream.download(address_of(array), self._address, array.nbytes)
            stream.synchronize()
        return array if dtype is None else array.astype(dtype, copy=False)

    def _overlaps(self, other: DeviceArray) -> bool:
        ends = (x._address + bytes_of(x.shape, x.dtype) for x in (self, other))
        return max(self._address, other._address) < min(ends)

    def _assign(self, other: DeviceArray) -> None:
        stream, size = self._device.new_stream(is_default=True), bytes_of(self.shape, self.dtype)
        with self._device:
            stream.copy(self._address, other._address, size, other._device)
            stream.synchronize()

    def _copy_to(self, device: Device) -> DeviceArray:
        other = _empty(device, self.shape, self.dtype)
        if device is not self._device:  # Whatever writes it is ordered only on its own GPU.
            with self._device:
                self._device.new_stream(is_default=True).synchronize()
        other._assign(self)
        return other

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device.dlpack_types[0], self._device.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Its data are complete, so no ``stream`` has to wait."""
        if dl_device == (dlpack.CPU, 0) and copy is not False:
            return np.asarray(self).__dlpack__(max_version=max_version)
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray can be shared where it is, or copied to the host")
        if copy:
            return self._copy_to(self._device).__dlpack__(max_version=max_version)
        is_default = stream in (None, self._device.dlpack_default_stream)
        if isinstance(self._owner, _Loan) and not is_default:
            self._owner.memory.is_on_other_streams = True
        array = dlpack.Description(
            self._device.ordinal, self._address, self.shape, self.dtype, None
        )
        return dlpack.make_capsule(array, self._device.dlpack_types[0], self, max_version)


def _empty(device: Device, shape: tuple[int, ...], dtype: DType) -> DeviceArray:
    memory = DeviceMemory(device, bytes_of(shape, dtype), "an array")
    return DeviceArray(device, memory.address, shape, dtype, memory)


def to_device(values: Any, kind: str = "cuda") -> DeviceArray:
    """A copy of an array, on the first GPU."""
    array = np.asarray(values)
    array = np.require(array, native(array.dtype), "C")
    (device,) = first_devices(1, kind)
    copy, stream = _empty(device, array.shape, array.dtype), device.new_stream(is_default=True)
    with device:
        stream.upload(copy._address, address_of(array), array.nbytes)
        stream.synchronize()
    return copy


def as_it_is(first: Device, dtype: DType, value: Any) -> DeviceArray | None:
    """The quick part of ``convert_gpu_input``: an input that kernels can read where it lies."""
    if type(value) is not DeviceArray:
        if (found := torch_tensors.describe(value, first.kind, dtype)) is None:
            return None
        value = DeviceArray(first, *found, dtype, value)
    is_ready = value._device is first and value.dtype == dtype
    return value if is_ready and not value._address % BUFFER_ALIGNMENT else None


def convert_gpu_input(first: Device, spec: TensorSpec, value: Any) -> np.ndarray | DeviceArray:
    """What is on a GPU stays there. Only another element type is converted on the host."""
    place = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (dlpack.CPU, 0)
    if place[0] not in first.dlpack_types:
        return convert_input(spec, np.asarray(value) if isinstance(value, DeviceArray) else value)
    array = value if isinstance(value, DeviceArray) else _borrow(first, spec.name, value)
    if array.dtype != spec.dtype:
        copy = to_device(convert_input(spec, np.asarray(array)), first.kind)
    elif array._device is not first or array._address % BUFFER_ALIGNMENT:
        copy = array._copy_to(first)
    else:
        return array
    copy._origin = array._device
    return copy


def shape_and_dtype(name: str, value: Any) -> tuple[tuple[int, ...], DType]:
    """Of an array of any library, which stays on its GPU if it is on one."""
    kind = value.__dlpack_device__()[0] if hasattr(value, "__dlpack_device__") else dlpack.CPU
    if kind not in (dlpack.CUDA, dlpack.CUDA_MANAGED, dlpack.ROCM):
        return (array := as_array(name, value)).shape, array.dtype
    if isinstance(value, DeviceArray):
        return value.shape, value.dtype
    try:
        _, _, shape, dtype, _ = dlpack.describe(dlpack.capsule_of(value, _NO_STREAM))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"input '{name}' cannot be read as an array: {error}") from error
    return shape, dtype


def written_gpu_input(
    spec: TensorSpec, value: Any, on_gpu: Mapping[str, DeviceArray]
) -> Callable[[DeviceArray], None]:
    """What stores the new content of an input, given all that were converted to ``DeviceArray``."""
    array, reason = writable_gpu_output(on_gpu[spec.name]._device.kind, spec, value, "input"), None
    for name, other in on_gpu.items():
        if name != spec.name and array._overlaps(other):
            reason = f"cannot share memory with input '{name}'"
    if array.dtype != spec.dtype:
        reason = f"must be {spec.dtype}, got {array.dtype}"
    if reason:
        raise InputError(f"the model writes to input '{spec.name}', so it {reason}")
    return array._assign


def writable_gpu_output(
    kind: str, spec: TensorSpec, value: Any, role: str = "output"
) -> DeviceArray:
    """The memory of ``value`` itself, if kernels can write it as it is."""
    (first,) = first_devices(1, kind)
    array = value if isinstance(value, DeviceArray) else _borrow(first, spec.name, value)
    is_copy = array is not value and isinstance(array._owner, DeviceMemory)
    if is_copy or array._device.ordinal or array._address % BUFFER_ALIGNMENT:
        raise InputError(
            f"{role} '{spec.name}' must be contiguous, aligned to {BUFFER_ALIGNMENT} bytes, "
            "and on the first GPU"
        )
    if array is not value and dlpack.is_read_only(array._owner):
        raise InputError(f"{role} '{spec.name}' is read-only")
    return array


def _borrow(first: Device, name: str, value: Any) -> DeviceArray:
    """The default stream is ordered after whatever writes the array."""
    try:
        capsule = dlpack.capsule_of(value, first.dlpack_default_stream)
        ordinal, address, shape, dtype, strides = dlpack.describe(capsule)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"input '{name}' cannot be read as an array: {error}") from error
    device = first_devices(ordinal + 1, first.kind)[-1]
    if strides is None or _is_row_major(shape, strides):
        return DeviceArray(device, address, shape, dtype, capsule)
    copy, stream = _empty(device, shape, dtype), device.new_stream(is_default=True)
    with device:
        copy_strided(stream, copy._address, address, shape, strides, dtype.itemsize)
        stream.synchronize()
    return copy


def _is_row_major(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    return 0 in shape or all(
        extent == 1 or stride == math.prod(shape[axis + 1 :])
        for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True))
    )


class _OutputMemory(DeviceMemory):
    is_on_other_streams = False
    """Whether a library has it on any stream but the default one, which every call follows."""


class _Loan:
    """Gives the memory back when its array goes, at a fraction of ``weakref.finalize``'s cost."""

    __slots__ = ("_spares", "memory")

    def __init__(self, memory: _OutputMemory, spares: ref[Spares[_OutputMemory]]) -> None:
        self.memory, self._spares = memory, spares

    def __del__(self) -> None:
        if (spares := self._spares()) is not None:
            spares.add(self.memory)


class OutputPool:
    """Makes one output's arrays in the memory of those that the caller has dropped.

    Allocating and freeing GPU memory each take longer than a small model does.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._spares = Spares[_OutputMemory]()

    def empty(self, shape: tuple[int, ...], dtype: DType) -> DeviceArray:
        size = math.prod(shape) * dtype.itemsize
        if (memory := self._spares.take(size)) is None:
            memory = _OutputMemory(self._device, with_headroom(size), "an output")
        elif memory.is_on_other_streams:  # The other library's kernels may still be reading it.
            with self._device:
                self._device.synchronize()
            memory.is_on_other_streams = False
        loan = _Loan(memory, ref(self._spares))
        return DeviceArray(self._device, memory.address, shape, dtype, loan)
