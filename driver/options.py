"""Every option of a compilation. One declaration gives its keyword, its flag and its help."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from ..autotune.records import DEFAULT_STEPS
from ..backends import DEVICES
from ..core.targets.gpu import ARCHS, DEFAULT_ARCHS
from ..core.text import tidy
from ..errors import OptionError, did_you_mean
from ..runtime.settings import EXECUTION_MODES

_CPU, _GPUS, _WITH_STREAMS = ("cpu",), tuple(DEFAULT_ARCHS), ("cuda", "rocm")


@dataclass(frozen=True)
class Declaration:
    name: str
    default: Any
    help: str
    stage: str | None = None
    """The first stage whose result depends on the option, if any does."""
    only_reports: bool = False
    """It makes its stage write a report. Modules do not record it, and no cache may skip it."""
    choices: tuple[Any, ...] = ()
    minimum: int | None = None
    flags: tuple[str, ...] = ()
    """Its names on a command line, where they are not just ``f`` and the keyword."""
    devices: tuple[str, ...] = ()
    needs: str = ""
    only_projects: bool = False
    """It is idle on another device, while ``needs`` (as ``a or b``) is unset, or in the JIT."""
    is_json: bool = False
    """It is a JSON object, which Python may give as a dict."""
    is_list: bool = False
    """It holds names between semicolons. A keyword may be a list of them."""

    @property
    def flag_names(self) -> tuple[str, ...]:
        return self.flags or (f"f{self.name}",)

    def check(self, value: Any) -> Any:
        """``value`` as the option stores it."""
        kind, given = type(self.default), value
        if kind is str and isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif kind is str and self.is_list and _is_names(value):
            value = ";".join(value)
        elif self.is_json and isinstance(value, Mapping):
            value = json.dumps(dict(value), default=_plain)
        elif (self.is_json or self.is_list) and isinstance(value, str):
            value = tidy(value)
        elif kind is int and hasattr(value, "__index__"):
            value = operator.index(value)
        elif kind is bool and isinstance(value, int) and value in (0, 1):
            value = bool(value)
        if self.choices and isinstance(value, str):
            spelled = {str(choice).lower(): choice for choice in self.choices}
            value = spelled.get(value.strip().lower())
        if (
            type(value) is not kind
            or (self.choices and value not in self.choices)
            or (self.minimum is not None and value < self.minimum)
        ):
            raise OptionError(f"{self.name} must be {self._expectation()}, got {given!r}")
        return value

    def _expectation(self) -> str:
        if self.choices:
            return f"one of {', '.join(map(repr, self.choices))}"
        if self.minimum is not None:
            return f"an integer of at least {self.minimum}"
        return {bool: "true or false", int: "an integer", str: "a string"}[type(self.default)]


def _is_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(name, str) for name in value)


def names_in(text: str) -> tuple[str, ...]:
    """Of an option that is a list."""
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(";")))))


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's. Anything else is left for its reader to refuse by name."""
    return value.item() if getattr(value, "shape", None) == () else repr(value)


def _option(default: Any, help: str, **details: Any) -> Any:
    return field(default=default, metadata={"help": help, **details})


