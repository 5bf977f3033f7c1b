"""``lamina-run``: compiles a model and runs it."""

from __future__ import annotations

from argparse import ArgumentTypeError, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from ..api.loading import load
from ..api.models import import_model
from ..driver.link.model_cache import finish_writing
from ..driver.observer import Observer
from ..driver.options import DECLARATIONS
from ..driver.sources.files import is_saved_model, is_stream
from ..driver.sources.params import parse_params
from ..errors import OptionError
from ..runtime.model import Model
from ..runtime.settings import RunSettings
from ..runtime.written_inputs import WRITTEN, written_names
from . import arrays
from .command_line import CommandLine, compilation_for, run_tool
from .html_flag import add_html_flag, html_report
from .progress import progress_display
from .reproducer import reproducing_crashes

Feeds = Mapping[str, np.ndarray]

_BENCH_SECONDS = 1.0
_BENCH_MIN_RUNS = 10


def main(argv: Sequence[str] | None = None) -> int:
    line = CommandLine("lamina-run", "Compiles a model and runs it.")
    line.add(
        "file", nargs="?", type=Path, help="A model, IR text or a saved model; - is standard input"
    )
    line.add("--demo", action="store_true", help="Compiles, checks and times two small models")
    line.add("--inputs", type=Path, metavar="IN.npz", help="The inputs. Seeded random by default")
    line.add(
        "--input",
        action="append",
        default=[],
        type=_named_file,
        metavar="NAME=X.npy",
        help="One input",
    )
    line.add("--output", type=Path, metavar="OUT.npz", help="Writes the outputs")
    line.add("--save", type=Path, metavar="OUT.lamina", help="Writes the compiled model")
    line.add("--check", action="store_true", help="Compares the outputs with the interpreter's")
    line.add("--bench", action="store_true", help="Times repeated runs")
    line.add("--profile", action="store_true", help="Prints the time of each kernel")
    add_html_flag(line)
    line.add_compiler_flags()
    arguments = line.parse(argv)
    if arguments.demo == bool(arguments.file):
        line.error("give either a file or --demo")
    if arguments.demo and (arguments.html or any(_files(arguments))):
        line.error("--demo reads and writes no files")
    return run_tool(_run_demos if arguments.demo else _run_file, arguments)


def _named_file(text: str) -> tuple[str, Path]:
    name, equals, path = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"expected NAME=FILE.npy, got '{text}'")
    return name, Path(path)


def _files(arguments: Namespace) -> list[Path | None]:
    given = [path for _, path in arguments.input]
    return [arguments.inputs, *given, arguments.output, arguments.save]


def _run_file(arguments: Namespace) -> int:
    with html_report(arguments, *_files(arguments)) as recorder:
        model, feeds = _run_once(arguments, recorder)
        finish_writing()
        if arguments.bench:
            print(_bench(model, feeds))
        if arguments.profile or recorder:
            profile = model.profile(feeds)
            if arguments.profile:
                print(profile)
            if recorder:
                recorder.add_run(model, feeds, profile)
    return 0


def _run_once(arguments: Namespace, witness: Observer | None) -> tuple[Model, Feeds]:
    given = arrays.read_archive(arguments.inputs) if arguments.inputs else {}
    given |= {name: arrays.read_array(path) for name, path in arguments.input}
    source = _read_once(arguments.file)
    is_saved = is_saved_model(arguments.file)
    model = _load(arguments) if is_saved else _compile(source, arguments, witness)
    if arguments.save:
        model.save(arguments.save)
    written, dims = written_names(model._build.program.signature), parse_params(arguments.params)
    feeds = given or arrays.random_feeds(model.inputs, dims, scalars_are_sizes=bool(written))
    copies = {name: np.array(x) for name, x in feeds.items()}
    results = model.run(copies)
    outputs = dict(zip((spec.name for spec in model.outputs), results, strict=True))
    outputs |= {WRITTEN * (name in outputs) + name: copies[name] for name in written}
    for name, array in outputs.items():
        print(arrays.summary(name, array))
    if arguments.output:
        arrays.write_archive(arguments.output, outputs)
    if arguments.check:
        print(_check(source, feeds, results, arguments, {x: copies[x] for x in written}))
    return model, feeds


def _read_once(path: Path) -> Any:
    """The path, or the module in it where it is a pipe."""
    path = Path("/dev/stdin") if str(path) == "-" else path
    return import_model(path) if is_stream(path) else path


def _run_demos(arguments: Namespace) -> int:
    from .demo import DEMOS

    for name, make in DEMOS.items():
        source, start = make(), perf_counter()
        model = _compile(source, arguments)
        seconds, feeds = perf_counter() - start, arrays.random_feeds(model.inputs, {})
        print(
            f"{name}: {len(source.graph.node)} operators became {model.stats.launches} launches "
            f"in {seconds:.1f} s"
        )
        print(f"  {_check(source, feeds, model.run(feeds), arguments)}\n  {_bench(model, feeds)}")
        if arguments.profile:
            print(model.profile(feeds))
    return 0


def _compile(source: Any, arguments: Namespace, witness: Observer | None = None) -> Model:
    compilation = replace(compilation_for(source, arguments), witness=witness)
    with progress_display() as display:
        return reproducing_crashes(compilation.run, display, arguments)


def _load(arguments: Namespace) -> Model:
    settings = {k: v for k, v in arguments.options.items() if k != "min_log_level"}
    if arguments.check:
        raise OptionError(f"{arguments.file}: --check needs the IR, which a saved model lacks")
    allowed = [field.name for field in fields(RunSettings)]
    if arguments.passes or settings.keys() - allowed:
        flags = ", ".join(f"-{DECLARATIONS[name].flag_names[0]}" for name in allowed)
        raise OptionError(f"{arguments.file}: the model is already compiled, so only {flags} apply")
    return load(arguments.file, **settings)


def _check(
    source: Any,
    feeds: Feeds,
    outputs: Sequence[np.ndarray],
    arguments: Namespace,
    written: Feeds | None = None,
) -> str:
    from ..driver.check.blame import check_outputs

    return f"check: {check_outputs(compilation_for(source, arguments), feeds, outputs, written)}"


def _bench(model: Model, feeds: Feeds) -> str:
    times: list[float] = []
    deadline = perf_counter() + _BENCH_SECONDS
    while (start := perf_counter()) < deadline or len(times) < _BENCH_MIN_RUNS:
        model.run(feeds)
        times.append((perf_counter() - start) * 1e3)
    return f"bench: median {median(times):.3f} ms, best {min(times):.3f} ms, of {len(times)} runs"
