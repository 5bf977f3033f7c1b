"""The interface of ``onnx.backend.base.Backend``, which ONNX's own test runner drives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, defs, helper, numpy_helper
from onnx.backend.base import BackendRep, namedtupledict

from ..driver.devices import require_device
from ..driver.options import Options, check_options
from ..errors import InputError, LaminaError, UnsupportedError
from ..runtime.model import Model
from ..runtime.signature import UndecidedError
from .models import compile, import_model

_FOR_THE_RUNNER = ("rtol", "atol")
"""ONNX's runner hands a test's tolerances to ``prepare`` too."""


class Prepared(BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._outputs = namedtupledict("Outputs", [spec.name for spec in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or one array. An output has its name too."""
        if isinstance(inputs, Mapping):
            outputs = self.model.run({name: _array(x) for name, x in inputs.items()})
        else:
            arrays = map(_array, inputs if isinstance(inputs, list | tuple) else [inputs])
            outputs = self.model(*arrays)
            outputs = outputs if isinstance(outputs, tuple) else [outputs]
        return self._outputs(*outputs)


def _array(value: Any) -> Any:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def _device(name: str) -> str:
    return name.removesuffix(":0")


def prepare(model: ModelProto, device: str = "CPU", **options: Any) -> Prepared:
    """``options`` are those of ``lamina.compile``."""
    options = {name: value for name, value in options.items() if name not in _FOR_THE_RUNNER}
    return Prepared(compile(model, device=_device(device), **options))


def run_model(
    model: ModelProto, inputs: Any, device: str = "CPU", **options: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: Any = None,
    *,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """``inputs`` has an array for each that the node names. The outputs need no description."""
    names = [name for name in node.input if name]
    if len(inputs) != len(names):
        raise InputError(f"{node.op_type} has {len(names)} inputs, got {len(inputs)}")
    feeds = {name: np.asarray(_array(x)) for name, x in zip(names, inputs, strict=True)}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid("", opset_version or defs.onnx_opset_version())
    graph = helper.make_graph([node], node.op_type, declared, results)
    return run_model(helper.make_model(graph, opset_imports=[opset]), feeds, device, **options)


def supports_device(device: str) -> bool:
    """Whether ``CPU``, ``CUDA`` or another of Lamina's devices can run a model here."""
    try:
        require_device(Options(**check_options({"default_device": _device(device)})))
    except LaminaError:
        return False
    return True


def is_compatible(model: ModelProto, device: str = "CPU", **options: Any) -> bool:
    """Whether Lamina supports all of the model. ``prepare`` says what it does not."""
    try:
        import_model(model)
    except UnsupportedError as error:
        if not isinstance(error, UndecidedError):
            return False
    return supports_device(device)
