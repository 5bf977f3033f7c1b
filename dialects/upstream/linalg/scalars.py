"""The scalar functions of which the implicit regions are made."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import AnyFloat, FloatAttr, IndexType, IntegerType, f32, i1, i64
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..loading import create

_ON_FLOATS = ("ceil", "erf", "exp", "floor", "log", "round", "rsqrt", "sqrt", "tanh")

FUNCTIONS: dict[str, tuple[int, str | None, str | None]] = {
    **{name: (1, f"math.{name}", None) for name in _ON_FLOATS},
    "abs": (1, "math.absf", "math.absi"),
    "negf": (1, "arith.negf", None),
    "reciprocal": (1, "arith.divf", None),
    "square": (1, "arith.mulf", "arith.muli"),
    "add": (2, "arith.addf", "arith.addi"),
    "sub": (2, "arith.subf", "arith.subi"),
    "mul": (2, "arith.mulf", "arith.muli"),
    "div": (2, "arith.divf", "arith.divsi"),
    "div_unsigned": (2, None, "arith.divui"),
    "max_signed": (2, "arith.maximumf", "arith.maxsi"),
    "min_signed": (2, "arith.minimumf", "arith.minsi"),
    "max_unsigned": (2, "arith.maximumf", "arith.maxui"),
    "min_unsigned": (2, "arith.minimumf", "arith.minui"),
    "powf": (2, "math.powf", None),
    "select": (3, "arith.select", "arith.select"),
}
"""The number of arguments, and the operation on floats and on integers."""

_ON_BOOLEANS = {"add": "arith.ori", "mul": "arith.andi"}


@dataclass(frozen=True)
class Scalars:
    """Adds operations to ``block``."""

    block: Block

    def apply(self, function: str, *arguments: SSAValue) -> SSAValue:
        type = arguments[-1].type
        _, on_floats, on_integers = FUNCTIONS[function]
        name = on_floats if isinstance(type, AnyFloat) else on_integers
        if name is None or not isinstance(type, AnyFloat | IntegerType | IndexType):
            raise VerifyException(f"{function} does not apply to {type}")
        if function == "square":
            arguments *= 2
        elif function == "reciprocal" and isinstance(type, AnyFloat):
            arguments = self._add("arith.constant", type, value=FloatAttr(1.0, type)), *arguments
        return self._add(_ON_BOOLEANS.get(function, name) if type == i1 else name, type, *arguments)

    def cast(self, x: SSAValue, type: Attribute, is_unsigned: bool = False) -> SSAValue:
        sign = "ui" if is_unsigned else "si"
        match x.type, type:
            case source, _ if source == type:
                return x
            case (IndexType(), IntegerType()) | (IntegerType(), IndexType()):
                name = "index_castui" if is_unsigned else "index_cast"
            case IntegerType() as source, IntegerType() as target:
                name = f"ext{sign}" if source.bitwidth < target.bitwidth else "trunci"
            case IndexType(), target if isinstance(target, AnyFloat):
                return self.cast(self.cast(x, i64), type, is_unsigned)
            case IntegerType(), target if isinstance(target, AnyFloat):
                name = f"{sign}tofp"
            case source, IntegerType() if isinstance(source, AnyFloat):
                name = f"fpto{sign}"
            case source, target if isinstance(source, AnyFloat) and isinstance(target, AnyFloat):
                if source.bitwidth == target.bitwidth:
                    return self.cast(self.cast(x, f32), type)
                name = "extf" if source.bitwidth < target.bitwidth else "truncf"
            case _:
                raise VerifyException(f"{x.type} cannot be cast to {type}")
        return self._add(f"arith.{name}", type, x)

    def _add(
        self, name: str, type: Attribute, *operands: SSAValue, **properties: Attribute
    ) -> SSAValue:
        self.block.add_op(op := create(name, operands, [type], properties))
        return op.results[0]
