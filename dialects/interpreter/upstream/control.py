"""The meaning of loops, branches and calls in ``func``, ``cf``, ``scf`` and ``affine``."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, Region, SSAValue

from ....errors import InputError, UnsupportedError
from ...common.diagnostics import place_of
from ...common.syntax import find_symbol
from ...upstream.cf import shown_operands
from ..core import Interpreter
from . import scalars
from .shaped import write_slice
from .source import affine_source, listed, running
from .translation import Emitter, Translator, boxed, held
from .values import constant_array, element_dtype, filled, integers, unboxed

Function = Callable[..., tuple[Any, ...]]


def run_operation(run: Interpreter, op: Operation, *operands: np.ndarray) -> list[np.ndarray]:
    """The rule of each operation that has a translation."""
    if op not in run.kept:
        code = Translator(run, op, CONTROL)
        code.operation(op)
        code.line(f"return {listed(code.names(op.results))}")
        free = code.free_values()
        run.kept[op] = code.function(["run", *code.names(free)]), free
    function, free = run.kept[op]
    known = {**run.given, **dict(zip(op.operands, operands, strict=True))}
    with running():
        return boxed(op.results, function(run, *held(free, [known[x] for x in free])))


def run_function(run: Interpreter, function: Any, arguments: Sequence[np.ndarray]) -> list[Any]:
    with running():
        results = _function(run, function)(run, *held(function.args, arguments))
    types = function.function_type.outputs
    return [np.asarray(x, element_dtype(type)) for x, type in zip(results, types, strict=True)]


def body_function(run: Interpreter, block: Block) -> Function:
    """Of a structured operation's block. It takes the loops' position, and the arguments."""
    if block not in run.kept:
        code = Translator(run, block, CONTROL)
        code.line(f"return {listed(code.body(block))}")
        free = code.free_values()
        parameters = ["run", *code.names(free), "position", *code.names(block.args)]
        run.kept[block] = code.function(parameters), free
    function, free = run.kept[block]
    return partial(function, run, *held(free, [run.given[x] for x in free]))


def _function(run: Interpreter, function: Any) -> Function:
    if function not in run.kept:
        code = Translator(run, function.body, CONTROL)
        _region(code, function.body, lambda values: code.line(f"return {listed(values)}"))
        run.kept[function] = code.function(["run", *code.names(function.args)])
    return run.kept[function]


def _call(code: Translator, op: Operation) -> None:
    name: Any = op.properties["callee"]
    callee = find_symbol(op, name)
    if callee is None or callee.name != "func.func" or not callee.regions[0].blocks:
        raise UnsupportedError(f"the module has no body for {name}")
    code.spend(str(_size(callee)))
    function = f"{code.constant(_function)}(run, {code.constant(callee)})"
    arguments = ", ".join(["run", *code.names(op.operands)])
    code.line(f"{listed(code.names(op.results))} = {function}({arguments})")


def _size(node: Operation | Block) -> int:
    """Its operations, without those of the loops in it, which count their own."""
    blocks = [node] if isinstance(node, Block) else [x for r in node.regions for x in r.blocks]
    return sum(1 + op.name.endswith(".if") * _size(op) for block in blocks for op in block.ops)


def _region(code: Translator, region: Region, leave: Callable[[list[str]], None]) -> None:
    """``leave`` translates the end of a block that has no successor."""
    if len(region.blocks) == 1 and not _successors(region.block):
        leave(code.body(region.block))
        return
    numbers, state = {block: n for n, block in enumerate(region.blocks)}, code.fresh()

    def jump(target: Block, operands: Iterator[str]) -> None:
        code.assign(target.args, [*islice(operands, len(target.args))])
        code.line(f"{state} = {numbers[target]}")

    code.line(f"{state} = 0")
    with code.indented("while True"):
        for block, number in numbers.items():
            with code.indented(f"if {state} == {number}"):
                code.spend(str(_size(block)))
                operands = code.body(block)
                if _successors(block):
                    _branch(code, block.last_op, iter(operands), jump)
                else:
                    leave(operands)
                    code.line("break")


def _successors(block: Block) -> Sequence[Block]:
    return block.last_op.successors if block.last_op else ()


def _branch(code: Translator, op: Any, operands: Iterator[str], jump: Callable[..., None]) -> None:
    if op.name == "cf.br":
        heads = ["if True"]
    elif op.name == "cf.cond_br":
        heads = [f"if {next(operands)}", "else"]
    elif op.name == "cf.switch":
        cases, flag = op.properties.get("case_values"), next(operands)
        values = constant_array(cases).tolist() if cases else []
        heads = [f"if {flag} not in {values}", *(f"elif {flag} == {x}" for x in values)]
    else:
        raise UnsupportedError(f"{place_of(op)}: cannot interpret it")
    for head, target in zip(heads, op.successors, strict=True):
        with code.indented(head):
            jump(target, operands)


def _inline(code: Translator, op: Operation, number: int = 0) -> None:
    if op.regions[number].blocks:
        _region(code, op.regions[number], partial(code.assign, op.results))


def _fail(message: str, *values: object) -> None:
    raise InputError(message.format(*values) if values else message)


def _assert(code: Translator, op: Any) -> None:
    # A comparison that was translated by itself has kept only its result.
    is_near = code.scope is not op and op.operands[0].owner.parent is op.parent
    message, shown = op.properties["msg"].data, code.names(shown_operands(op) if is_near else ())
    template = message.replace("{", "{{").replace("}", "}}") + ": {} and {}"
    failure = code.constant(partial(_fail, template if shown else message))
    code.line(f"if not {code.name(op.operands[0])}: {failure}({', '.join(shown)})")


@contextmanager
def _loops(code: Translator, block: Block, *bounds: Sequence[object]) -> Iterator[None]:
    """``bounds`` are the lower ones, the upper ones and the steps, for the first arguments."""
    failure = code.constant(partial(_fail, "the step must be positive, got {}"))
    ranges = []
    for low, high, step in zip(*bounds, strict=True):
        if not (isinstance(step, int) and step > 0):
            code.line(f"if {step} <= 0: {failure}({step})")
        ranges.append(code.fresh())
        code.line(f"{ranges[-1]} = range({low}, {high}, {step})")
    code.spend(" * ".join([str(_size(block)), *(f"len({x})" for x in ranges)]))
    with ExitStack() as stack:
        for counter, steps in zip(block.args, ranges, strict=False):
            stack.enter_context(code.indented(f"for {code.name(counter)} in {steps}"))
        yield


def _for(code: Translator, op: Operation, low: str, high: str, step: object) -> None:
    block = op.regions[0].block
    carried = block.args[1:]
    code.assign(carried, code.names(op.operands[len(op.operands) - len(carried) :]))
    with _loops(code, block, [low], [high], [step]):
        code.assign(carried, code.body(block))
    code.assign(op.results, code.names(carried))


def _extreme(name: str, options: Sequence[str]) -> str:
    return options[0] if len(options) == 1 else f"{name}({', '.join(options)})"


def _affine_bounds(code: Translator, op: Any, word: str) -> tuple[list[str], list[str]]:
    lower, upper = (op.properties[f"{side}{word}Map"] for side in ("lower", "upper"))
    split = lower.data.num_dims + lower.data.num_symbols
    return code.affine(lower, op.operands[:split]), code.affine(upper, op.operands[split:])


def _affine_for(code: Translator, op: Any) -> None:
    lows, highs = _affine_bounds(code, op, "Bound")
    _for(code, op, _extreme("max", lows), _extreme("min", highs), op.properties["step"].value.data)


def _affine_parallel(code: Translator, op: Any) -> None:
    def grouped(name: str, bounds: Sequence[str], groups: str) -> list[str]:
        rest = iter(bounds)
        return [_extreme(name, [*islice(rest, n)]) for n in integers(op.properties[groups])]

    lows, highs = _affine_bounds(code, op, "Bounds")
    bounds = grouped("max", lows, "lowerBoundsGroups"), grouped("min", highs, "upperBoundsGroups")
    dtypes = [element_dtype(type) for type in op.result_types]
    names = list(map(scalars.combiner, op.properties["reductions"].data, dtypes))
    identities = map(scalars.identity, names, dtypes)
    code.assign(op.results, [code.constant(unboxed(x)) for x in identities])
    with _loops(code, block := op.regions[0].block, *bounds, integers(op.properties["steps"])):
        totals = map(code.combined, names, dtypes, code.names(op.results), code.body(block))
        code.assign(op.results, [f"({x})" for x in totals])


def _parallel(code: Translator, op: Operation) -> None:
    block, operands = op.regions[0].block, iter(code.names(op.operands))
    bounds = [[*islice(operands, len(block.args))] for _ in range(3)]
    code.assign(op.results, [*operands])
    with _loops(code, block, *bounds):
        terms, end = code.body(block), block.last_op
        for total, term, region in zip(op.results, terms, end.regions if end else (), strict=True):
            code.assign(region.block.args, [code.name(total), term])
            code.assign([total], code.body(region.block))


def _forall(code: Translator, op: Operation) -> None:
    block, operands = op.regions[0].block, iter(code.names(op.operands))
    bounds = [filled(op, f"static{x}", operands) for x in ("LowerBound", "UpperBound", "Step")]
    shared, firsts = block.args[len(bounds[0]) :], [*operands]
    code.assign(shared, firsts)
    code.assign(op.results, [f"{x}.copy()" for x in firsts])
    results: dict[SSAValue, SSAValue] = dict(zip(shared, op.results, strict=True))
    with _loops(code, block, *bounds):
        code.body(block)
        assert block.last_op is not None
        for insert in block.last_op.regions[0].block.ops:
            source, target, *place = insert.operands
            code.op, arguments = insert, code.names([source, results[target], *place])
            code.line(f"{code.constant(partial(write_slice, insert))}{listed(arguments)}")
        code.op = op


def _while(code: Translator, op: Operation) -> None:
    before, after = (region.block for region in op.regions)
    code.assign(before.args, code.names(op.operands))
    with code.indented("while True"):
        code.spend(str(_size(op)))
        holds, *passed = code.body(before)
        code.line(f"if not {holds}: break")
        code.assign(after.args, passed)
        code.assign(before.args, code.body(after))
    code.assign(op.results, passed)


def _if(code: Translator, op: Operation, condition: str) -> None:
    for number, head in enumerate((f"if {condition}", "else")):
        with code.indented(head):
            _inline(code, op, number)


def _affine_if(code: Translator, op: Any) -> None:
    within, operands = op.properties["condition"].data, code.names(op.operands)
    tests = [
        f" {x.kind.value} ".join(
            affine_source(y, operands, within.num_dims) for y in (x.lhs, x.rhs)
        )
        for x in within.constraints
    ]
    _if(code, op, " and ".join(tests) or "True")


def _index_switch(code: Translator, op: Operation) -> None:
    flag, cases = code.name(op.operands[0]), integers(op.properties["cases"])
    heads = [f"if {flag} not in {cases}", *(f"if {flag} == {x}" for x in cases)]
    for number, head in enumerate(heads):
        with code.indented(head):
            _inline(code, op, number)


CONTROL: dict[str, Emitter] = {
    "func.call": _call,
    "cf.assert": _assert,
    "scf.for": lambda code, op: _for(code, op, *code.names(op.operands[:3])),
    "scf.while": _while,
    "scf.if": lambda code, op: _if(code, op, code.name(op.operands[0])),
    "scf.parallel": _parallel,
    "scf.forall": _forall,
    "scf.index_switch": _index_switch,
    "scf.execute_region": _inline,
    "memref.alloca_scope": _inline,
    "affine.for": _affine_for,
    "affine.if": _affine_if,
    "affine.parallel": _affine_parallel,
}
