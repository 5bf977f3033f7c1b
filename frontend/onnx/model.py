"""From an ONNX model to a module with one function."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, defs
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from ...core.guards import Facts, Needs
from ...core.index import free_names
from ...dialects.common.arrays import INLINE_ELEMENTS, Array
from ...dialects.common.types import describe_type, tensor_type
from ...dialects.entry import make_main
from ...dialects.nn import MeasureOp, Tensor
from ...errors import InputError, InvalidModelError, OptionError, UnsupportedError, did_you_mean
from ...runtime.signature import UndecidedError
from ..measures import erase_unread, measures_a_constant_loop
from ..random_bits import thread_counter
from .detached import Detached, detach
from .expansion import check_expansion
from .files import check_text
from .graph import ModelGraph
from .inputs import InputTypes
from .protos import OWN_DOMAIN, initializers, opsets_of, subgraphs
from .rules import Rule
from .sub_byte import SubByteTensor
from .tensors import TYPE_CODES, TensorReader, element_type
from .translator import UNAVAILABLE, Scope, Translator
from .undecided import undecided_signature

_FIRST_IR_WITH_DEFAULTS = 4
"""Before it, every weight had to be listed as an input."""


def import_onnx(
    source: Path | ModelProto | Detached,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    rules: Mapping[str, Callable[..., Any]] | None = None,
    facts: Facts | None = None,
    training: bool | None = None,
    extra_outputs: Sequence[str] = (),
) -> ModuleOp:
    """The model in ``nn``. Its weights stay in their files.

    ``dims`` binds symbolic dimensions by name, and ``shapes`` gives whole inputs theirs. ``rules``
    maps ``Name`` or ``domain::Name`` to a function of ``nn`` tensors and the node's attributes.
    ``facts`` are those of a specialisation. ``training`` overrides each batch norm's and dropout's
    mode.
    """
    graph, arrays, path = source if isinstance(source, Detached) else detach(source)
    model = ModelProto.FromString(graph)
    if training:
        _use_training_graph(model)
    user_rules = {name: Rule(function) for name, function in (rules or {}).items()}
    reader, facts = TensorReader(path, arrays), facts or Facts()
    try:
        _check_header(model)
        check_expansion(model)
        outputs = _outputs(model.graph, extra_outputs)
        return _Importer(
            model, outputs, reader, dims or {}, shapes or {}, user_rules, facts, training
        ).module()
    except (InputError, InvalidModelError, OptionError, UnsupportedError) as error:
        if path is not None:
            error.args = (f"{path}: {error}",)
        raise


def _use_training_graph(model: ModelProto) -> None:
    """A TorchScript module that reads ``self.training`` is converted in both modes."""
    for own in (x.algorithm for x in model.training_info if x.algorithm.name == OWN_DOMAIN):
        del model.graph.node[:], model.graph.output[:]
        model.graph.node.extend(own.node)
        model.graph.output.extend(own.output)


def _check_header(model: ModelProto) -> None:
    check_text(model)
    if not model.HasField("graph"):
        raise InvalidModelError("not an ONNX model, or a damaged one: it has no graph")
    if not model.opset_import:
        raise InvalidModelError("the model is truncated or incomplete: it names no opset")
    if not model.graph.output:
        raise InvalidModelError("the model has no outputs")
    if (opset := opsets_of(model.opset_import).get("", 0)) > defs.onnx_opset_version():
        raise UnsupportedError(
            f"the model has opset {opset}, and the installed onnx package knows up to "
            f"{defs.onnx_opset_version()}: upgrade it"
        )


def _outputs(graph: GraphProto, extra: Sequence[str]) -> list[ValueInfoProto]:
    """The graph's own, and then the ``extra`` ones that are not among them."""
    own = {value.name for value in graph.output}
    if extra:
        known = {name for node in graph.node for name in node.output}
        known.update(initializers(graph), (value.name for value in graph.input))
        if unknown := next((name for name in extra if name not in known), None):
            nodes = [node for node in graph.node if node.name == unknown and node.output]
            hint = f"; that node gives '{nodes[0].output[0]}'" if nodes else ""
            raise OptionError(
                f"extra_outputs: the model has no tensor '{unknown}'"
                f"{hint or did_you_mean(unknown, known)}"
            )
    return [*graph.output, *(ValueInfoProto(name=name) for name in extra if name not in own)]


