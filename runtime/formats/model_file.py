"""The file that ``Model.save`` writes. docs/reference/formats.md describes it."""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash

from ...core.dtypes import dtype_name, dtype_named
from ...core.guards import Needs
from ...core.index import Index
from ...core.index_syntax import parse_index
from ...core.targets import CpuTarget, GpuTarget, Target
from ...errors import DeviceError, InvalidModelError, require_known_version
from ..executors import why_not_runnable
from ..gpu_kernel import GpuCode, GpuKernel
from ..program import (
    Branch,
    Break,
    Command,
    Commit,
    Kernel,
    Launch,
    Loop,
    Measure,
    Origin,
    Place,
    Program,
    Slot,
    Step,
    Variable,
)
from ..settings import RunSettings
from ..signature import UNRANKED, Signature, TensorSpec
from ..system.files import write_atomically
from ..system.memory import Memory
from ..system.spool import Spool

MAGIC = b"\x89LAMINA\n"
FORMAT_VERSION = 3

_HEADER = struct.Struct("<8sQ8Q")
"""Magic, version, and the size and checksum of the manifest, blobs, weights and source tensors."""
_LAST_SECTION_SINCE = 3
_SUMMARY_BYTES = 16
_WEIGHTS_ALIGNMENT = 4096
_CHUNK = 256 << 10  # Small enough to be hashed while it is still in the cache.


def write_model(
    path: Path, program: Program, settings: RunSettings, *, disposable: bool = False
) -> None:
    program.require_storable(f"{path}: cannot save")
    encoder = _Encoder()
    manifest = json.dumps(encoder.program(program) | {"settings": asdict(settings)}).encode()
    encoder.blobs += bytes(
        -(_HEADER.size + len(manifest) + len(encoder.blobs)) % _WEIGHTS_ALIGNMENT
    )
    sections = (manifest, encoder.blobs, program.weights.bytes())
    summary = (n for section in sections for n in (len(section), xxhash.xxh3_64_intdigest(section)))
    spool, digest = program.origin.spool if program.origin else Spool(0), xxhash.xxh3_64()
    for chunk in spool.chunks():
        digest.update(chunk)
    with write_atomically(path, disposable=disposable) as file:
        file.write(_HEADER.pack(MAGIC, FORMAT_VERSION, *summary, spool.size, digest.intdigest()))
        file.writelines(sections)
        file.writelines(spool.chunks())


def read_model(path: Path) -> tuple[Program, RunSettings]:
    try:
        with path.open("rb") as file:
            sizes, checksums = _read_header(path, file)
            manifest = json.loads(
                _read_section(path, file, sizes[0], checksums[0]).bytes().tobytes()
            )
            target = _decode_target(path, manifest)
            blobs = _read_section(path, file, sizes[1], checksums[1])
            weights = _read_section(path, file, sizes[2], checksums[2])
            spool = _read_spool(path, file, sizes[3], checksums[3])
    except OSError as error:
        raise InvalidModelError(f"{path}: cannot read: {error.strerror}") from error
    program = _Decoder(blobs.bytes(), spool).program(manifest, target, weights)
    return program, RunSettings(**manifest["settings"])


def _read_header(path: Path, file: BinaryIO) -> tuple[Sequence[int], Sequence[int]]:
    header = file.read(_HEADER.size)
    if not header or not MAGIC.startswith(header[: len(MAGIC)]):
        raise InvalidModelError(
            f"{path}: not a saved Lamina model; lamina.compile opens the others"
        )
    _, version, *summary = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
    require_known_version(f"{path}: the model", version, FORMAT_VERSION)
    start = _HEADER.size
    if version < _LAST_SECTION_SINCE:
        start, summary[-2:] = start - _SUMMARY_BYTES, (0, xxhash.xxh3_64_intdigest(b""))
    expected, size = file.seek(start) + sum(summary[::2]), os.fstat(file.fileno()).st_size
    if size != expected:
        cause = "truncated" if size < expected else "damaged"
        raise InvalidModelError(f"{path}: the file is {cause}: it has {size} bytes of {expected}")
    if version == 0:
        raise InvalidModelError(f"{path}: the file is damaged: it has no format version")
    return summary[::2], summary[1::2]