@dataclass(frozen=True)
class Options:
    """The defaults are O2."""

    format: str = _option(
        "",
        "The kind of the model's file. Empty tells it from the content",
        choices=("", "onnx", "mlir", "torchscript", "pt2", "tensorflow", "gguf"),
        flags=("format", "f"),
    )
    extra_outputs: str = _option(
        "",
        "Tensors to return after the outputs, by their names in the model, as in a;b",
        is_list=True,
    )
    default_device: str = _option(
        "cpu", "The device to compile for", choices=(*DEVICES,), flags=("fdefault_device", "device")
    )
    min_log_level: int = _option(
        2,
        "0 debug, 1 info, 2 warning, 3 error, 4 fatal",
        choices=(0, 1, 2, 3, 4),
        flags=("min_log_level",),
    )
    mcpu: str = _option(
        "", "The CPU to generate code for. Empty is the host's", flags=("mcpu",), devices=_CPU
    )
    mtriple: str = _option(
        "",
        "The LLVM triple to generate code for. Empty is the host's",
        flags=("mtriple",),
        devices=_CPU,
    )
    march: str = _option(
        "",
        "The GPU to generate code for. Empty is the one present, or else sm_80 or gfx90a",
        choices=("", *ARCHS),
        flags=("march",),
        devices=_GPUS,
    )

    cse: bool = _option(True, "Eliminates common subexpressions", stage="simplify")
    fold_reshape_op: bool = _option(
        True, "Composes chains of reshapes and transposes", stage="simplify"
    )
    const_folding_backend: str = _option(
        "cpu",
        "Folds constant subgraphs on this device at compile time. Empty folds only shapes",
        stage="simplify",
        choices=(*DEVICES, ""),
    )
    pattern_substitution: bool = _option(
        True,
        "Recognises batch norms, GELU, layer norms, attention, and bias and activation epilogues",
        stage="simplify",
    )
    kv_cache: int = _option(
        0,
        "Keeps a decoder's past keys and values as state, for up to this many tokens",
        stage="simplify",
        minimum=0,
    )
    autodiff: bool = _option(
        False,
        "Appends the backward graph, seeded with ones. Gradients follow the outputs",
        stage="simplify",
    )
    training_mode: bool = _option(
        False,
        "Makes the weights inputs, and has batch norm and dropout behave as in training",
        stage="simplify",
    )
    training_optimizer: str = _option(
        "",
        'Updates the weights in place, by JSON such as {"optimizer": "SGD", "learning_rate": 0.05}',
        stage="simplify",
        is_json=True,
    )
    training_loss: Literal["", "cross_entropy", "mse", "first_output"] = _option(
        "",
        "Makes a loss the first output, and differentiates only that",
        stage="simplify",
        choices=("", "cross_entropy", "mse", "first_output"),
    )
    training_weights: str = _option(
        "",
        "The weights to train, as in head.*;norm.bias. Empty is all",
        stage="simplify",
        is_list=True,
    )
    add_allreduce: bool = _option(
        False, "Averages each gradient over the MPI ranks before it is used", stage="simplify"
    )
    random_seed: int = _option(
        0, "Chooses the numbers of random operators and dropout", stage="simplify", minimum=0
    )
    transpose_vecdot: bool = _option(
        False, "Stores the constant matrix of a vector-matrix product transposed", stage="layout"
    )
    fast_math: bool = _option(
        False,
        "Rounds contractions' operands, where that is faster: to bf16, to tf32 on a GPU, and to "
        "8 bits beside quantised weights",
        stage="layout",
    )
    weight_format: Literal["", "int8", "int4"] = _option(
        "",
        "Quantises the weights of float32 matmuls, with a scale for each block of 32",
        stage="layout",
        choices=("", "int8", "int4"),
        devices=_CPU,
    )
    winograd: bool = _option(True, "Allows Winograd convolution", stage="layout")
    kernel_selection: bool = _option(
        True,
        "Chooses among hand-written and generated kernels. False takes the plain generated one",
        stage="simplify",
    )
    kernel_fusion_level: int = _option(
        2,
        "0 none; 1 elementwise; 2 also broadcasts and reshapes; 3 then splits unconnected parts",
        stage="fuse",
        choices=(0, 1, 2, 3),
    )
    fuse_reductions: bool = _option(
        True, "From fusion level 2, fuses reductions with their neighbours", stage="fuse"
    )
    polyhedral_scheduling: bool = _option(
        True,
        "Reorders, tiles, threads and vectorises affine loops that a user wrote",
        stage="schedule",
        devices=_CPU,
    )
    antares_mode: bool = _option(
        False, "Generates every kernel, and ignores hand-written ones", stage="simplify"
    )
    rocm_candidate_kernels: bool = _option(
        True,
        "On ROCm, allows built-in hand-written kernels, such as broadcast",
        stage="kernels",
        devices=("rocm",),
    )
    rocm_fixed_kernels: bool = _option(
        True,
        "On ROCm, allows preset contraction schedules for 64-wide warps",
        stage="schedule",
        devices=("rocm",),
    )
    kernel_tuning: bool = _option(
        False,
        "Measures candidate schedules, layouts and algorithms, and records the fastest",
        flags=("fkernel_tuning", "fkernel_tunning"),
    )
    kernel_tuning_steps: int = _option(
        DEFAULT_STEPS, "The most trials for one kernel", minimum=0, needs="kernel_tuning"
    )
    kernel_tuning_seconds: int = _option(
        0, "The time for all kernels' trials. 0 is no limit", minimum=0, needs="kernel_tuning"
    )
    layout_tuning: bool = _option(False, "Measures only the layouts, and direct against Winograd")
    antares_codegen_server: str = _option(
        "", "The host:port of a lamina-serve, to get tuned schedules from"
    )
    rt_const_folding: bool = _option(
        False, "Runs what depends only on constants once, when the model is made", stage="plan"
    )
    num_stream: int = _option(
        1,
        "How many independent branches may run at once",
        stage="plan",
        minimum=1,
        devices=(*_CPU, *_WITH_STREAMS),
    )
    stream_assign_policy: Literal["naive", "kernel_prof_based"] = _option(
        "naive",
        "naive: a chain per stream, round robin. kernel_prof_based: by measured times",
        stage="plan",
        choices=("naive", "kernel_prof_based"),
        needs="num_stream",
        devices=(*_CPU, *_WITH_STREAMS),
    )
    num_non_cpu: int = _option(
        1,
        "Splits the graph over this many GPUs, with copies between them",
        stage="plan",
        minimum=1,
        devices=_WITH_STREAMS,
    )

    exc_mode: str = _option(
        "auto",
        "sink: one native call. no_sink: Python launches each kernel. auto: sink if it can",
        choices=EXECUTION_MODES,
        flags=("exc_mode",),
    )
    numa_node_num: int = _option(
        1, "The number of worker pools, one a NUMA node", minimum=1, devices=_CPU
    )
    thread_num_per_node: int = _option(
        0,
        "The threads of each pool. 0 shares out the cores that the process may use",
        minimum=0,
        devices=_CPU,
    )
    use_default_stream: bool = _option(
        True,
        "Runs a GPU model on the default stream. False gives it streams of its own",
        devices=_WITH_STREAMS,
    )
    cuda_init_stream: str = _option(
        "default",
        "The stream that uploads a GPU model's weights. Any other name is a new stream",
        devices=_WITH_STREAMS,
    )
    enable_kernel_profiling: bool = _option(
        False, "Times each kernel at compile time, and logs it", stage="plan", only_reports=True
    )
    merge_prof_compiling: bool = _option(
        False,
        "Links the kernels to be timed as one program",
        stage="plan",
        needs="enable_kernel_profiling or stream_assign_policy",
    )
    mem_trace: bool = _option(
        False, "Writes the memory plan to mem_log_path", stage="plan", only_reports=True
    )
    mem_log_path: str = _option("memory.log", "Where mem_trace writes", needs="mem_trace")

    extern_result_memory: bool = _option(
        False,
        "True: kernel_entry's caller allocates the outputs. False: the library owns them",
        only_projects=True,
    )
    para_json_file: str = _option(
        "./para_info.json",
        "Where the signature goes. A relative path is inside the project",
        only_projects=True,
    )
    kernels_as_files: bool = _option(
        False, "Puts the kernels' sources in the project's kernels/", only_projects=True
    )
    kernels_files_number: int = _option(
        -1,
        "Spreads them over this many files. -1 or 0 gives each kernel its own",
        minimum=-1,
        needs="kernels_as_files",
        only_projects=True,
    )
    codegen_debug: bool = _option(
        False,
        "The project prints a summary of each kernel's outputs, and flags non-finite values",
        only_projects=True,
    )
    codegen_timing: bool = _option(
        False, "The project prints each kernel's time", only_projects=True
    )

    @property
    def tunes_kernels(self) -> bool:
        return self.kernel_tuning or bool(self.antares_codegen_server)


DECLARATIONS = {f.name: Declaration(f.name, f.default, **f.metadata) for f in fields(Options)}
RECORDED = tuple(name for name, d in DECLARATIONS.items() if d.stage and not d.only_reports)
"""The options that decide the code. A module records them, and they key the model cache."""


def without_reports(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if not DECLARATIONS[name].only_reports}


_O1 = {"kernel_fusion_level": 0, "fuse_reductions": False, "polyhedral_scheduling": False}
_O0 = _O1 | {
    "cse": False,
    "fold_reshape_op": False,
    "const_folding_backend": "",
    "pattern_substitution": False,
    "winograd": False,
    "fast_math": False,
    "kernel_selection": False,
}
_O2 = {name: DECLARATIONS[name].default for name in _O0}
LEVELS: Mapping[str, Mapping[str, Any]] = {
    "O0": _O0,
    "O1": _O2 | _O1,
    "O2": _O2,
    "O3": _O2 | {"fast_math": True},
}


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The same options, with each value as it is stored."""
    for name in options:
        if name not in DECLARATIONS:
            raise OptionError(f"unknown option '{name}'{did_you_mean(name, DECLARATIONS)}")
    return {name: DECLARATIONS[name].check(value) for name, value in options.items()}
