"""A model that writes to an input gives its new value as an output.

The caller's array serves as that output where the plan allows. Otherwise the value is copied back.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from ..core.targets import CpuTarget
from ..errors import InputError
from .copy_kernel import COPY_KERNEL
from .program import Branch, Break, Command, Measure, Place, Program, Region, Slot, walk
from .signature import Signature, TensorSpec, as_array
from .system.memory import address_of

T = TypeVar("T")

WRITTEN = "lamina.written."
"""Starts the name of such an output, and the input's name follows."""
_HOST = (1, 3)  # In DLPack's numbering of devices: plain and pinned memory.


def is_written(output: str) -> bool:
    return output.startswith(WRITTEN)


def returned(signature: Signature, outputs: Sequence[T]) -> list[T]:
    """Those that a caller gets."""
    pairs = zip(signature.outputs, outputs, strict=True)
    return [output for spec, output in pairs if not is_written(spec.name)]


def written_names(signature: Signature) -> list[str]:
    """Of the inputs that the model writes."""
    return [x.name.removeprefix(WRITTEN) for x in signature.outputs if is_written(x.name)]


def aliases(program: Program) -> dict[int, int]:
    """For each output that may lie in the memory of its input, that input's number.

    Such an output starts as a copy of the input, which is not read once the output has changed.
    """
    signature, found = program.signature, {}
    if not isinstance(program.target, CpuTarget) or not (written := written_inputs(signature)):
        return found
    users: dict[int, list[int]] = defaultdict(list)
    for position, command in enumerate(program.steps):
        for place in _places(command):
            users[place.region].append(position)
    for number, given in written.items():
        output = Region.FIRST_ARGUMENT + len(signature.inputs) + number
        if not users[output]:
            continue
        source, (first, *later) = Region.FIRST_ARGUMENT + given, users[output]
        step, copy = program.steps[first], (COPY_KERNEL, (Place(source), Place(output)))
        is_copy = isinstance(step, tuple) and any((x.kernel, x.buffers) == copy for x in step)
        if is_copy and (not later or users[source][-1] < later[0]):
            found[number] = given
    return found


def _places(command: Command) -> Iterator[Place]:
    for inner in walk([command]):
        match inner:
            case tuple():
                yield from (place for launch in inner for place in launch.buffers)
            case Slot(source=at) | Measure(source=at) | Break(unless=at) | Branch(condition=at):
                yield at
            case _:
                pass


def destinations(
    signature: Signature, feeds: Mapping[str, Any], converted: Sequence[Any] = ()
) -> dict[int, Any]:
    """The caller's memory, by the number of the output that goes there. Ask before the call.

    For one of the ``converted`` inputs that is on a GPU, it gives what stores the output.
    """
    on_gpu = {
        spec.name: x
        for spec, x in zip(signature.inputs, converted, strict=False)
        if not isinstance(x, np.ndarray)
    }
    inputs, arrays, found = {spec.name: spec for spec in signature.inputs}, {}, {}
    for name, value in feeds.items():
        with suppress(InputError):
            if _is_on_host(value) or not hasattr(value, "__dlpack_device__"):
                arrays[name] = as_array(name, value)
    for number, output in enumerate(signature.outputs):
        if is_written(output.name) and (name := output.name.removeprefix(WRITTEN)) in inputs:
            if name in on_gpu:
                from .gpu.array import written_gpu_input

                found[number] = written_gpu_input(inputs[name], feeds.get(name), on_gpu)
                continue
            if reason := _why_unwritable(inputs[name], feeds.get(name), arrays):
                raise InputError(f"the model writes to input '{name}', so it {reason}")
            found[number] = arrays[name]
    return found


def written_inputs(signature: Signature) -> dict[int, int]:
    """For each output that is the new value of an input, that input's number."""
    numbers = {WRITTEN + spec.name: number for number, spec in enumerate(signature.inputs)}
    return {n: numbers[x.name] for n, x in enumerate(signature.outputs) if x.name in numbers}


def own_destinations(
    written: Mapping[int, int], given: Sequence[Any], inputs: Sequence[np.ndarray]
) -> dict[int, np.ndarray]:
    """``destinations``, quickly, for contiguous ``inputs``. Empty if one may be at fault."""
    found = {}
    for output, number in written.items():
        found[output] = array = inputs[number]
        if array is not given[number] or not (flags := array.flags).writeable:
            return {}
        for other in (*inputs[:number], *inputs[number + 1 :]):
            are_apart = other is not array and flags.owndata and other.flags.owndata
            if not are_apart and np.may_share_memory(array, other):
                return {}
    return found


def _is_on_host(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return True
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _HOST


def _why_unwritable(spec: TensorSpec, value: Any, arrays: Mapping[str, np.ndarray]) -> str | None:
    if (array := arrays.get(spec.name)) is None or not _is_on_host(value):
        return "must be an array or a tensor in the host's memory"
    if array.dtype != spec.dtype:
        return f"must be {spec.dtype}, got {array.dtype}"
    repeats = any(n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True))
    if not array.flags.writeable or (repeats and array.size):
        return "cannot be read-only or broadcast"
    for name, other in arrays.items():
        if name != spec.name and np.shares_memory(other, array):
            return f"cannot share memory with input '{name}'"
    return None


def write_back(outputs: Sequence[Any], targets: Mapping[int, Any]) -> list[Any]:
    """Gives the other outputs."""
    others = []
    for number, output in enumerate(outputs):
        if (target := targets.get(number)) is None:
            others.append(output)
        elif callable(target):
            target(output)
        elif output is not target and not _is_same_memory(array := np.asarray(output), target):
            np.copyto(target, array)
    return others


def _is_same_memory(a: np.ndarray, b: np.ndarray) -> bool:
    """NumPy skips the copy of an array to itself only if both have the very same dtype object."""
    return address_of(a) == address_of(b) and a.strides == b.strides