def _read_section(path: Path, file: Any, size: int, checksum: int) -> Memory:
    """Reads rather than maps, which puts weights on huge pages and beyond the file's later fate."""
    memory, digest = Memory(size), xxhash.xxh3_64()
    data = memory.bytes()
    for start in range(0, size, _CHUNK):
        chunk = data[start : start + _CHUNK]
        file.readinto(chunk)
        digest.update(chunk)
    _require_checksum(path, digest, checksum)
    return memory


def _read_spool(path: Path, file: BinaryIO, size: int, checksum: int) -> Spool:
    spool, digest = Spool(size), xxhash.xxh3_64()
    for start in range(0, size, _CHUNK):
        digest.update(chunk := file.read(min(_CHUNK, size - start)))
        spool.write(start, memoryview(chunk))
    _require_checksum(path, digest, checksum)
    return spool


def _require_checksum(path: Path, digest: xxhash.xxh3_64, checksum: int) -> None:
    if digest.intdigest() != checksum:
        raise InvalidModelError(f"{path}: the file is damaged: a checksum does not match")


def _decode_target(path: Path, manifest: dict[str, Any]) -> Target:
    if "gpu" in manifest:
        target = GpuTarget.named(manifest["gpu"])
    else:
        fields = manifest["target"]
        target = replace(CpuTarget(**fields), features=tuple(fields["features"]))
    if reason := why_not_runnable(target, manifest.get("devices", 1)):
        raise DeviceError(f"{path}: {reason}")
    return target


def _encode_target(target: Target, devices: int) -> dict[str, Any]:
    """The format names a CPU for a GPU's model too."""
    if isinstance(target, CpuTarget):
        return {"target": asdict(target)}
    return {"target": asdict(CpuTarget.host()), "gpu": target.arch, "devices": devices}


def _encode_index(index: Index) -> int | str:
    return index if isinstance(index, int) else str(index)


def _encode_place(place: Place) -> tuple[int, int | str]:
    return place.region, _encode_index(place.offset)


