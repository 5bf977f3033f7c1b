"""An expression's terms as operations of ``arith``, ``math``, ``cf``, ``scf`` and ``tensor``."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects import arith, builtin, cf, scf, tensor
from xdsl.ir import Block, Operation, Region, SSAValue

from ...core.dtypes import BOOL, F32, I64, DType, is_float
from ...core.index import Atom, Index, maximum, sorted_terms
from ...dialects import upstream
from ...dialects.common.scalar import FUNCTIONS
from ...dialects.common.types import SCALAR_TYPES
from ...dialects.te import terms
from ...dialects.te.terms import TensorRef, Term
from ...errors import UnsupportedError
from .undefined import without_undefined

INDEX = builtin.IndexType()

_FLOATS: Mapping[str, Any] = {name: x.upstream for name, x in FUNCTIONS.items() if x.upstream}
_INTEGERS: Mapping[str, tuple[Any, ...]] = {
    "add": (arith.AddiOp,),
    "sub": (arith.SubiOp,),
    "mul": (arith.MuliOp,),
    "and": (arith.AndIOp,),
    "or": (arith.OrIOp,),
    "xor": (arith.XOrIOp,),
    "shl": (arith.ShLIOp,),
    "shr": (arith.ShRSIOp, arith.ShRUIOp),
    "div": (arith.DivSIOp, arith.DivUIOp),
    "rem": (arith.RemSIOp, arith.RemUIOp),
    "max": (arith.MaxSIOp, arith.MaxUIOp),
    "min": (arith.MinSIOp, arith.MinUIOp),
}
"""For signed operands, and for unsigned ones where that is another."""


def scalar_type(dtype: DType) -> Any:
    """``arith`` takes only signless integers."""
    return builtin.IntegerType(8 * dtype.itemsize) if dtype.kind == "u" else SCALAR_TYPES[dtype]


@dataclass(frozen=True)
class Scalars:
    """Fills one block. What an enclosing block has computed is reused."""

    block: Block
    tensors: Mapping[TensorRef, SSAValue]
    names: Callable[[str], SSAValue]
    """Gives the value of a loop's variable or of a symbolic dimension."""
    known: ChainMap[object, SSAValue] = field(default_factory=ChainMap[object, SSAValue])

    def emit(self, op: Operation) -> SSAValue:
        self.block.add_op(op)
        return op.results[0]

    def require(self, a: SSAValue, predicate: str, b: Index, message: str) -> None:
        holds = self.emit(arith.CmpiOp(a, self.index(b), predicate))
        self.block.add_op(cf.AssertOp(holds, message))

    def index(self, index: Index) -> SSAValue:
        if (key := ("index", index)) not in self.known:
            self.known[key] = self._index(index)
        return self.known[key]

    def _index(self, index: Index) -> SSAValue:
        if isinstance(index, int):
            return self.emit(arith.ConstantOp(builtin.IntegerAttr(index, INDEX)))
        products = []
        for atoms, factor in sorted_terms(index):
            factors = list(map(self._atom, atoms))
            if factor != 1 or not atoms:
                factors.append(self.index(factor))
            products.append(self._fold(arith.MuliOp, factors))
        return self._fold(arith.AddiOp, products)

    def _atom(self, atom: Atom) -> SSAValue:
        if atom.is_name:
            if atom.text not in self.known:
                self.known[atom.text] = self.names(atom.text)
            return self.known[atom.text]
        if kind := {"min": arith.MinSIOp, "max": arith.MaxSIOp}.get(atom.kind):
            return self._fold(kind, list(map(self.index, atom.args)))
        # The extent of an empty tensor divides as 1 does.
        x, step = self.index(atom.args[0]), self.index(maximum(atom.args[1], 1))
        quotient = self.emit(arith.FloorDivSIOp(x, step))
        if atom.kind == "floordiv":
            return quotient
        return self.emit(arith.SubiOp(x, self.emit(arith.MuliOp(quotient, step))))

    def _fold(self, kind: Any, values: Sequence[SSAValue]) -> SSAValue:
        return reduce(lambda a, b: self.emit(kind(a, b)), values)

    def value(self, term: Term) -> SSAValue:
        if term not in self.known:
            self.known[term] = self._value(term)
        return self.known[term]

    def _value(self, term: Term) -> SSAValue:
        type = scalar_type(term.dtype)
        match term:
            case terms.Constant():
                return self.emit(arith.ConstantOp(_number(term.value, type)))
            case terms.Position():
                return self.emit(arith.IndexCastOp(self.index(term.index), type))
            case terms.Load():
                at = list(map(self._subscript, term.indices, term.tensor.shape))
                return self.emit(tensor.ExtractOp(self.tensors[term.tensor], at, type))
            case terms.If():
                then, otherwise = map(self._side, term.parts)
                return self.emit(scf.IfOp(self._holds(term.nonnegative), [type], then, otherwise))
            case terms.Choose():
                chosen, *others = map(self.value, term.options)
                for number, option in enumerate(others, 1):
                    reached = self._holds([term.index - number])
                    chosen = self.emit(arith.SelectOp(reached, option, chosen))
                return chosen
        assert isinstance(term, terms.Apply)
        if (simpler := without_undefined(term) or _simplified(term)) is not None:
            return self.value(simpler)
        operands = list(map(self.value, term.operands))
        if term.function == "cast" and operands[0].type == type:  # Only the sign changes.
            return operands[0]
        return self.emit(_operation(term, operands))

    def _subscript(self, index: Index | Term, extent: Index) -> SSAValue:
        if not isinstance(index, Term):
            return self.index(index)
        index = terms.cast(index, I64)
        inside = index.apply("lt", 0).select(index + terms.position(extent), index)
        at = self.emit(arith.IndexCastOp(self.value(inside), INDEX))
        self.require(at, "ult", extent, f"an index is out of range for an axis of {extent}")
        return at

    def _holds(self, nonnegative: Sequence[Index]) -> SSAValue:
        tests = (arith.CmpiOp(self.index(x), self.index(0), "sge") for x in nonnegative)
        return self._fold(arith.AndIOp, list(map(self.emit, tests)))

    def _side(self, term: Term) -> Region:
        inside = replace(self, block=Block(), known=self.known.new_child())
        inside.block.add_op(scf.YieldOp(inside.value(term)))
        return Region(inside.block)


