"""The functions that steer the window."""

from __future__ import annotations

import json
import operator
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..errors import OptionError, did_you_mean
from ..runtime.tuning_window import WINDOW
from .records import Records


def enable() -> None:
    """Tunes kernels from now on. The step goes back to -1, and the statistics are cleared."""
    WINDOW.kernels = True
    _restart()


def disable() -> None:
    """Stops all tuning, and resets as ``enable`` does. Models go back to their compiled kernels."""
    WINDOW.kernels = WINDOW.layout = False
    _restart()


def set_range(start: int, stop: int) -> None:
    """Iterations from ``start`` up to but not including ``stop`` tune. Iteration 0 never does."""
    WINDOW.start, WINDOW.stop = _range("the tuning range", [start, stop])


def update() -> None:
    """Ends an iteration. ``Model.run`` and ``Trainer.step`` call it."""
    WINDOW.update()


def is_tuning() -> bool:
    return WINDOW.is_tuning


def status() -> dict[str, Any]:
    return {
        "step_id": WINDOW.step,
        "cache_size": WINDOW.tuner.choices if WINDOW.tuner else 0,
        "cache_hit_rate": WINDOW.hit_rate,
        "step_hit_rates": list(WINDOW.step_hit_rates),
    }


def set_config(config: Mapping[str, Any] | str | os.PathLike[str] | None = None) -> None:
    """Takes a dict, the path of a JSON file, or ``None`` to enable everything.

    ``{"kernel": {"enable": True, "tuning_range": [3, 5]}, "layout": {"enable": True}}``

    What is left out stays as it was. After an error, everything does.
    """
    place = "the tuning config"
    if isinstance(config, str | os.PathLike):
        place, config = os.fspath(config), _read_json(Path(config))
    elif config is None:
        config = {"kernel": {"enable": True}, "layout": {"enable": True}}
    kernel, layout = _checked(place, config)
    WINDOW.start, WINDOW.stop = kernel.get("tuning_range", (WINDOW.start, WINDOW.stop))
    WINDOW.kernels = kernel.get("enable", WINDOW.kernels)
    WINDOW.layout = layout.get("enable", WINDOW.layout)
    WINDOW.steps = kernel.get("tuning_steps", WINDOW.steps)
    Records.limit = kernel.get("max_records", Records.limit)
    if "enable" in kernel or (WINDOW.tuner is not None) != (WINDOW.kernels or WINDOW.layout):
        _restart()


def _restart() -> None:
    if not (WINDOW.kernels or WINDOW.layout):
        WINDOW.reset(None)
        return
    from .live import LiveTuner  # Imports the compiler.

    WINDOW.reset(LiveTuner())


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise OptionError(f"{path}: cannot read: {error.strerror}") from None
    except ValueError as error:
        raise OptionError(f"{path}: not JSON: {error}") from None


def _checked(place: str, config: Any) -> list[dict[str, Any]]:
    """The settings of each section."""
    _require_keys(place, config, [*_SETTINGS, "dataloader"])
    if "dataloader" in config:
        warnings.warn(f"{place}: 'dataloader' is ignored, since Lamina loads no data", stacklevel=3)
    sections = []
    for section, checks in _SETTINGS.items():
        given = config.get(section, {})
        _require_keys(f"{place}: {section}", given, list(checks))
        sections.append({k: checks[k](f"{place}: {section}.{k}", v) for k, v in given.items()})
    return sections


def _require_keys(place: str, given: Any, known: list[str]) -> None:
    if not isinstance(given, Mapping):
        raise OptionError(f"{place} must be a dictionary, got {given!r}")
    for key in given:
        if key not in known:
            hint = did_you_mean(str(key), known) or f"; the keys are {', '.join(known)}"
            raise OptionError(f"{place} has no key {key!r}{hint}")


def _boolean(place: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise OptionError(f"{place} must be true or false, got {value!r}")
    return value


def _count(place: str, value: Any) -> int:
    if not _is_integer(value) or value < 1:
        raise OptionError(f"{place} must be an integer of at least 1, got {value!r}")
    return operator.index(value)


def _range(place: str, value: Any) -> tuple[int, int]:
    is_pair = isinstance(value, list | tuple) and len(value) == 2 and all(map(_is_integer, value))
    if not (is_pair and 0 <= value[0] <= value[1]):
        raise OptionError(f"{place} must be two integers with 0 <= start <= stop, got {value!r}")
    return operator.index(value[0]), operator.index(value[1])


def _is_integer(value: Any) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, bool)


_SETTINGS: Mapping[str, Mapping[str, Callable[[str, Any], Any]]] = {
    "kernel": {
        "enable": _boolean,
        "tuning_range": _range,
        "tuning_steps": _count,
        "max_records": lambda place, value: None if value is None else _count(place, value),
    },
    "layout": {"enable": _boolean},
}
