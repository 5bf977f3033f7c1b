"""Everything that works around xDSL 0.75, or reaches into its private parts."""

from __future__ import annotations

import re
import threading
from abc import ABC
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from difflib import get_close_matches
from functools import cache
from math import prod
from traceback import walk_tb
from typing import Any, NoReturn, TypeVar

import numpy as np
from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    AffineMapAttr,
    AffineSetAttr,
    AnyFloat,
    Builtin,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    FileLineColLoc,
    IntAttr,
    ModuleOp,
    StringAttr,
    TensorType,
    UnregisteredOp,
    i1,
)
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.ir.affine import AffineMap, AffineSet
from xdsl.irdl import IRDLOperation
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import DiagnosticException, ParseError, VerifyException
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind

from ...core.limits import MAX_NODES
from ...errors import did_you_mean
from .affine_syntax import SemiAffineParser, print_map_or_set
from .locations import LocationParser, noted, print_file_location

OpT = TypeVar("OpT", bound=Operation)

_RESOURCES_LOCK = threading.RLock()
_HEXADECIMAL = re.compile(r'<\s*"0x([0-9A-Fa-f]*+)"\s*>')


def raw_text(parser: AttrParser) -> tuple[str, int]:
    """The source and the next token's position, for syntax that MLIR's lexer splits wrongly."""
    return parser.lexer.input.content, parser.pos


def resume_at(parser: AttrParser, position: int) -> None:
    parser._resume_from(position)


def parse_optional_value(parser: Parser) -> SSAValue | None:
    """An operand whose type is not spelled out; xDSL deprecates its own way to parse one."""
    return parser._parse_optional_operand_without_type()


def create_op(
    kind: type[OpT],
    operands: Sequence[SSAValue],
    result_types: Sequence[Attribute],
    properties: Mapping[str, Attribute],
) -> OpT:
    """``kind.create`` for an operation with no region, without its work for the general case."""
    op, uses, results = kind.__new__(kind), [], []
    for operand in operands:
        operand.add_use(use := Use(op, len(uses)))
        uses.append(use)
    for result_type in result_types:
        results.append(OpResult(result_type, op, len(results)))
    op._operands, op._operand_uses = SSAValues(operands), tuple(uses)
    op.results, op.location, defaults = SSAValues(results), UNKNOWN_LOC, _with_defaults(kind)
    op.properties, op.attributes = {**defaults.properties, **properties}, {**defaults.attributes}
    return op


@cache
def _with_defaults(kind: type[Operation]) -> Operation:
    return kind.create()


def append_new(block: Block, op: Operation) -> None:
    """``block.add_op``, without its checks that ``op`` is neither in a block nor around one."""
    if (last := block._last_op) is None:
        block._first_op = op
    else:
        last._next_op, op._prev_op = op, last
    op.parent, block._last_op = block, op


def operands_of(op: Operation) -> Sequence[SSAValue]:
    """To read. ``op.operands`` makes a view, which takes a call for each element."""
    return op._operands


def result_of(op: Operation) -> OpResult:
    """The first. Subscripting ``op.results`` runs Python code."""
    return tuple.__getitem__(op.results, 0)


def every_op(parent: Operation) -> list[Operation]:
    """Those inside ``parent``, outer ones first. ``walk`` hands each up through every level."""
    found = [parent]
    for op in found:
        for region in op.regions:
            for block in region.blocks:
                inner = block._first_op
                while inner is not None:
                    found.append(inner)
                    inner = inner._next_op
    return found[1:]


class TypeComparingOp(IRDLOperation, ABC):
    """xDSL ignores result types when it compares regions, so ``cse`` would merge unequal ones."""

    def is_structurally_equivalent(self, other: Any, context: Any = None) -> bool:
        same_types = isinstance(other, Operation) and self.result_types == other.result_types
        return same_types and super().is_structurally_equivalent(other, context)


class _UnicodeLexer(MLIRLexer):
    """xDSL prints a non-ASCII string with escapes, and then lexes it as bytes."""

    # Its own pattern backtracks for ever on a string that is not closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        token = super()._lex_string_literal(start_pos)
        if token.kind is MLIRTokenKind.BYTES_LIT:
            try:
                MLIRTokenKind.STRING_LIT.get_string_literal_value(token.span)
            except UnicodeDecodeError:
                return token
            return MLIRToken(MLIRTokenKind.STRING_LIT, token.span)
        return token


