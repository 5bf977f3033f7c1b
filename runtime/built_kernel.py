"""A model that is called with its outputs, and writes them in place."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import InputError
from .model import Model
from .signature import Signature, TensorSpec
from .system import dlpack
from .tuning_window import WINDOW


class BuiltKernel:
    """What ``lamina.build`` gives. ``model`` has its statistics, and can be profiled and saved."""

    def __init__(
        self,
        model: Model,
        arguments: Sequence[str],
        extents: Sequence[str],
        listing: Callable[[str], str],
    ) -> None:
        """``extents`` names the model's inputs that only carry a symbolic dimension."""
        self.model, self._extents, self._listing = model, extents, listing
        specs = {spec.name: spec for spec in (*model.inputs, *model.outputs)}
        self._signature = Signature(tuple(specs[name] for name in arguments), ())
        self._outputs = {spec.name: spec for spec in model.outputs}
        self._carriers = lru_cache(256)(self._carriers_for)

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        """Takes an array for each tensor of ``args``, and an integer for each ``te.var``."""
        specs = self._signature.inputs
        values = self._signature.name_arguments(args, kwargs)
        if values.keys() != {spec.name for spec in specs}:
            names = ", ".join(spec.name for spec in specs)
            raise InputError(
                f"the kernel takes {len(specs)} arguments ({names}), got {list(values)}"
            )
        for name in self._extents:
            if name in values:
                values[name] = _carrier(name, values[name])
        outputs = [self._destination(spec, values[name]) for name, spec in self._outputs.items()]
        values.update(zip(self._outputs, outputs, strict=True))
        carriers = self._carriers(tuple(tuple(np.shape(values[spec.name])) for spec in specs))
        feeds = {name: x for name, x in values.items() if name not in self._outputs} | carriers
        on_host = [isinstance(x, np.ndarray) for x in outputs]
        if any(on_host) and not all(on_host):
            raise InputError("the outputs must be all on the host, or all on the GPU")
        inputs = self.model._convert(feeds)
        if not any(on_host):
            _require_apart(list(self._outputs), outputs, inputs)
        if not any(on_host) or self._writes_directly(outputs, inputs):
            self.model._run_into(inputs, outputs)
            return
        for output, result in zip(outputs, self.model.run(feeds), strict=True):
            np.copyto(output, np.asarray(result))

    def get_source(self, language: str = "") -> str:
        """Its code as ``lamina-opt -t`` lists it: by default LLVM IR, or the GPU's source."""
        return self._listing(language)

    def _carriers_for(self, shapes: tuple[tuple[int, ...], ...]) -> dict[str, np.ndarray]:
        symbols = self._signature.bind_symbols(shapes)
        return {name: _carrier(name, symbols[name]) for name in self._extents}

    def _destination(self, spec: TensorSpec, value: Any) -> Any:
        device = self.model._build.program.target.device
        place = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else None
        if device != "cpu" and place and place[0] != dlpack.CPU:
            from .gpu.array import writable_gpu_output

            array = writable_gpu_output(device, spec, value)
        else:
            array = _writable_host_output(spec, value)
        if array.dtype != spec.dtype:
            raise InputError(f"output '{spec.name}' must be {spec.dtype}, got {array.dtype}")
        return array

    def _writes_directly(self, outputs: Sequence[np.ndarray], inputs: Sequence[Any]) -> bool:
        """Otherwise the results are copied, so any strides and any overlap will do."""
        if self.model._build.program.target.device != "cpu" or WINDOW.tuner is not None:
            return False
        return all(
            x.flags.c_contiguous
            and x.flags.aligned
            and not any(np.may_share_memory(x, other) for other in (*inputs, *outputs[:number]))
            for number, x in enumerate(outputs)
        )

    def __repr__(self) -> str:
        return f"BuiltKernel({', '.join(spec.name for spec in self._signature.inputs)})"


def _require_apart(names: Sequence[str], outputs: Sequence[Any], inputs: Sequence[Any]) -> None:
    """On a GPU, where a copy would be a second launch."""
    others = [x for x in inputs if not isinstance(x, np.ndarray)]
    for name, output in zip(names, outputs, strict=True):
        if any(map(output._overlaps, others)):
            raise InputError(f"output '{name}' shares GPU memory with another argument")
        others.append(output)


def _carrier(name: str, extent: Any) -> np.ndarray:
    if not hasattr(extent, "__index__") or np.ndim(extent) or extent < 0:
        raise InputError(f"'{name}' must be an integer from 0, got {extent!r}")
    return np.empty((operator.index(extent), 0), bool)


def _writable_host_output(spec: TensorSpec, value: Any) -> np.ndarray:
    try:
        array = value if isinstance(value, np.ndarray) else dlpack.host_array(value)
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"output '{spec.name}' must be an array to write to: {error}") from None
    if not array.flags.writeable:
        raise InputError(f"output '{spec.name}' is read-only")
    return array
