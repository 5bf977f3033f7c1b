"""``program.c``: a model's tables, its shapes and its steps."""

from __future__ import annotations

from collections.abc import Iterable

from ..core.dtypes import bytes_of
from ..core.index import free_names, product
from ..core.targets import GpuTarget
from ..runtime.phases import phases_of
from ..runtime.program import Program, Variable
from ..runtime.signature import TensorSpec
from . import c_syntax as c
from .interface import symbolic_dimensions
from .project import Project
from .steps import Lines, Statements, checks, indented
from .templates import render
from .weight_file import WeightFile

WeightRange = tuple[int, int, int]
"""A GPU, and the start and end of weights that it reads."""


def host_program(
    project: Project, statements: Statements, weights: WeightFile, ranges: list[WeightRange]
) -> str:
    program = project.program
    dims = [
        f"DIMENSION({c.dimension(name)}, dims[{number}]);"
        for number, name in enumerate(symbolic_dimensions(program))
    ] or ["(void)dims;"]
    return render(
        "project/program.c",
        kernels="\n".join(_kernels(project)),
        tables="\n\n".join(_tables(project, weights, ranges)),
        shapes=_body(dims, _shapes(program)),
        setup=_body(statements.setup() if program.setup else ["(void)call;"]),
        steps=_body(dims, statements.run()),
    )


def _body(*parts: Iterable[str]) -> str:
    return "\n".join(line for part in parts for line in indented(part))


def _kernels(project: Project) -> Lines:
    program = project.program
    extents = {x.kernel: len(x.extents) for x in program.all_launches}
    for symbol, (inputs, _, dtypes) in project.operands.items():
        name, code = project.kernel_names[symbol], program.gpu_codes.get(symbol)
        function = f"{name}_address" if code else name
        fields = [
            f".inputs = {inputs}",
            f".outputs = {len(dtypes) - inputs}",
            f".extents = {extents[symbol]}",
            f".output_types = (const Type[]){c.braced(map(c.type_constant, dtypes[inputs:]))}",
        ]
        yield f"KernelFunction {function};"
        yield f'static const Kernel {name}_info = {{"{name}", {function},'
        if code:
            assert isinstance(program.target, GpuTarget)
            kernel, most = code.kernel, code.kernel.most_shared_bytes(program.target)
            yield f"    .block = {c.braced(kernel.block)}, .shared_bytes = {most},"
            fields += [".reads_outputs = true"] * kernel.reads_outputs
        yield f"    {', '.join(fields)}}};"


def _tables(project: Project, weights: WeightFile, ranges: list[WeightRange]) -> Lines:
    program, signature = project.program, project.program.signature
    yield _table("char *const dim_names", "DIMS", map(c.string, symbolic_dimensions(program)))
    inputs = (_argument(spec, weights.defaults.get(spec.name)) for spec in signature.inputs)
    outputs = (_argument(spec, None) for spec in signature.outputs)
    yield _table("Argument arguments", "INPUTS + OUTPUTS", [*inputs, *outputs])
    variables = (_variable(x, weights.initials.get(x.name)) for x in program.variables)
    yield _table("Variable variables", "VARIABLES", variables)
    kernels = (f"&{name}_info" for name in project.kernel_names.values())
    yield _table("Kernel *const kernels", "KERNELS", kernels)
    yield _table("WeightRange weight_ranges", "WEIGHT_RANGES", map(c.braced, ranges))
    messages = program.gpu_messages.items()
    yield _table("Message messages", "MESSAGES", (c.braced([n, c.string(x)]) for n, x in messages))


def _table(declarator: str, count: str, entries: Iterable[str]) -> str:
    rows = "".join(f"    {entry},\n" for entry in entries)
    return f"const {declarator}[{count} + 1]" + (f" = {{\n{rows}}};" if rows else ";")


def _argument(spec: TensorSpec, default: int | None) -> str:
    place = (c.boolean(default is not None), default or 0)
    return c.braced((c.string(spec.name), c.type_constant(spec.dtype), len(spec.extents), *place))


def _variable(variable: Variable, initial: int | None) -> str:
    span = ("STATE", variable.offset, bytes_of(variable.shape, variable.dtype))
    layout = map(c.braced, (variable.shown_shape, variable.axes, span))
    head = (c.string(variable.name), c.type_constant(variable.dtype), len(variable.shape))
    return c.braced((*head, *layout, c.boolean(initial is not None), initial or 0))


def _shapes(program: Program) -> Lines:
    known, first = set(symbolic_dimensions(program)), phases_of(program)[0]
    specs = program.signature.inputs + program.signature.outputs
    sizes = (product(spec.extents) for spec in specs if free_names(*spec.extents) <= known)
    yield from checks(first.guards, [first.arena_bytes, *sizes])
    for number, spec in enumerate(specs):
        shape = (c.expression(e) if free_names(e) <= known else "FROM_DATA" for e in spec.extents)
        yield f"set_shape(tensors, {number}, SHAPE({', '.join(shape) or 0}));"