@dataclass(frozen=True)
class _Importer:
    model: ModelProto
    outputs: Sequence[ValueInfoProto]
    reader: TensorReader
    dims: Mapping[str, int]
    shapes: Mapping[str, Sequence[int | str]]
    rules: Mapping[str, Rule]
    facts: Facts
    training: bool | None

    def module(self) -> ModuleOp:
        try:
            return self._with_defaults_or_constants()
        except InvalidModelError:
            # The shapes may clash only because one name stands for several sizes.
            if (repeated := self._repeated_names()) and not self._is_valid_without_facts():
                with suppress(InvalidModelError):
                    facts = replace(self.facts, ambiguous=repeated)
                    return replace(self, facts=facts)._with_defaults_or_constants()
            raise

    def _is_valid_without_facts(self) -> bool:
        """If so, the fault lies with the call that a specialisation is for."""
        if not self.facts:
            return False
        try:
            with suppress(UnsupportedError):
                replace(self, facts=Facts())._with_defaults_or_constants()
        except InvalidModelError:
            return False
        return True

    def _repeated_names(self) -> frozenset[str]:
        types = InputTypes(self.dims, self.shapes, Facts())
        for value in self.model.graph.input:
            with suppress(InvalidModelError, UnsupportedError):
                types.of(value)
        return types.repeated

    def _with_defaults_or_constants(self) -> ModuleOp:
        weights = initializers(self.model.graph)
        if self.model.ir_version < _FIRST_IR_WITH_DEFAULTS or self.training is not None:
            return self._native_or_unrolled(constants=weights)
        small = {name for name, t in weights.items() if prod(t.dims) <= INLINE_ELEMENTS}
        if not any(value.name in small for value in self.model.graph.input):
            return self._native_or_unrolled(constants=())
        with suppress(UnsupportedError):
            module = self._native_or_unrolled(constants=())
            if not any(isinstance(op, MeasureOp) for op in module.walk()):
                return module
        # A default may decide a shape, and then a caller cannot be allowed to replace it.
        return self._native_or_unrolled(constants=small)

    def _native_or_unrolled(self, constants: Collection[str]) -> ModuleOp:
        try:
            module = self._module(constants, unrolls=False)
        except UnsupportedError:
            # A shape may change from step to step, or follow from the step's number.
            if not any(_has_loop(body.node) for body in (self.model.graph, *self.model.functions)):
                raise
            return self._module(constants, unrolls=True)
        if any(map(measures_a_constant_loop, module.walk())):
            with suppress(UnsupportedError):
                return self._module(constants, unrolls=True)
        return module

    def _module(self, constants: Collection[str], *, unrolls: bool) -> ModuleOp:
        """``constants`` names the inputs that always have their initializer's value."""
        source, body = self.model.graph, Block()
        graph = ModelGraph(body.add_op, self.facts.extents, self.training)
        translator = Translator(self.model, graph, self.reader, self.rules, unrolls=unrolls)
        weights = initializers(source)
        arguments, defaults = self._arguments(body, translator, constants)
        told = {name: graph.constant(array) for name, array in self.facts.values.items()}
        scope = Scope(
            ChainMap({**weights, **arguments, **told}), opsets_of(self.model.opset_import)
        )
        results = translator.run(source.node, [value.name for value in self.outputs], scope)
        outputs = []
        for declared, result in zip(self.outputs, results, strict=True):
            if isinstance(result, SubByteTensor):
                translator.unsupported[f"output '{declared.name}'"] = result.refusal
            elif isinstance(result, Tensor):
                _check_output(declared, result)
                outputs.append((declared.name, result.value))
            elif result is not UNAVAILABLE:
                translator.unsupported[f"output '{declared.name}'"] = "it must be a tensor"
        unsupported, needs = translator.unsupported, translator.needs
        if refused := {place: why for place, why in unsupported.items() if place not in needs}:
            raise UnsupportedError(_listing(refused))
        wanted = (name for need in needs.values() for name in need.dimensions)
        if guesses := dict.fromkeys(filter(graph.measures.is_measured, wanted), 1):
            # Only running the model can tell these. It is made for a guess, which a guard checks.
            facts = replace(self.facts, extents={**self.facts.extents, **guesses})
            try:
                return replace(self, facts=facts)._module(constants, unrolls=unrolls)
            except InvalidModelError:
                raise UnsupportedError(_listing(unsupported)) from None
        if needs:
            error = UndecidedError(_listing(unsupported))
            error.signature = undecided_signature(
                self.model, self.outputs, arguments, defaults, results, needs.values()
            )
            raise error

        main = make_main(body, list(arguments), outputs, graph.guards, defaults)
        graph.statistics.require_unshared()
        graph.statistics.make_state(main)
        erase_unread(body, free_names(*graph.guards))
        thread_counter(main, graph.replays)
        return ModuleOp([main])

    def _arguments(
        self, body: Block, translator: Translator, constants: Collection[str]
    ) -> tuple[dict[str, Any], dict[str, Array]]:
        """Adds one to ``body`` for each input. Gives them, and their defaults, by name."""
        graph, weights = translator.graph, initializers(self.model.graph)
        inputs = [value for value in self.model.graph.input if value.name not in constants]
        inputs.sort(key=lambda value: value.name in weights)  # A call by position may stop early.

        arguments: dict[str, Any] = {}
        defaults: dict[str, Array] = {}
        types = InputTypes(self.dims, self.shapes, self.facts)
        for value in inputs:
            try:
                if value.name in arguments:
                    raise InvalidModelError("it is listed twice")
                default = weights.get(value.name)
                shape, dtype = types.of(value, None if default is None else len(default.dims))
                if shape is None:
                    translator.needs[f"input '{value.name}'"] = Needs(ranks=(value.name,))
                    raise UnsupportedError("it has no rank, which only a call can tell")
                argument = graph(body.insert_arg(tensor_type(shape, dtype), len(body.args)))
                if default is not None:
                    defaults[value.name] = _default(argument, self.reader.read(default))
                arguments[value.name] = argument
                graph.measures.inputs[argument.value] = value.name
            except UnsupportedError as error:
                translator.unsupported[f"input '{value.name}'"] = str(error)
                arguments[value.name] = UNAVAILABLE
            except InvalidModelError as error:
                raise InvalidModelError(f"input '{value.name}': {error}") from None
        types.check_all_used()
        graph.measures.taken.update(types.symbols)
        return arguments, defaults