class _Encoder:
    def __init__(self) -> None:
        self.blobs = bytearray()

    def blob(self, data: bytes) -> tuple[int, int]:
        start = len(self.blobs)
        self.blobs += data
        return start, len(self.blobs)

    def program(self, program: Program) -> dict[str, Any]:
        return _encode_target(program.target, program.devices) | {
            "inputs": list(map(self.tensor, program.signature.inputs)),
            "outputs": list(map(self.tensor, program.signature.outputs)),
            "guards": list(map(_encode_index, program.signature.guards)),
            "needs": program.signature.needs and program.signature.needs._asdict(),
            "kernels": {name: self.kernel(kernel) for name, kernel in program.kernels.items()},
            "steps": self.commands(program.steps),
            "arena_bytes": _encode_index(program.arena_bytes),
            "setup": self.commands(program.setup),
            "state_bytes": program.state_bytes,
            "variables": list(map(self.variable, program.variables)),
            "origin": program.origin and self.origin(program.origin),
            "weight_offsets": program.weight_offsets,
            "borrowed": program.borrowed,
        }

    def origin(self, origin: Origin) -> dict[str, Any]:
        files = {name: self.blob(data) for name, data in origin.files.items()}
        return {"recipe": origin.recipe, "files": files}

    def kernel(self, kernel: Kernel) -> dict[str, Any]:
        native = kernel.code if isinstance(kernel.code, bytes) else b""
        entry = {"code": self.blob(native), "hand_written": kernel.is_hand_written}
        if kernel.text:
            entry["text"] = self.blob(kernel.text.encode())
        if isinstance(code := kernel.code, GpuCode):
            entry["gpu"] = code.kernel.description() | {
                "source": self.blob(code.kernel.source.encode()),
                "cubin": self.blob(code.cubin),
                "ptx": self.blob(code.ptx.encode()),
                "inputs": code.inputs,
                "buffer_bytes": list(map(_encode_index, code.buffer_bytes)),
            }
        return entry

    def variable(self, variable: Variable) -> dict[str, Any]:
        return {
            "name": variable.name,
            "shape": variable.shape,
            "type": dtype_name(variable.dtype),
            "offset": variable.offset,
            "initial": None if variable.initial is None else self.blob(variable.initial.tobytes()),
            "axes": variable.axes,
        }

    def tensor(self, spec: TensorSpec) -> dict[str, Any]:
        entry = {"name": spec.name, "shape": spec.shape, "type": dtype_name(spec.dtype)}
        if spec.default is not None:
            entry["default"] = {
                "shape": spec.default.shape,
                "data": self.blob(spec.default.tobytes()),
            }
        return entry

    def commands(self, commands: Sequence[Command]) -> list[Any]:
        return list(map(self.command, commands))

    def command(self, command: Command) -> Any:
        match command:
            case Loop(counter, count, body):
                limit = None if count is None else _encode_index(count)
                return {"loop": counter, "count": limit, "body": self.commands(body)}
            case Slot(region, source, counter, start, stride, slots, size):
                return {
                    "slot": region,
                    "source": _encode_place(source),
                    "counter": counter,
                    "start": _encode_index(start),
                    "stride": stride,
                    "slots": _encode_index(slots),
                    "slot_bytes": _encode_index(size),
                }
            case Measure(names, source, arena, size, origin):
                return {
                    "measure": names,
                    "source": _encode_place(source),
                    "arena": arena,
                    "arena_bytes": _encode_index(size),
                    "origin": origin,
                }
            case Commit():
                return {"commit": True}
            case Break(unless):
                return {"break_unless": _encode_place(unless)}
            case Branch(condition, then, otherwise):
                branches = {"then": self.commands(then), "else": self.commands(otherwise)}
                return {"if": _encode_place(condition)} | branches
            case _:
                return list(map(self.launch, command))

    def launch(self, launch: Launch) -> dict[str, Any]:
        return {
            "kernel": launch.kernel,
            "buffers": list(map(_encode_place, launch.buffers)),
            "extents": list(map(_encode_index, launch.extents)),
            "tasks": _encode_index(launch.tasks),
            "scratch_bytes": _encode_index(launch.scratch_bytes),
            "flops": _encode_index(launch.flops),
            "nodes": launch.nodes,
        } | {name: n for name in ("device", "stream", "forks") if (n := getattr(launch, name))}


