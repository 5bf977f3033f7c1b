"""The options that say how a compiled model runs. None of them changes its code."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import OptionError

EXECUTION_MODES = ("auto", "sink", "no_sink")


@dataclass(frozen=True)
class RunSettings:
    exc_mode: str = "auto"
    numa_node_num: int = 1
    thread_num_per_node: int = 0
    """0 shares the usable cores among the nodes."""
    use_default_stream: bool = True
    cuda_init_stream: str = "default"

    def __post_init__(self) -> None:
        if self.exc_mode not in EXECUTION_MODES:
            raise OptionError(f"exc_mode must be one of {EXECUTION_MODES}, got {self.exc_mode!r}")
        for name, least in (("numa_node_num", 1), ("thread_num_per_node", 0)):
            if not isinstance(value := getattr(self, name), int) or value < least:
                raise OptionError(f"{name} must be an integer from {least} up, got {value!r}")
