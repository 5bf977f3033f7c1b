"""``lamina-run``: compiles a model and runs it."""

from __future__ import annotations

from argparse import ArgumentTypeError, Namespace
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields, replace
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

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
from .html_flag import add_html_flag, checked_html_path, html_report, title_of
from .interruption import exiting_on_interrupt
from .progress import progress_display
from .reproducer import reproducing_crashes

if TYPE_CHECKING:
    from .report.recorder import Recorder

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
    line.add(
        "--compare",
        action="store_true",
        help="Compares speed, outputs and kernels with and without the inserted passes",
    )
    line.add("--remarks", action="store_true", help="Says why fusions and rewrites did not happen")
    line.add("--profile", action="store_true", help="Prints the time of each kernel")
    add_html_flag(line)
    line.add_compiler_flags()
    arguments = line.parse(argv)
    if arguments.demo == bool(arguments.file):
        line.error("give either a file or --demo")
    if arguments.demo and (arguments.html or any(_files(arguments))):
        line.error("--demo reads and writes no files")
    if arguments.compare and (arguments.demo or not arguments.passes):
        line.error("--compare needs a file, and passes from --insert-pass")
    with exiting_on_interrupt():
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
    if arguments.compare:
        _compare(arguments)
        return 0
    with html_report(arguments, *_files(arguments)) as recorder:
        run = _run_once(arguments, recorder)
        _time(run, arguments, recorder)
    return 0


class _Run(NamedTuple):
    source: Any
    model: Model
    feeds: Feeds
    outputs: Feeds


def _run_once(arguments: Namespace, witness: Observer | None) -> _Run:
    given = arrays.read_archive(arguments.inputs) if arguments.inputs else {}
    given |= {name: arrays.read_array(path) for name, path in arguments.input}
    source = _read_once(arguments.file)
    with _remarks(arguments):  # The first call may compile a specialisation.
        is_saved = is_saved_model(arguments.file)
        model = _load(arguments) if is_saved else _compile(source, arguments, witness)
        if arguments.save:
            model.save(arguments.save)
        has_written, dims = bool(_written(model)), parse_params(arguments.params)
        feeds = given or arrays.random_feeds(model.inputs, dims, scalars_are_sizes=has_written)
        results, written = _call(model, feeds)
    outputs = _by_name(model, results, written)
    for name, array in outputs.items():
        print(arrays.summary(name, array))
    if arguments.output:
        arrays.write_archive(arguments.output, outputs)
    if arguments.check:
        print(_check(source, feeds, results, arguments, written))
    return _Run(source, model, feeds, outputs)


def _written(model: Model) -> Collection[str]:
    return written_names(model._build.program.signature)


def _call(model: Model, feeds: Feeds) -> tuple[list[np.ndarray], Feeds]:
    """The results, and what it wrote to copies of its inputs."""
    copies = {name: np.array(x) for name, x in feeds.items()}
    return model.run(copies), {name: copies[name] for name in _written(model)}


def _by_name(model: Model, results: Sequence[np.ndarray], written: Feeds) -> Feeds:
    outputs = dict(zip((spec.name for spec in model.outputs), results, strict=True))
    return outputs | {WRITTEN * (name in outputs) + name: x for name, x in written.items()}


def _remarks(arguments: Namespace) -> AbstractContextManager[None]:
    if not arguments.remarks:
        return nullcontext()
    from .remarks import print_remark, remarks_to  # A saved model runs without the compiler.

    return remarks_to(print_remark)


def _time(run: _Run, arguments: Namespace, recorder: Recorder | None = None) -> None:
    finish_writing()
    feeds = {name: np.array(x) for name, x in run.feeds.items()}
    if arguments.bench:
        print(_bench(run.model, feeds))
    if arguments.profile or recorder:
        run.model._forget_tokens()
        profile = run.model.profile(feeds)
        if arguments.profile:
            print(profile)
        if recorder:
            recorder.add_run(run.model, feeds, profile)


def _compare(arguments: Namespace) -> None:
    from ..driver.check.lowering import with_meaning
    from .comparison import LastModule, Variant, compare
    from .report.comparison import write_comparison

    page = checked_html_path(arguments, *_files(arguments))
    run = _run_once(arguments, after := LastModule())
    _, needed = with_meaning(compilation_for(run.source, arguments).imported(), arguments.passes)
    plain = _compile(
        run.source, Namespace(**vars(arguments) | {"passes": needed}), before := LastModule()
    )
    outputs = _by_name(plain, *_call(plain, run.feeds))
    _time(run, arguments)
    variants = Variant(plain, before.module, outputs), Variant(run.model, after.module, run.outputs)
    print(comparison := compare(*variants, run.feeds))
    if page:
        passes = ", ".join(f"{place}={pipeline}" for place, pipeline in arguments.insert_pass)
        write_comparison(page, title_of(arguments), passes, comparison)


def _read_once(path: Path) -> Any:
    """The path, or the module in it where it is a pipe."""
    path = Path("/dev/stdin") if str(path) == "-" else path
    return import_model(path) if is_stream(path) else path


def _run_demos(arguments: Namespace) -> int:
    from .demo import DEMOS

    for name, make in DEMOS.items():
        source, start = make(), perf_counter()
        with _remarks(arguments):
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
    if arguments.remarks:
        witness = witness or Observer()  # A model from the cache would have no passes to remark.
    compilation = replace(compilation_for(source, arguments), witness=witness)
    with progress_display() as display:
        return reproducing_crashes(compilation.run, display, arguments)


def _load(arguments: Namespace) -> Model:
    settings = {k: v for k, v in arguments.options.items() if k != "min_log_level"}
    for flag in ("check", "compare", "remarks"):
        if getattr(arguments, flag):
            raise OptionError(f"{arguments.file}: --{flag} needs the IR, which a saved model lacks")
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
    while perf_counter() < deadline or len(times) < _BENCH_MIN_RUNS:
        model._forget_tokens()
        start = perf_counter()
        model.run(feeds)
        times.append((perf_counter() - start) * 1e3)
    return f"bench: median {median(times):.3f} ms, best {min(times):.3f} ms, of {len(times)} runs"
