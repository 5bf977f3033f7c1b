"""The call graph of a module, and the inlining of its calls."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...core.limits import MAX_NODES
from ...dialects import plan
from ...dialects.common.diagnostics import place_of
from ...dialects.entry import add_guards, guards_of, is_private
from ...errors import UnsupportedError
from ..kernel_names import KernelNames
from .builder import Builder
from .operations import Functions, callee_name, callees, functions_by_name, returns_of


def inline_calls(module: ModuleOp) -> None:
    functions = functions_by_name(module)
    entries = [x for x in functions.values() if not is_private(x) or plan.is_loop_kernel(x)]
    called = callees(entries, functions)
    recursive = _recursive(called)
    inlined = {x.sym_name.data: x for x in called if x.body.blocks and x not in recursive}
    callers = list(dict.fromkeys([*entries, *recursive]))
    _require_small(callers, inlined)
    for function in callers:
        pending = list(function.walk())
        for call in pending:
            if (name := callee_name(call)) in inlined:
                add_guards(function, guards_of(inlined[name]))
                pending += _inline(call, inlined[name])
    for function in recursive:
        if not is_private(function):
            _call_a_private_copy(module, function)
    erase_idle_functions(module, entries)


def erase_idle_functions(module: ModuleOp, kept: list[FuncOp]) -> None:
    """All but ``kept``, the loop kernels, and what those call."""
    functions = functions_by_name(module)
    kept = [*kept, *filter(plan.is_loop_kernel, functions.values())]
    for function in set(functions.values()).difference(kept, callees(kept, functions)):
        Rewriter.erase_op(function)


def _recursive(functions: list[FuncOp]) -> list[FuncOp]:
    calls = {x.sym_name.data: set(map(callee_name, x.walk())) for x in functions}

    def reaches_itself(name: str) -> bool:
        seen, frontier = set[str](), calls[name]
        while frontier and name not in frontier:
            seen |= frontier
            frontier = {x for caller in frontier for x in calls.get(caller, ())} - seen
        return name in frontier

    return [x for x in functions if reaches_itself(x.sym_name.data)]


def _require_small(callers: list[FuncOp], inlined: Functions) -> None:
    """Counts first, since each level of calls may double the size."""
    sizes: dict[FuncOp, int] = {}
    pending = list(callers)
    while pending:
        inside = [inlined.get(callee_name(op)) for op in pending[-1].walk()]
        if missing := [x for x in dict.fromkeys(inside) if x and x not in sizes]:
            pending += missing
        else:
            sizes[pending.pop()] = sum(sizes[x] if x else 1 for x in inside)
    for function in callers:
        if sizes[function] > MAX_NODES:
            raise UnsupportedError(
                f"{place_of(function)}: with its calls inlined, it would have more than "
                f"{MAX_NODES:,} operations"
            )


def _inline(call: Operation, callee: FuncOp) -> list[Operation]:
    """Gives the new operations."""
    body = callee.body.clone()
    entry, before = body.blocks[0], Builder.before(call)
    for argument, value in reversed(list(zip(entry.args, call.operands, strict=True))):
        argument.name_hint = None  # xDSL would pass it on, and so rename an input.
        argument.replace_all_uses_with(value)
        entry.erase_arg(argument)
    added = list(body.walk())
    if len(body.blocks) > 1 or not returns_of(callee):
        results: list[SSAValue] = list(as_region(before, body, call).results)
    else:
        *ops, end = entry.ops
        Rewriter.insert_op([entry.detach_op(op) for op in ops], InsertPoint.before(call))
        results = list(end.operands)
        entry.erase_op(end)
    for old, new in zip(call.results, results, strict=True):
        old.name_hint = old.name_hint if isinstance(new.owner, Operation) else None
        new.name_hint = old.name_hint or new.name_hint
        old.replace_all_uses_with(new)
    Rewriter.erase_op(call)
    return added


def as_region(builder: Builder, body: Region, like: Operation) -> Operation:
    """An ``scf.execute_region`` of a function's blocks, with the results of ``like``."""
    for end in [block.last_op for block in body.blocks]:
        if end and end.name == "func.return":
            Builder.before(end).op("scf.yield", end.operands)
            Rewriter.erase_op(end)
    types = like.function_type.outputs.data if isinstance(like, FuncOp) else like.result_types
    return builder.op("scf.execute_region", [], types, [body])


def _call_a_private_copy(module: ModuleOp, function: FuncOp) -> None:
    """A public function becomes a graph, which nothing can call."""
    copy, name = function.clone(), function.sym_name.data
    copy.sym_name = StringAttr(KernelNames(module).fresh(name))
    copy.sym_visibility = StringAttr("private")
    Rewriter.insert_op(copy, InsertPoint.before(function))
    for op in module.walk():
        if callee_name(op) == name:
            op.properties["callee"] = SymbolRefAttr(copy.sym_name)
