"""TorchScript files, through the older of PyTorch's exporters. The newer one rejects them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx

from ...errors import InputError, InvalidModelError, UnsupportedError
from ..converters import InputType, reason, recording, reported_as, require
from .training import add_training_graph, has_modes, keep_detaches, mark_weights, own_operators

_OPSET = 20
"""The newest that this exporter writes."""
_TRIAL_SIZES = ((2, 2), (2, 32), (32, 32), (2, 224))
"""For the symbolic dimensions that lead a shape and for the others, until the module takes them."""
_SCALARS = ("int", "float", "bool")


def convert_torchscript(path: Path, inputs: Sequence[InputType], training: bool) -> onnx.ModelProto:
    """For ``training``, the model also has the graph of a module whose mode matters."""
    torch = require("torch", "torch")
    with recording("torch.onnx"), torch.no_grad(), torch.random.fork_rng(devices=[]):
        with reported_as(InvalidModelError, "not a TorchScript file, or a damaged one"):
            module = torch.jit.load(path, map_location="cpu")
        if not hasattr(module, "forward"):
            raise UnsupportedError("the module has no method 'forward'")
        keep_detaches(torch, module)
        # One that was saved while training keeps the parts that it had set to evaluate.
        is_evaluated = not getattr(module, "training", False)
        modes = [(part, is_evaluated or part.training) for part in _parts(module)]
        model = _convert(torch, module.eval(), inputs, "PyTorch cannot convert it to ONNX")
        if training and has_modes(module):
            for part, mode in modes:
                part.training = mode
            failure = (
                "PyTorch cannot convert it as it trains, so dropout and the like would be lost"
            )
            add_training_graph(model, _convert(torch, module, inputs, failure).graph)
    return model


def _parts(module: Any) -> list[Any]:
    """Freezing removes the mode."""
    return [part for part in module.modules() if hasattr(part, "training")]


def _convert(torch: Any, module: Any, inputs: Sequence[InputType], failure: str) -> onnx.ModelProto:
    parameters = _parameters(module, inputs)
    examples, results = _trial_run(torch, module, inputs)
    named = {parameter.name: given for parameter, given in zip(parameters, inputs, strict=True)}
    with reported_as(UnsupportedError, failure):
        has_defaults = len(module.forward.schema.arguments) > 1 + len(inputs)
        if has_defaults or "Dict" in str(module.forward.schema.returns[0].type):
            module = _flattened(torch, module, parameters, results)
        model = _export(torch, module, examples, named, len(results))
    _declare_inputs(model.graph, named)
    mark_weights(model.graph, module)
    return model


def _run(module: Any, examples: Any) -> Any:
    """Leaves its buffers as they were."""
    buffers = [(x, x.clone()) for x in module.buffers()]
    try:
        return module(*(x.clone() for x in examples))
    finally:
        for x, before in buffers:
            x.copy_(before)


def _parameters(module: Any, inputs: Sequence[InputType]) -> list[Any]:
    """The parameters of ``forward`` that ``inputs`` stand for. The rest keep their defaults."""
    parameters = module.forward.schema.arguments[1:]
    required = sum(not each.has_default_value() for each in parameters)
    if not required <= len(inputs) <= len(parameters):
        raise InputError(
            "TorchScript records no shapes, so params must give SHAPE:TYPE for each input of "
            f"forward({', '.join(each.name for each in parameters)}), as in "
            f"'1,3,8,8:float;batch,5:int64_t'; got {len(inputs)}"
        )
    for parameter, given in zip(parameters, inputs, strict=False):
        kind = str(parameter.type)
        if kind not in ("Tensor", "Optional[Tensor]", *_SCALARS):
            raise UnsupportedError(
                f"input '{parameter.name}': it must be a tensor or a number, got {kind}"
            )
        if kind in _SCALARS and given.shape:
            raise InputError(f"params: '{parameter.name}' is a single {kind}, got {given}")
    return parameters[: len(inputs)]


def _flattened(torch: Any, module: Any, parameters: Sequence[Any], results: Sequence[str]) -> Any:
    """A module of tensors in and a tuple out. The exporter takes neither defaults nor dicts.

    It is written in TorchScript, since a trace would fix a number's value, and so a loop's length.
    """
    names = [f"input_{number}" for number in range(len(parameters))]
    arguments = (
        f"{each.type}({name})" if str(each.type) in _SCALARS else name
        for each, name in zip(parameters, names, strict=True)
    )
    wrapper = torch.jit.script(torch.nn.ModuleDict({"module": module}))
    wrapper.define(
        f"def forward(self, {', '.join(names)}):\n"
        f"    result = self.module({', '.join(arguments)})\n"
        f"    return {', '.join(f'result{path}' for path in results)}\n"
    )
    return wrapper


def _trial_run(torch: Any, module: Any, inputs: Sequence[InputType]) -> tuple[Any, list[str]]:
    """The exporter needs tensors that the module accepts. Also gives each result's subscripts."""
    leading = {given.shape[0] for given in inputs if given.shape}
    is_open = any(isinstance(extent, str) for given in inputs for extent in given.shape)
    failure = ""
    for first, other in _TRIAL_SIZES if is_open else _TRIAL_SIZES[:1]:
        examples = tuple(
            torch.ones(
                [
                    n if isinstance(n, int) else first if n in leading else other
                    for n in given.shape
                ],
                dtype=getattr(torch, given.dtype),
            )
            for given in inputs
        )
        try:
            outputs = _run(module, examples)
        except (RuntimeError, torch.jit.Error) as error:
            failure = failure or reason(error)
        else:
            trees = require("torch.utils._pytree", "torch")
            leaves = trees.tree_leaves_with_path(outputs)
            return examples, [trees.keystr(path) for path, leaf in leaves if leaf is not None]
    advice = "; give a size to any symbolic dimension that the module fixes" if is_open else ""
    raise InputError(
        f"params: the module does not run on {', '.join(map(str, inputs))}: {failure}{advice}"
    )


