"""An optimisation level and an execution mode, as one value."""

from __future__ import annotations

import warnings
from typing import Any

from ..errors import OptionError, did_you_mean
from ..runtime.settings import EXECUTION_MODES
from .options import DECLARATIONS, LEVELS, check_options


class JitConfig:
    """``jit_level`` is ``O0`` to ``O3``, and ``exc_mode`` is ``auto``, ``sink`` or ``no_sink``.

    Other keywords that name options override the level. The rest draw a warning when compiling.
    """

    def __init__(self, jit_level: str = "O1", exc_mode: str = "auto", **kwargs: Any) -> None:
        _require_one_of("jit_level", jit_level, tuple(LEVELS))
        _require_one_of("exc_mode", exc_mode, EXECUTION_MODES)
        self.jit_config_dict = {"jit_level": jit_level, "exc_mode": exc_mode, **kwargs}

    def __repr__(self) -> str:
        return f"JitConfig({', '.join(f'{k}={v!r}' for k, v in self.jit_config_dict.items())})"


def _require_one_of(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def configured_options(config: JitConfig | None) -> dict[str, Any]:
    """The options that ``config`` sets."""
    if config is None:
        return {}
    if not isinstance(config, JitConfig):
        raise OptionError(f"config must be a lamina.JitConfig, got {config!r}")
    keywords = dict(config.jit_config_dict)
    level = keywords.pop("jit_level", None)
    _require_one_of("jit_level", level, tuple(LEVELS))
    for name in [name for name in keywords if name not in DECLARATIONS]:
        hint = did_you_mean(name, DECLARATIONS)
        warnings.warn(f"JitConfig: '{name}' is not an option, so it is ignored{hint}", stacklevel=3)
        del keywords[name]
    return {**LEVELS[level], **check_options(keywords)}