class _Decoder:
    def __init__(self, blobs: memoryview, spool: Spool) -> None:
        self._blobs, self._spool = blobs, spool
        self._indices: dict[str, Index] = {}

    def blob(self, span: Sequence[int]) -> bytes:
        return self._blobs[slice(*span)].tobytes()

    def index(self, entry: int | str) -> Index:
        if isinstance(entry, int):
            return entry
        if entry not in self._indices:
            self._indices[entry] = parse_index(entry)[0]
        return self._indices[entry]

    def program(self, manifest: dict[str, Any], target: Target, weights: Memory) -> Program:
        signature = Signature(
            tuple(map(self.tensor, manifest["inputs"])),
            tuple(map(self.tensor, manifest["outputs"])),
            tuple(map(self.index, manifest["guards"])),
            Needs(**{k: tuple(v) for k, v in x.items()}) if (x := manifest.get("needs")) else None,
        )
        kernels = {name: self.kernel(entry) for name, entry in manifest["kernels"].items()}
        return Program(
            target,
            signature,
            kernels,
            weights,
            self.commands(manifest["steps"]),
            self.index(manifest["arena_bytes"]),
            tuple(map(self.step, manifest["setup"])),
            manifest["state_bytes"],
            manifest.get("devices", 1),
            variables=tuple(map(self.variable, manifest.get("variables", ()))),
            origin=self.origin(entry) if (entry := manifest.get("origin")) else None,
            weight_offsets=manifest.get("weight_offsets", {}),
            borrowed=tuple(manifest.get("borrowed", ())),
        )

    def origin(self, entry: dict[str, Any]) -> Origin:
        files = {name: self.blob(span) for name, span in entry["files"].items()}
        return Origin(entry["recipe"], files, self._spool)

    def kernel(self, entry: dict[str, Any]) -> Kernel:
        code = self.gpu_code(entry["gpu"]) if "gpu" in entry else self.blob(entry["code"])
        text = self.blob(entry["text"]).decode() if "text" in entry else ""
        return Kernel(code or None, entry["hand_written"], text)

    def gpu_code(self, entry: dict[str, Any]) -> GpuCode:
        return GpuCode(
            GpuKernel.described_by(entry, self.blob(entry["source"]).decode()),
            self.blob(entry["cubin"]),
            self.blob(entry["ptx"]).decode(),
            entry["inputs"],
            tuple(map(self.index, entry["buffer_bytes"])),
        )

    def variable(self, entry: dict[str, Any]) -> Variable:
        shape, dtype, span = tuple(entry["shape"]), dtype_named(entry["type"]), entry["initial"]
        initial = np.ndarray(shape, dtype, self._blobs[slice(*span)]) if span else None
        return Variable(entry["name"], shape, dtype, entry["offset"], initial, tuple(entry["axes"]))

    def tensor(self, entry: dict[str, Any]) -> TensorSpec:
        dtype, default = dtype_named(entry["type"]), entry.get("default")
        if tuple(entry["shape"]) == UNRANKED:
            return TensorSpec(entry["name"], (), dtype, is_ranked=False)
        if default is not None:
            default = np.frombuffer(self.blob(default["data"]), dtype).reshape(default["shape"])
        return TensorSpec(entry["name"], tuple(map(self.index, entry["shape"])), dtype, default)

    def place(self, entry: Sequence[Any]) -> Place:
        return Place(entry[0], self.index(entry[1]))

    def commands(self, entries: Sequence[Any]) -> tuple[Command, ...]:
        return tuple(map(self.command, entries))

    def command(self, entry: Any) -> Command:
        match entry:
            case {"loop": counter, "count": count, "body": body}:
                limit = None if count is None else self.index(count)
                return Loop(counter, limit, self.commands(body))
            case {"slot": region, "source": source, "counter": counter, "stride": stride}:
                start, slots, size = (
                    self.index(entry[k]) for k in ("start", "slots", "slot_bytes")
                )
                return Slot(region, self.place(source), counter, start, stride, slots, size)
            case {"measure": names, "source": source, "arena": arena, "arena_bytes": size}:
                place = self.place(source)
                return Measure(tuple(names), place, arena, self.index(size), entry["origin"])
            case {"commit": True}:
                return Commit()
            case {"break_unless": place}:
                return Break(self.place(place))
            case {"if": place, "then": then, "else": otherwise}:
                return Branch(self.place(place), self.commands(then), self.commands(otherwise))
            case _:
                return self.step(entry)

    def step(self, entries: Sequence[dict[str, Any]]) -> Step:
        return tuple(
            Launch(
                entry["kernel"],
                tuple(map(self.place, entry["buffers"])),
                tuple(map(self.index, entry["extents"])),
                self.index(entry["tasks"]),
                self.index(entry["scratch_bytes"]),
                self.index(entry["flops"]),
                tuple(entry["nodes"]),
                entry.get("device", 0),
                entry.get("stream", 0),
                entry.get("forks", False),
            )
            for entry in entries
        )