class LocatingParser(LocationParser):
    """Reads non-ASCII strings, and gives each operation the place in the text that it came from."""

    class _TensorLiteralElement(Parser._TensorLiteralElement):
        """xDSL takes the bits in ``dense<0xFF800000>`` for a float's value."""

        def to_type(self, parser: AttrParser, type: Any) -> Any:
            if isinstance(type, AnyFloat) and self.span.text.startswith("0x"):
                bits = int(self.span.text, 16).to_bytes(type.compile_time_size, "little")
                return next(type.iter_unpack(bits))
            return super().to_type(parser, type)

    def __init__(self, context: Context, text: str, name: str) -> None:
        super().__init__(context, text, name)
        self._parser_state.lexer = _UnicodeLexer(self.lexer.input)
        resume_at(self, 0)
        self._operations, self._name = 0, ""
        self._file = StringAttr(name)
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def line_and_column(self, position: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, position)
        return line, position - self._line_starts[line - 1] + 1

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        """A ``dense_resource`` becomes ``dense``, so that the module holds its own data."""
        if "dense_resource" not in self.lexer.input.content:
            return super().parse_module(allow_implicit_module)
        with own_resources() as blobs:
            module = super().parse_module(allow_implicit_module)
        for entries in (x for op in module.walk() for x in (op.properties, op.attributes)):
            for key, value in entries.items():
                if isinstance(value, DenseResourceAttr):
                    blob = blobs.get(value.resource_handle.data)
                    entries[key] = _with_data(value, blob) if blob else value
        return module

    def parse_operation(self) -> Operation:
        start, outer = self.pos, self._name
        self._operations += 1
        if self._operations > MAX_NODES:
            self.raise_error(f"the text has more than {MAX_NODES:,} operations")
        try:
            op = super().parse_operation()
        except (ParseError, RecursionError):
            raise
        except Exception as error:
            if not isinstance(error, DiagnosticException) and not raised_by_xdsl(error):
                raise
            self.raise_error(f"{self._name}: {reason_of(error)}", start)
        self._name = outer
        position = FileLineColLoc(self._file, *map(IntAttr, self.line_and_column(start)))
        op.location = noted(None if op.location is UNKNOWN_LOC else op.location, position)
        for region in op.regions:
            for inner in (inner for block in region.blocks for inner in block.ops):
                if inner.location is UNKNOWN_LOC:  # The custom form has implied it.
                    inner.location = noted(None, copy(position))
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        stack = self._parser_state.dialect_stack
        # A CPU kernel is built of xDSL's own classes, and its translation looks them up exactly.
        kind = _xdsl_operations(name.partition(".")[0]).get(name) if "simd" in stack else None
        kind = kind or self.ctx.get_optional_op(name, dialect_stack=stack)
        if kind is None or (issubclass(kind, UnregisteredOp) and self._has_dialect_of(name)):
            start = self.lexer.input.content.rfind(name, 0, self.pos)
            self.raise_error(unknown_operation(self.ctx, name), start if start >= 0 else self.pos)
        self._name = kind.name
        return kind

    def _has_dialect_of(self, name: str) -> bool:
        dialect, dot, _ = name.partition(".")
        return not dot or dialect in self.ctx.registered_dialect_names

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        """In hexadecimal MLIR packs eight booleans into a byte, and xDSL expects one."""
        if found := _HEXADECIMAL.match(*raw_text(self)):
            resume_at(self, found.end())
            if type is None:
                self.parse_punctuation(":")
            shaped: Any = type or self._parse_dense_literal_type()
            size = -(-(count := prod(shaped.get_shape())) // 8)
            if shaped.element_type == i1 and len(found[1]) == 2 * size:
                packed = np.frombuffer(bytes.fromhex(found[1]), np.uint8)
                bits = np.unpackbits(packed, count=count, bitorder="little")
                return DenseIntOrFPElementsAttr.from_list(shaped, bits.tolist())
            resume_at(self, found.start())
        return super().parse_dense_int_or_fp_elements_attr(type)

    def parse_affine_map(self) -> AffineMap:
        return SemiAffineParser(self).parse_affine_map()

    def parse_affine_set(self) -> AffineSet:
        return SemiAffineParser(self).parse_affine_set()


@cache
def _xdsl_operations(dialect: str) -> dict[str, type[Operation]]:
    load = get_all_dialects().get(dialect)
    return {} if load is None else {kind.name: kind for kind in load().operations}


def _with_data(resource: DenseResourceAttr, blob: str) -> Attribute:
    type: Any = resource.type
    data = bytes.fromhex(blob.removeprefix("0x"))[4:]  # It starts with its alignment.
    if len(data) != (size := prod(type.get_shape()) * type.element_type.compile_time_size):
        name = resource.resource_handle.data
        raise ValueError(f"the resource '{name}' has {len(data)} bytes, but {type} needs {size}")
    return DenseIntOrFPElementsAttr(type, BytesAttr(data))


def unknown_operation(context: Context, name: str) -> str:
    """The message, with the nearest name in the dialect, or in the dialect that was meant."""
    dialect, dot, stem = name.partition(".")
    dialects = list(context.registered_dialect_names)
    if not dot:
        names = {kind.name.partition(".")[2]: kind.name for kind in context.loaded_ops}
        known = [names[near] for near in get_close_matches(name, names, n=1)]
        return f"unknown operation '{name}'" + "".join(did_you_mean(x, [x]) for x in known)
    near = [dialect] if dialect in dialects else get_close_matches(dialect, dialects)
    known = [kind.name for x in near for kind in context.get_dialect(x).operations]
    elsewhere = [kind.name for kind in context.loaded_ops if kind.name.partition(".")[2] == stem]
    return f"unknown operation '{name}'{did_you_mean(name, known + elsewhere)}"


def raised_by_xdsl(error: Exception) -> bool:
    """Its parsers and verifiers meet much ill-formed IR with an assertion, or a bare Exception."""
    *_, (frame, _) = walk_tb(error.__traceback__)
    return frame.f_globals["__name__"].startswith("xdsl.")


def reason_of(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    is_worded = lines and not isinstance(error, LookupError | AttributeError)
    return ": ".join(lines).replace("::", ":") if is_worded else "the operation is malformed"


def parse_elements(parser: Parser, type: TensorType[Any]) -> Attribute:
    """``dense<...>`` or ``dense_resource<...>``, whose type is not spelled."""
    if not parser.parse_optional_keyword("dense_resource"):
        parser.parse_keyword("dense")
        return parser.parse_dense_int_or_fp_elements_attr(type)
    resources: Any = Builtin.get_interface(OpAsmDialectInterface)
    with parser.in_angle_brackets():
        handle = parser._parse_dialect_resource_handle("builtin", resources)
    return DenseResourceAttr.from_params(handle, type)


def print_elements(
    printer: Printer, elements: DenseIntOrFPElementsAttr | DenseResourceAttr
) -> None:
    """Without the type. xDSL takes ``[0.0, -0.0]`` for a splat, and MLIR packs booleans in hex."""
    if isinstance(elements, DenseResourceAttr):
        printer.print_string(f"dense_resource<{elements.resource_handle.data}>")
        return
    data, count, type = elements.data.data, len(elements), elements.get_element_type()
    with printer.delimited("dense<", ">"):
        if count and data == data[: len(data) // count] * count:
            elements._print_one_elem(next(elements.iter_values()), printer)
        elif count > 100 and type != i1:
            printer.print_string(f'"0x{data.hex().upper()}"')
        elif count:
            elements._print_dense_list(elements.get_values(), elements.get_shape(), printer)


class FaithfulPrinter(Printer):
    """Prints dense elements, affine maps, ranges in files and ``linalg.map`` as MLIR does."""

    def print_attribute(self, attribute: Any) -> None:
        kind = type(attribute)
        if kind is DenseIntOrFPElementsAttr:
            print_elements(self, attribute)
            self.print_string(" : ")
            self.print_attribute(attribute.type)
        elif kind is AffineMapAttr or kind is AffineSetAttr:
            print_map_or_set(self, attribute.data)
        elif kind is FileLineColLoc:
            print_file_location(self, attribute)
        else:
            super().print_attribute(attribute)

    def print_region(
        self,
        region: Region,
        print_entry_block_args: bool = True,
        print_empty_block: bool = True,
        print_block_terminators: bool = True,
    ) -> None:
        """xDSL's ``scf.execute_region`` leaves out all its terminators, unless it has results."""
        print_block_terminators |= getattr(region.parent, "name", "") == "scf.execute_region"
        flags = print_entry_block_args, print_empty_block, print_block_terminators
        super().print_region(region, *flags)

    def print_op_with_default_format(self, op: Operation) -> None:
        if op.name != "linalg.map":
            return super().print_op_with_default_format(op)
        arguments = (block := op.regions[0].block)._args
        block._args = arguments[:-1]  # MLIR 21 has none for the output.
        try:
            super().print_op_with_default_format(op)
        finally:
            block._args = arguments


@contextmanager
def own_resources() -> Iterator[dict[str, str]]:
    """xDSL keeps ``dense_resource`` data for ever, and loses that of a name which it has met."""
    resources: Any = Builtin.get_interface(OpAsmDialectInterface)
    with _RESOURCES_LOCK:
        others, resources._blob_storage = resources._blob_storage, {}
        try:
            yield resources._blob_storage
        finally:
            resources._blob_storage = others


def verify_shallowly(op: Operation) -> None:
    """Verifies ``op`` but not its regions. On failure, xDSL would print the whole module."""
    if op._next_op is None and (block := op.parent) and (block.next_block or block.prev_block):
        _verify_end_of_block(op, block)
    else:
        with _plain_errors(op):
            op.verify(verify_nested_ops=False)
    for region in op.regions:
        for block in region.blocks:
            if block.first_op is None:
                block.verify()


def _verify_end_of_block(op: Operation, block: Block) -> None:
    """xDSL counts the region's blocks for each one, which takes quadratic time."""
    if not op.has_trait(IsTerminator):
        raise VerifyException("it ends a block, but is not a terminator")
    if any(successor.parent is not block.parent for successor in op.successors):
        raise VerifyException("it branches to a block of another region")
    op.verify_()


@contextmanager
def _plain_errors(op: Operation) -> Iterator[None]:
    def reraise(message: str, underlying_error: Exception) -> NoReturn:
        raise underlying_error

    op.emit_error = reraise
    try:
        yield
    finally:
        del op.emit_error