def _number(value: np.ndarray, type: Any) -> Any:
    if is_float(value.dtype):
        return builtin.FloatAttr(float(value), type)
    return builtin.IntegerAttr(int(value), type, truncate_bits=True)


def _simplified(term: terms.Apply) -> Term | None:
    """The same value by functions that upstream has."""
    x = term.operands[0]
    name, dtype = term.function, x.dtype
    if name == "cast":
        return _simplified_cast(x, term.dtype)
    if is_float(dtype) or name == "select":
        return None
    if name == "not":
        return x.apply("xor", terms.constant(~np.zeros((), dtype), dtype))
    if name in ("neg", "abs"):
        return 0 - x if name == "neg" else x.apply("lt", 0).select(0 - x, x)
    return None


def _simplified_cast(x: Term, dtype: DType) -> Term | None:
    if dtype == BOOL:
        return x.apply("eq", 0).apply("not")
    is_sideways = is_float(x.dtype) and is_float(dtype) and dtype.itemsize == x.dtype.itemsize
    return terms.cast(terms.cast(x, F32), dtype) if is_sideways else None


def _operation(term: terms.Apply, operands: Sequence[Any]) -> Operation:
    name, dtype = term.function, term.operands[0].dtype
    if name == "select":
        return arith.SelectOp(operands[0], operands[1], operands[2])
    if name == "cast":
        return _conversion(operands[0], dtype, term.dtype)
    if name == "bitcast":
        return arith.BitcastOp(operands[0], scalar_type(term.dtype))
    if name in ("eq", "le", "lt"):
        if is_float(dtype):
            return arith.CmpfOp(operands[0], operands[1], f"o{name}")
        sign = "" if name == "eq" else "s" if dtype.kind == "i" else "u"
        return arith.CmpiOp(operands[0], operands[1], sign + name)
    if is_float(dtype) and name == "rem":
        return upstream.create("arith.remf", operands, [operands[0].type])
    if is_float(dtype) and name in _FLOATS:
        return _FLOATS[name](*operands)
    if not is_float(dtype) and name in _INTEGERS:
        return _INTEGERS[name][0 if dtype.kind == "i" else -1](*operands)
    raise UnsupportedError(f"'{name}' on {dtype} has no translation to linalg")


def _conversion(x: SSAValue, source: DType, dtype: DType) -> Operation:
    type, grows = scalar_type(dtype), source == BOOL or source.itemsize < dtype.itemsize
    if is_float(source) and is_float(dtype):
        return (arith.ExtFOp if grows else arith.TruncFOp)(x, type)
    if is_float(source):
        return (arith.FPToSIOp if dtype.kind == "i" else arith.FPToUIOp)(x, type)
    if is_float(dtype):
        return (arith.SIToFPOp if source.kind == "i" else arith.UIToFPOp)(x, type)
    if grows:
        return (arith.ExtSIOp if source.kind == "i" else arith.ExtUIOp)(x, type)
    return arith.TruncIOp(x, type)
