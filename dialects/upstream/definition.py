"""Ways to derive an operation from xDSL's, which IRDL does not offer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from xdsl.ir import Attribute, Dialect, Operation, OpTraits
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.irdl.declarative_assembly_format import FormatProgram
from xdsl.irdl.operations import BaseAccessor
from xdsl.parser import Parser
from xdsl.traits import OpTrait

from ..common.syntax import operations_in
from ..common.xdsl_workarounds import TypeComparingOp

OpT = TypeVar("OpT", bound=IRDLOperation)


def amends(kind: type[OpT]) -> type[OpT]:
    """For a subclass with its base's fields. It may add ``traits`` and an ``assembly_format``."""
    base: Any = kind.__mro__[1]
    definition, added = base.get_irdl_definition(), tuple(vars(kind).get("traits", ()))
    members: dict[str, Any] = {"traits": OpTraits(lambda: (*base.traits, *added))}
    if checks := [trait for trait in added if type(trait).verify is not OpTrait.verify]:

        def verify_(self: OpT) -> None:
            definition.verify(self)
            for check in checks:
                check.verify(self)
            kind.verify_(self)

        members["verify_"] = verify_
    if text := vars(kind).get("assembly_format"):
        directives = {directive.__name__: directive for directive in kind.custom_directives}
        program = FormatProgram.from_str(text, replace(definition, custom_directives=directives))

        def parse(cls: type[OpT], parser: Parser) -> OpT:
            return program.parse(parser, cls)

        members["parse"] = classmethod(parse)
        members["print"] = lambda self, printer: program.print(printer, self)
    return derive(kind.name, kind, TypeComparingOp, **members)


def amended(base: type[OpT], *traits: OpTrait, assembly_format: str | None = None) -> type[OpT]:
    """``amends``, for an operation that needs no method of its own."""
    return amends(derive(base.name, base, traits=traits, assembly_format=assembly_format))


def redefines(base: type[IRDLOperation]) -> Callable[[type[OpT]], type[OpT]]:
    """For a whole new definition, with ``base``'s field names, that is to pass for ``base``."""

    def define(kind: type[OpT]) -> type[OpT]:
        kind.name = base.name
        return derive(base.name, irdl_op_definition(kind), base, TypeComparingOp)

    return define


def derive(name: str, first: type[OpT], *others: type, **members: Any) -> type[OpT]:
    """A subclass with the fields of ``first``."""
    members |= {"name": name, "__module__": first.__module__, "__doc__": first.__doc__}
    inherited = {key: value for kind in first.__mro__[::-1] for key, value in vars(kind).items()}
    # Assembly formats look for these in the class itself.
    members |= {key: value for key, value in inherited.items() if isinstance(value, BaseAccessor)}
    metaclass: Any = type(first)
    return metaclass(first.__name__, (first, *others), members)


def extended_dialect(
    base: Dialect,
    namespace: Mapping[str, Any],
    operations: Iterable[type[Operation]] = (),
    attributes: Sequence[type[Attribute]] = (),
) -> Dialect:
    """``base``, in which those in a module's ``namespace`` and ``operations`` replace namesakes."""
    ours = [kind for kind in operations_in(namespace) if kind.name.startswith(f"{base.name}.")]
    by_name = {kind.name: kind for kind in (*base.operations, *ours, *operations)}
    return replace(
        base, _operations=list(by_name.values()), _attributes=[*base.attributes, *attributes]
    )