def _has_loop(nodes: Sequence[NodeProto]) -> bool:
    return any(
        node.op_type in ("Loop", "Scan") or any(_has_loop(body.node) for body in subgraphs(node))
        for node in nodes
    )


def _default(argument: Tensor, array: Array) -> Array:
    pairs = zip(argument.shape, array.shape, strict=False)
    fits = argument.rank == len(array.shape) and all(a == b for a, b in pairs if isinstance(a, int))
    if not fits or argument.dtype != array.dtype:
        raise InvalidModelError(
            f"it is {describe_type(argument.shape, argument.dtype)}, "
            f"but its initializer is {describe_type(array.shape, array.dtype)}"
        )
    return array


def _check_output(declared: ValueInfoProto, result: Tensor) -> None:
    """Declared shapes are often stale in edited models, so only the type is held against it."""
    code = declared.type.tensor_type.elem_type
    if code in TYPE_CODES.values() and code != TYPE_CODES[result.dtype]:
        raise InvalidModelError(
            f"output '{declared.name}': it is declared {element_type(code)}, but is {result.dtype}"
        )


def _listing(unsupported: Mapping[str, str]) -> str:
    lines = [f"{place}: {reason}" for place, reason in unsupported.items()]
    heading = [f"{len(lines)} parts of the model are not supported:"] if len(lines) > 1 else []
    return "\n  ".join(heading + lines)