def _export(
    torch: Any, module: Any, examples: Any, inputs: dict[str, InputType], output_count: int
) -> onnx.ModelProto:
    open_axes = {
        name: {axis: extent for axis, extent in enumerate(given.shape) if isinstance(extent, str)}
        for name, given in inputs.items()
    }
    exporter = require("torch.onnx._internal.torchscript_exporter.utils", "torch")
    merge = torch._C._jit_pass_onnx_deduplicate_initializers
    with (
        TemporaryDirectory(prefix="lamina-") as folder,  # Over 2 GB, it writes several files.
        own_operators(torch, _OPSET),
        patch.object(exporter, "_get_example_outputs", lambda *x: (_run(*x),)),
        patch.object(torch._C, "_jit_onnx_log"),  # Or a failure prints the whole graph.
        # As for training, it must merge weights that are tied, and not those that are only equal.
        patch.object(
            torch._C, merge.__name__, lambda graph, weights, _: merge(graph, weights, True)
        ),
    ):
        path = str(Path(folder) / "model.onnx")
        torch.onnx.export(
            module,
            examples,
            path,
            dynamo=False,
            opset_version=_OPSET,
            training=torch.onnx.TrainingMode.PRESERVE,
            input_names=list(inputs),
            output_names=[f"output_{number}" for number in range(output_count)],
            dynamic_axes=open_axes,
            do_constant_folding=False,  # It would rename the weights, and fold batch norms.
        )
        return onnx.load(path)


def _declare_inputs(graph: onnx.GraphProto, inputs: dict[str, InputType]) -> None:
    """The exporter drops those that nothing reads, and then a call by position would go astray."""
    del graph.input[:]
    for name, given in inputs.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(given.dtype))
        graph.input.append(onnx.helper.make_tensor_value_info(name, code, given.shape))
