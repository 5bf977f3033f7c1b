"""``ExportedProgram``s and their ``.pt2`` files, as ATen graphs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...core.dtypes import portable_type
from ...core.index import Index, as_atom, symbol
from ...core.index_syntax import symbol_name
from ...dialects.common.arrays import Array
from ...dialects.weights import Role
from ...errors import InvalidModelError, UnsupportedError
from ...runtime.written_inputs import WRITTEN
from ..converters import recording, reported_as
from .functional import RETRACED, functional
from .graph import AtenGraph, Node, Value
from .lowering import Scope, traced_value
from .program_lowering import ProgramLowering
from .traced import TORCH_TYPES, element_type, is_symbolic, torch, value_of

_ASSUMED_LEAST = 2
"""PyTorch traces each symbolic dimension as at least this, and then lets it be smaller."""
_LOGGERS = ("torch.export", "torch._export", "torch.fx", "torch._subclasses")
_PREFIX = "%"
"""Keeps the names of nodes apart from those of inputs and weights."""


def load_pt2(path: Path) -> Any:
    with (
        recording(*_LOGGERS) as records,
        reported_as(InvalidModelError, "not a .pt2 file, or a damaged one"),
        path.open("rb") as file,  # Given a name, PyTorch would insist on its suffix.
    ):
        try:
            return torch.export.load(file)
        except Exception as error:  # Its message only says to look in the log.
            logged = (record.exc_info[1] for record in records if record.exc_info)
            raise error from next(logged, None)


def convert_program(program: Any) -> tuple[AtenGraph, dict[str, Array]]:
    """The graph, and a copy of its weights by name."""
    with recording(*_LOGGERS):
        with reported_as(UnsupportedError, "PyTorch cannot make it functional"):
            converter = _Converter(functional(program))
        return converter.graph(program), converter.arrays


class _Converter:
    def __init__(self, program: Any) -> None:
        self.program, self.arrays = program, dict[str, Array]()
        traced = [node.meta.get("val") for node in program.graph.nodes]
        mode = torch._guards.detect_fake_mode(torch.utils._pytree.tree_leaves(traced))
        self.lowering, self.nodes = ProgramLowering(mode and mode.shape_env), list[Node]()
        self.given: dict[Any, Any] = {}
        self.weights: dict[str, Value] = {}
        """By their names in the program. Tied ones are one value."""
        self.roles: dict[str, Role | None] = {}

    def graph(self, original: Any) -> AtenGraph:
        graph, signature = self.program.graph, self.program.graph_signature
        pairs = list(zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True))
        names = [spec.arg.name for spec in original.graph_signature.input_specs if _is_input(spec)]
        named = dict(zip((x for x, spec in pairs if _is_input(spec)), names, strict=True))
        inputs = self._inputs({x: name for x, name in named.items() if _is_variable(x)})
        self._weights([(node, spec) for node, spec in pairs if not _is_input(spec)], names)
        scope = Scope(_PREFIX, self.given)
        self.nodes += self.lowering.graph(graph, scope, _labels(graph, original.graph))
        outputs, written, updates = [], [], []
        for x, spec in zip(graph.output_node().args[0], signature.output_specs, strict=True):
            kind, name = spec.kind.name, f"output_{len(outputs)}"
            if kind in ("USER_OUTPUT", "LOSS_OUTPUT"):
                if x is not None and not isinstance(x, str):
                    value = self.lowering.tensor(name, f"{_PREFIX}{name}.", x, scope, self.nodes)
                    outputs.append((name, value))
            elif kind == "USER_INPUT_MUTATION":
                name = next(name for node, name in named.items() if node.name == spec.target)
                written.append((WRITTEN + name, scope.argument(x)))
            elif kind in ("BUFFER_MUTATION", "PARAMETER_MUTATION"):
                updates.append((self.weights[spec.target].name, scope.argument(x)))
            else:
                raise UnsupportedError(f"a result of the kind {kind} is not supported")
        if not outputs and not written and not updates:
            raise InvalidModelError("the model has no outputs")
        weights, roles = tuple(dict.fromkeys(self.weights.values())), tuple(self.roles.items())
        nodes, results = tuple(self.nodes), (*outputs, *written)
        return AtenGraph(inputs, weights, nodes, results, roles, tuple(updates), is_program=True)

    def _inputs(self, named: Mapping[Any, str]) -> tuple[Value, ...]:
        """PyTorch only numbers its symbols, as in ``s77``. Each is named after its first place."""
        traced, extents = {}, dict[Index, Index]()
        ranges = {str(size): bounds for size, bounds in self.program.range_constraints.items()}
        for node, name in named.items():
            try:
                traced[node] = value = value_of(_PREFIX + node.name, fake := traced_value(node))
            except UnsupportedError as error:
                raise UnsupportedError(f"input '{name}': {error}") from None
            for axis, extent in enumerate(value.shape):
                if not isinstance(extent, int) and extent not in extents:
                    extents[extent] = own = symbol(symbol_name(f"{name}_dim{axis}"))
                    bounds = ranges.get(str(fake.shape[axis].node.expr))
                    self.nodes += _within(name, f"axis {axis}", own, bounds)
        # A derived dimension decides its symbol only if no other does.
        for extent in sorted(extents, key=lambda x: not ((atom := as_atom(x)) and atom.is_name)):
            self.nodes += self.lowering.bind(str(extents[extent]), extents[extent], extent)
        inputs = []
        for node, value in traced.items():
            name, fake = named[node], traced_value(node)
            shape = tuple(n if isinstance(n, int) else extents[n] for n in value.shape)
            inputs.append(Value(name, shape, value.dtype))
            self.nodes.append(Node(name, "alias", (inputs[-1],), (value,)))
            if bound := list(self.lowering.bind_number(name, value, fake)):
                bounds, size = ranges.get(str(fake.node.expr)), Scope("", {}).argument(node)
                self.nodes += [*bound, *_within(name, "values", size, bounds)]
        return tuple(inputs)

    def _weights(self, pairs: Sequence[tuple[Any, Any]], taken: Sequence[str]) -> None:
        tensors, tied = {**self.program.constants, **self.program.state_dict}, dict[Any, Value]()
        written = {spec.target for spec in self.program.graph_signature.output_specs}
        for node, spec in (x for x in pairs if x[0].users or x[1].target in written):
            x: Any = tensors.get(spec.target)
            if type(x) not in (torch.Tensor, torch.nn.Parameter):
                raise UnsupportedError(f"'{spec.target or node.name}' is not a plain tensor")
            if x.is_meta or x.layout != torch.strided:
                raise UnsupportedError(f"'{spec.target}' is sparse, or has no data")
            # Tensors without elements all have one address.
            key = (x.data_ptr() or node, x.device, x.dtype, x.shape, x.stride())
            if key not in tied:
                name = node.name if spec.target in taken else spec.target
                tied[key], self.arrays[name] = value_of(name, x), _array(x)
                role = "parameter" if x.requires_grad else "frozen"
                self.roles[name] = role if spec.kind.name == "PARAMETER" else None
            self.given[node] = self.weights[spec.target] = tied[key]


def _is_input(spec: Any) -> bool:
    return spec.kind.name == "USER_INPUT"


def _is_variable(node: Any) -> bool:
    """An argument that the export fixed, such as a flag, is no input."""
    return torch.is_tensor(traced := traced_value(node)) or is_symbolic(traced)


def _array(x: Any) -> Array:
    dtype, x = element_type(x.dtype), x.detach().cpu().resolve_conj().resolve_neg().contiguous()
    x = torch.view_as_real(x) if x.is_complex() else x
    return Array.of(x.view(TORCH_TYPES[portable_type(dtype)]).numpy().view(dtype))


def _within(name: str, what: str, extent: Index, bounds: Any) -> Iterator[Node]:
    if bounds is None:
        return
    least = int(bounds.lower) if bounds.lower > _ASSUMED_LEAST else 0
    most = int(bounds.upper) if bounds.upper.is_Integer else None
    allowed = f"at least {least}" if most is None else f"from {least} to {most}"
    message = f"input '{name}': the model was exported for {what} {allowed}"
    for margin in [extent - least] * bool(least) + ([] if most is None else [most - extent]):
        yield Node(name, "lamina::assume", (margin, message, extent), ())


def _labels(graph: Any, original: Any) -> dict[Any, str]:
    """The names that the user's own program has, where retracing has made others."""
    own, labels = {node.name: node.meta.get("val") for node in original.nodes}, {}
    for node in graph.nodes:
        sources = node.meta.get("from_node") if graph.owning_module.meta.get(RETRACED) else None
        name, traced = sources[0].name if sources else node.name, node.meta.get("val")
        is_result = not sources or _kind(own.get(name)) == _kind(traced)
        labels[node] = name if is_result else f"{name}/{node.name}"
    return labels


def _kind(traced: Any) -> Any:
    return (traced.dtype, traced.dim()) if torch.is_tensor(traced) else type(traced)
