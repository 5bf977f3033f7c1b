"""``lamina.Trainer``."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.dtypes import I64
from ..core.training import IGNORED_CLASS, LEARNING_RATE, STEPS, TARGET
from ..driver.options import check_options
from ..errors import InputError, OptionError
from ..runtime import mpi
from ..runtime.formats.checkpoint import read_checkpoint, write_checkpoint
from ..runtime.signature import TensorSpec, convert_input
from .models import compilation_of

if TYPE_CHECKING:
    from ..runtime.model import Model
    from ..runtime.reports import Profile, Stats
    from ..runtime.state import Weights

_ADAM = MappingProxyType({"optimizer": "Adam", "learning_rate": 1e-3})
_HOST = 1  # In DLPack's numbering of devices.
_LOSSES = ("cross_entropy", "mse", None)
_OWN_OPTIONS = ("autodiff", "training_optimizer", "training_loss")
_TRAINING_OPTIONS = (*_OWN_OPTIONS, "training_mode", "training_weights", "add_allreduce")


class Trainer:
    """A model's forward pass, backward pass and update, compiled as one program.

    ``loss`` is ``"cross_entropy"`` or ``"mse"``, which add an input ``target``, or ``None`` when
    the model's first output is the loss. ``options`` are the keywords of ``lamina.compile``.
    """

    def __init__(
        self,
        source: Any,
        optimizer: Mapping[str, Any] | str = _ADAM,
        loss: str | None = None,
        **options: Any,
    ) -> None:
        if loss not in _LOSSES:
            raise OptionError(f"loss must be 'cross_entropy', 'mse' or None, got {loss!r}")
        if taken := [name for name in _OWN_OPTIONS if name in options]:
            raise OptionError(f"a Trainer sets {taken[0]} itself, from its optimizer and its loss")
        if isinstance(optimizer, str) and "{" not in optimizer:
            optimizer = {"optimizer": optimizer}
        compilation = compilation_of(
            source,
            **{"training_mode": True, **options},
            autodiff=True,
            training_optimizer=optimizer,
            training_loss=loss or "first_output",
        )
        if compilation.requested.get("add_allreduce"):
            mpi.world()  # From here on, an error on one rank stops the others.
        self._model, self._compilation = replace(compilation, keeps_source=True).run_and_keep()
        self._state = self._model._build.state
        self._classes = self._model.outputs[1].shape[-1] if loss == "cross_entropy" else None
        self._state.join_ranks()

    @property
    def inputs(self) -> list[TensorSpec]:
        return self._model.inputs

    @property
    def weights(self) -> Weights:
        """By name, with the statistics of batch norms. Reading copies; assigning sets."""
        return self._model.weights

    @property
    def steps(self) -> int:
        """How many have been taken, those before a restored checkpoint included."""
        return int(self._state.read(STEPS))

    @property
    def learning_rate(self) -> float:
        """It may be set between steps, at no cost."""
        # Through text, so that it reads as it was given: 0.1, not 0.10000000149.
        return float(str(self._state.read(LEARNING_RATE)))

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        if not isinstance(rate, Real) or not 0 <= rate < math.inf:
            raise OptionError(f"learning_rate must be 0 or more and finite, got {rate!r}")
        self._state.write(LEARNING_RATE, np.array(rate))

    @property
    def stats(self) -> Stats:
        return self._model.stats

    def step(self, feeds: Mapping[str, Any]) -> float:
        """Updates the weights from one batch, and gives the loss from before the update."""
        try:
            loss = self._model.run(feeds)[0]
        except InputError:
            if self._classes is not None and isinstance(feeds, Mapping) and TARGET in feeds:
                _blame_labels(feeds[TARGET], self._classes)
            raise
        return float(np.asarray(loss).item())

    def profile(self, feeds: Mapping[str, Any]) -> Profile:
        """Times the kernels of a step. The weights stay as they are."""
        return self._model.profile(feeds)

    def model(self, **options: Any) -> Model:
        """Compiles the source for inference, with the weights as they now are.

        ``options`` are laid over the trainer's own.
        """
        from ..dialects.common.arrays import Array

        with self._state.lock:
            weights = {name: Array.of(value) for name, value in self.weights.items()}
        if "device" in options:
            options["default_device"] = options.pop("device")
        training = self._compilation
        own, configured = (
            {name: value for name, value in given.items() if name not in _TRAINING_OPTIONS}
            for given in (training.explicit, training.configured)
        )
        return replace(
            training.with_trained(weights),
            explicit=own | check_options(options),
            configured=configured,
            is_evaluation=True,
        ).run()

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Everything that later steps depend on. An older file is replaced only by a whole one."""
        write_checkpoint(Path(path), self._state)

    def load_checkpoint(self, path: str | os.PathLike[str], *, weights_only: bool = False) -> None:
        """Goes on from a checkpoint. If that fails, nothing changes."""
        read_checkpoint(Path(path), self._state, weights_only=weights_only)

    def __repr__(self) -> str:
        return f"Trainer(inputs={self.inputs}, weights={len(self.weights)}, steps={self.steps})"

    def __reduce__(self) -> Any:
        raise TypeError("a Trainer cannot be pickled or copied: use save_checkpoint")


def _blame_labels(value: Any, classes: int | str) -> None:
    """Says what is wrong with them in plainer words than the kernel that checks them."""
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] != _HOST:
        return
    labels = convert_input(TensorSpec(TARGET, (), I64), value)
    last = classes - 1 if isinstance(classes, int) else f"{classes} - 1"
    is_wrong = (labels < 0) | (isinstance(last, int) and labels > last)
    if (wrong := labels[is_wrong & (labels != IGNORED_CLASS)]).size:
        raise InputError(
            f"input '{TARGET}' must hold classes from 0 to {last}, got {wrong[0]}"
        ) from None
