"""What a module records about its own compilation, so that compiling can resume from its text.

builtin.module attributes {
  lamina.version = 1 : i64, lamina.stage = "fuse",
  lamina.target = {cpu = "haswell"}, lamina.options = {cse = false}
}
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, ModuleOp, StringAttr, i1, i64
from xdsl.ir import Attribute, Operation

from ..core.targets import CpuTarget, GpuTarget, Target
from ..core.targets.cpu_models import USED_FEATURES
from ..errors import InvalidModelError, did_you_mean

VERSION, STAGE = "lamina.version", "lamina.stage"
TARGET, GPU, OPTIONS = "lamina.target", "lamina.gpu", "lamina.options"
SOURCE = "lamina.source"

FORMAT_VERSION = 1
"""Of the text. A module that does not record one is version 1."""

STAGES = ("import", "simplify", "layout", "fuse", "kernels", "schedule", "plan", "loops")


def completed_stage(module: ModuleOp) -> str:
    stage = module.attributes.get(STAGE, StringAttr(STAGES[0]))
    if not isinstance(stage, StringAttr) or stage.data not in STAGES:
        raise InvalidModelError(f"{STAGE} must be one of {', '.join(STAGES)}, got {stage}")
    return stage.data


def record_stage(module: ModuleOp, stage: str) -> None:
    record_version(module)
    module.attributes[STAGE] = StringAttr(stage)


def record_version(module: ModuleOp) -> None:
    module.attributes[VERSION] = IntegerAttr(FORMAT_VERSION, i64)


def target_of(op: Operation) -> Target:
    """What the module around ``op`` is compiled for."""
    return gpu_target_of(op) or cpu_target_of(op)


def cpu_target_of(op: Operation) -> CpuTarget:
    """The CPU that the module around ``op`` is compiled for. By default, the host's."""
    given, fields = _read(op, TARGET), _target_fields(CpuTarget.host())
    for name, value in given.items():
        if name not in fields:
            raise InvalidModelError(f"{TARGET} has no field '{name}'{did_you_mean(name, fields)}")
        if type(value) is not type(fields[name]):
            kind = type(fields[name]).__name__
            raise InvalidModelError(f"{TARGET}: {name} must be of type {kind}, got {value!r}")
    if given.keys() != fields.keys():  # Text that is written by hand may give just the CPU.
        fields = _target_fields(CpuTarget.named(given.get("cpu"), given.get("triple")))
    fields |= given
    features = tuple(sorted(fields.pop("features").split()))
    target = CpuTarget(features=features, **fields)
    if unknown := sorted(set(features) - USED_FEATURES[target.architecture]):
        raise InvalidModelError(f"{TARGET}: {target.architecture} has no feature '{unknown[0]}'")
    if not all(1 << 10 <= size <= 1 << 32 for size in (target.l1_bytes, target.l2_bytes)):
        raise InvalidModelError(f"{TARGET}: a cache must hold from 1 KiB to 4 GiB")
    return target


def record_target(module: ModuleOp, target: CpuTarget) -> None:
    _write(module, TARGET, _target_fields(target))


def _target_fields(target: CpuTarget) -> dict[str, Any]:
    return asdict(target) | {"features": " ".join(target.features)}


def gpu_target_of(op: Operation) -> GpuTarget | None:
    """The GPU that the module around ``op`` is compiled for, if it is for one."""
    if not (given := _read(op, GPU)):
        return None
    if given.keys() != {"arch"} or not isinstance(arch := given["arch"], str):
        raise InvalidModelError(f'{GPU} must be like {{arch = "sm_80"}}, got {given}')
    return GpuTarget.named(arch)


def record_gpu_target(module: ModuleOp, target: GpuTarget | None) -> None:
    _write(module, GPU, {"arch": target.arch} if target else {})


def recorded_options(op: Operation) -> dict[str, Any]:
    """The options of the module around ``op`` that are not at their defaults."""
    return _read(op, OPTIONS)


def record_options(module: ModuleOp, options: Mapping[str, bool | int | str]) -> None:
    _write(module, OPTIONS, options)


def _read(op: Operation, key: str) -> dict[str, Any]:
    holder: Operation | None = op
    while holder is not None and key not in holder.attributes:
        holder = holder.parent_op()
    if holder is None:
        return {}
    if not isinstance(entries := holder.attributes[key], DictionaryAttr):
        raise InvalidModelError(f"{key} must be a dictionary, got {entries}")
    return {name: _decode(f"{key}: {name}", value) for name, value in entries.data.items()}


def _decode(place: str, value: Attribute) -> bool | int | str:
    if isinstance(value, StringAttr):
        return value.data
    if isinstance(value, IntegerAttr):
        return bool(value.value.data) if value.type == i1 else value.value.data
    raise InvalidModelError(f"{place} must be a string, an integer or a boolean, got {value}")


def _write(module: ModuleOp, key: str, entries: Mapping[str, bool | int | str]) -> None:
    if entries:
        module.attributes[key] = DictionaryAttr({k: _encode(v) for k, v in entries.items()})
    else:
        module.attributes.pop(key, None)


def _encode(value: bool | int | str) -> Attribute:
    if isinstance(value, str):
        return StringAttr(value)
    return IntegerAttr.from_bool(value) if isinstance(value, bool) else IntegerAttr(value, i64)
