"""Modules as text, and the weights that the text refers to."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from io import StringIO
from pathlib import Path
from typing import BinaryIO

import xxhash
from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, LocationAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, Region, SSAValue
from xdsl.utils.exceptions import DiagnosticException, ParseError

from ..core.dtypes import type_info
from ..core.text import tidy
from ..errors import InvalidModelError, LaminaError, require_known_version
from ..runtime.system.files import write_atomically
from .common.array_syntax import WeightPrinter, arrays_in
from .common.arrays import Array, as_bytes
from .common.locations import is_spelled
from .common.syntax import KeywordOp
from .common.xdsl_workarounds import FaithfulPrinter, LocatingParser
from .context import make_context
from .settings import FORMAT_VERSION, SOURCE, VERSION
from .verification import verify


class ModulePrinter(WeightPrinter, FaithfulPrinter):
    """Prints the locations that a text or a front end gave, and with ``debuginfo`` all of them."""

    def __init__(
        self,
        generic: bool,
        places: Mapping[Array, tuple[Path, int]] | None,
        debuginfo: bool = False,
    ) -> None:
        self.text = StringIO()
        super().__init__(self.text, print_generic_format=generic)
        self.places, self.debuginfo = places, debuginfo
        self.weights: list[Array] = []
        self._ahead: set[SSAValue] = set()
        self._root: Operation | None = None

    def locate(self, array: Array) -> tuple[Path, int]:
        self.weights.append(array)
        return array.locate() if self.places is None else self.places.get(array, (Path(), 0))

    def print_op(self, op: Operation) -> None:
        # Our forms leave out the operands' types, which a use before the definition needs.
        self._ahead.update(x for x in op.operands if x not in self._ssa_values)
        is_generic = self.print_generic_format
        if isinstance(op, KeywordOp) and op is not self._root:
            self.print_generic_format |= not self._ahead.isdisjoint(op.operands)
        super().print_op(op)
        self.print_generic_format = is_generic
        self._ahead.difference_update(op.results)
        self._print_location(op.location)

    def print_block_argument(self, arg: BlockArgument, print_type: bool = True) -> None:
        super().print_block_argument(arg, print_type)
        owner = arg.block.parent_op()
        if print_type or (getattr(owner, "name", "") == "affine.for" and arg.index == 0):
            self._print_location(arg.location)
        elif isinstance(owner, FuncOp):
            # xDSL prints the type, the attributes and then, under this flag, the location.
            self.print_debuginfo = self.debuginfo or is_spelled(arg.location)

    def print_region(self, region: Region, *flags: bool, **named_flags: bool) -> None:
        self.print_debuginfo = False
        super().print_region(region, *flags, **named_flags)

    def _print_location(self, location: LocationAttr) -> None:
        if self.debuginfo or is_spelled(location):
            self.print_string(" ")
            self.print_attribute(location)

    def render(self, op: Operation) -> str:
        self._root = op
        self.print_op(op)
        return self.text.getvalue() + "\n"


def print_module(module: Operation, *, generic: bool = False, debuginfo: bool = False) -> str:
    """The text of ``module``. It refers to weights where they now lie, by absolute paths."""
    return ModulePrinter(generic, None, debuginfo).render(_with_usable_source(module, Array.locate))


def _with_usable_source(module: Operation, use: Callable[[Array], object]) -> Operation:
    """IR is whole without the source that it records, so losing that must not keep it unwritten."""
    try:
        for array in arrays_in(module.attributes.get(SOURCE)):
            use(array)
    except LaminaError as error:
        logging.getLogger("lamina").warning("the IR will compile no specialisations: %s", error)
        del (module := module.clone()).attributes[SOURCE]
    return module


class _ContentPrinter(WeightPrinter, FaithfulPrinter):
    def locate(self, array: Array) -> tuple[Path, int]:
        return Path(), 0


def fingerprint_of(ops: Iterable[Operation]) -> str:
    """Equal for operations that print alike, whichever nodes and files they came from."""
    printer = _ContentPrinter(text := StringIO())
    for op in ops:
        printer.print_op(op)
    return xxhash.xxh3_128_hexdigest(text.getvalue().encode())


def parse_module(text: str, name: str = "<text>", context: Context | None = None) -> ModuleOp:
    """Parses and verifies. Relative paths of weights start from the folder of ``name``."""
    text = tidy(text)
    parser = None
    try:
        parser = LocatingParser(context or make_context(), text, name)
        module = parser.parse_module()
    except ParseError as error:
        raise InvalidModelError(_point_at(text, name, error.span.start, error.msg)) from None
    except (DiagnosticException, RecursionError, ValueError) as error:
        reason = "the text is nested too deeply" if isinstance(error, RecursionError) else error
        raise InvalidModelError(
            _point_at(text, name, parser.pos if parser else 0, reason)
        ) from None
    if isinstance(version := module.attributes.get(VERSION), IntegerAttr):
        require_known_version(f"{name}: the text", version.value.data, FORMAT_VERSION)
    verify(module)
    return module


def _point_at(text: str, name: str, position: int, reason: object) -> str:
    start = text.rfind("\n", 0, position) + 1
    line, column = text.count("\n", 0, start) + 1, position - start
    skipped = max(column - 80, 0)
    source = text[start + skipped : position + 80].partition("\n")[0].replace("\t", " ")
    return f"{name}:{line}:{column + 1}: {reason}\n  {source}\n  {' ' * (column - skipped)}^"


def save_module(
    module: ModuleOp,
    path: str | os.PathLike[str],
    *,
    generic: bool = False,
    debuginfo: bool = False,
    comment: str = "",
) -> None:
    """Writes the text to ``path``, under ``comment``, and any weights to ``<path>.safetensors``."""
    path, root = Path(path), _with_usable_source(module, Array.read)
    weights_path = path.with_name(f"{path.name}.safetensors")
    collector = ModulePrinter(generic, {}, debuginfo)
    text = collector.render(root)
    if collector.weights and path.exists() and not path.is_file():
        text, collector.weights = print_module(root, generic=generic, debuginfo=debuginfo), []
    # Both are written before either takes its place, so a full disk leaves the old pair.
    with write_atomically(path, role="IR text") as text_file, ExitStack() as stack:
        offsets: dict[Array, int] = {}
        if collector.weights:
            file = stack.enter_context(write_atomically(weights_path, role="IR weights"))
            offsets = _write_safetensors(file, list(dict.fromkeys(collector.weights)))
            places = {array: (Path(weights_path.name), at) for array, at in offsets.items()}
            text = ModulePrinter(generic, places, debuginfo).render(root)
        header = "".join(f"// {line}\n" for line in comment.splitlines())
        text_file.write((header + text).encode())
        text_file.flush()
    for array in collector.weights:  # The module may have been read from the file just replaced.
        if array.place and array.place[0].resolve() == weights_path.resolve():
            array.place = (array.place[0], offsets[array])


def _write_safetensors(file: BinaryIO, arrays: Sequence[Array]) -> dict[Array, int]:
    """Writes one array at a time, where the library would hold them all. Returns the offsets."""
    arrays = sorted(arrays, key=lambda array: -array.dtype.itemsize)  # Keeps each one aligned.
    entries, starts, end = {}, {}, 0
    for number, array in enumerate(arrays):
        starts[array], end = end, end + array.nbytes
        entries[f"weight{number}"] = {
            "dtype": type_info(array.dtype).safetensors,
            "shape": array.shape,
            "data_offsets": [starts[array], end],
        }
    header = json.dumps(entries).encode()
    header += b" " * (-(8 + len(header)) % 64)
    file.write(len(header).to_bytes(8, "little") + header)
    for array in arrays:
        file.write(as_bytes(array.read()))
    return {array: 8 + len(header) + start for array, start in starts.items()}
