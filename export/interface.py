"""What callers of a project see: its header, NNFusion's entry points, and ``para_info.json``."""

from __future__ import annotations

import json
from typing import Any

from ..core.index import as_atom
from ..core.shapes import format_shape
from ..runtime.program import Measure, Program, Variable
from ..runtime.signature import TensorSpec
from ..runtime.state import INTERNAL
from . import c_syntax as c
from .project import Project
from .templates import render

_DEVICE_TYPES = {"cuda": 0, "rocm": 1, "cpu": 2}


def symbolic_dimensions(program: Program) -> list[str]:
    """In the order in which the inputs' shapes first have them."""
    atoms = (as_atom(extent) for spec in program.signature.inputs for extent in spec.extents)
    return list(dict.fromkeys(atom.text for atom in atoms if atom and atom.is_name))


def why_no_entry_points(program: Program) -> str | None:
    if names := symbolic_dimensions(program):
        return f"the dimension '{names[0]}' is open: bind it with -params"
    if any(isinstance(command, Measure) for command in program.steps):
        return "the data decide a size"
    return None


def max_rank(program: Program) -> int:
    tensors = (*program.signature.inputs, *program.signature.outputs, *program.variables)
    return max([1, *(len(tensor.shape) for tensor in tensors)])


def trained_weights(program: Program) -> list[TensorSpec]:
    """The variables that ``kernel_entry`` takes after the inputs."""
    return [_spec(x) for x in program.variables if not x.name.startswith(INTERNAL)]


def _spec(variable: Variable) -> TensorSpec:
    return TensorSpec(variable.name, variable.shown_shape, variable.dtype)


def para_info(project: Project) -> str:
    signature = project.program.signature
    sections: dict[str, Any] = {"input": {}, "weight": {}, "output": {}}

    def describe(spec: TensorSpec, array: str, name: str, number: int) -> dict[str, Any]:
        pointer = f"(({c.element_type(spec.dtype)}*)({array}[{number}]))"
        return {"id": pointer, "name": f"{name}{number}", "shape": list(spec.shape)}

    for number, spec in enumerate([*signature.inputs, *trained_weights(project.program)]):
        is_weight = number >= len(signature.inputs) or (
            project.options.training_mode and spec.default is not None
        )
        entry = describe(spec, "inputs", "arg", number)
        sections["weight" if is_weight else "input"][spec.name] = entry
    for number, spec in enumerate(signature.outputs):
        name = f"{spec.name}:{number}" if spec.name in sections["output"] else spec.name
        sections["output"][name] = describe(spec, "outputs", "out", number)
    return json.dumps(sections, indent=2) + "\n"


def header(project: Project) -> str:
    program, prefix = project.program, project.name.upper()
    inputs, outputs, names = (
        program.signature.inputs,
        program.signature.outputs,
        symbolic_dimensions(program),
    )
    tensors = [
        *((f"inputs[{n}]", spec) for n, spec in enumerate(inputs)),
        *((f"outputs[{n}]", spec) for n, spec in enumerate(outputs)),
        *(("variable", _spec(variable)) for variable in program.variables),
    ]
    is_on_host = program.target.device == "cpu"
    dims = [f"#define {prefix}_DIM_{name} {n}" for n, name in enumerate(names)]
    entry_points = "" if why_no_entry_points(program) else _declarations(project)
    return render(
        "project/library.h",
        name=project.name,
        NAME=prefix,
        target=program.target.name + " on Linux" * is_on_host,
        memory="the host's memory" if is_on_host else "the first GPU's memory",
        signature="\n".join(_listed(place, spec) for place, spec in tensors),
        inputs=len(inputs),
        outputs=len(outputs),
        max_rank=max_rank(program),
        dims="\n".join([*dims, f"#define {prefix}_DIMS {len(names)}"]),
        entry_points=entry_points,
    )


def _listed(place: str, spec: TensorSpec) -> str:
    default = "" if spec.default is None else ", with a default"
    return (
        f" *   {place:<11} {c.string(spec.name)}: {spec.dtype}{format_shape(spec.extents)}{default}"
    )


def _declarations(project: Project) -> str:
    ownership = (
        "The caller allocates the outputs."
        if project.options.extern_result_memory
        else "The outputs belong to the library, and last until the next call."
    )
    device, parameters = project.options.default_device, _parameters(project)
    return render(
        "project/entry_points.h", device=device, ownership=ownership, parameters=parameters
    )


def _parameters(project: Project) -> str:
    signature = project.program.signature
    stars = "*" if project.options.extern_result_memory else "**"
    taken = [*signature.inputs, *trained_weights(project.program)]
    parameters = [
        *(f"{c.element_type(spec.dtype)} *arg{n}" for n, spec in enumerate(taken)),
        *(
            f"{c.element_type(spec.dtype)} {stars}out{n}"
            for n, spec in enumerate(signature.outputs)
        ),
    ]
    return ",".join(f"\n    {parameter}" for parameter in parameters) or "void"


def entry_points(project: Project) -> str:
    program, options = project.program, project.options
    count, trained = len(program.signature.inputs), trained_weights(program)
    numbers = range(len(program.signature.outputs))
    callers = options.extern_result_memory

    def listed(names: list[str]) -> str:
        return ", ".join([*names, "NULL"])

    return render(
        "project/entry_points.c",
        device=options.default_device,
        caller_allocates=c.boolean(callers),
        parameters=_parameters(project),
        inputs=listed([f"arg{n}" for n in range(count)]),
        trained=listed([f"arg{count + n}" for n in range(len(trained))]),
        trained_names=listed([c.string(spec.name) for spec in trained]),
        outputs=listed([f"out{n}" if callers else f"own_outputs[{n}]" for n in numbers]),
        results="" if callers else "".join(f"\n  *out{n} = outputs[{n}];" for n in numbers),
        workspace_bytes=program.arena_bytes,
        device_type=_DEVICE_TYPES[options.default_device],
    )
