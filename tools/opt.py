"""``lamina-opt``: runs passes on IR or on a model, and prints the result."""

from __future__ import annotations

import inspect
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import get_pass_option_infos

from ..backends import DEVICES
from ..core.garbage import rare_collections
from ..dialects.settings import STAGES
from ..dialects.text import print_module, save_module
from ..driver.extensions import registry
from ..driver.idle_options import warn_of_idle_options
from ..driver.listing import list_code
from ..driver.observer import Observer, Observers
from ..driver.options import names_in
from ..driver.pass_manager import PassManager
from ..driver.passes import PASSES, STAGE_PIPELINES, available_passes, parse_steps
from ..driver.sources import files, reading
from ..driver.sources.params import parse_input_types, parse_params
from ..driver.sources.recorded_source import pipeline_step, recording
from ..errors import LaminaError, OptionError, did_you_mean
from ..runtime.system.files import write_atomically
from .command_line import CommandLine, compilation_for, report, run_tool
from .expectations import Diagnostic, unmet_expectations
from .html_flag import add_html_flag, html_report
from .instruments import ALL, IrDumps, Statistics, Timer
from .remarks import remarks_to
from .reproducer import reproducing_crashes

_DEVICE_OF_FORM = {form: name for name, device in DEVICES.items() for form in device.forms}
_TARGETS = ("mlir", *_DEVICE_OF_FORM)
_SEPARATOR = "// -----\n"


@dataclass(frozen=True)
class _Input:
    load: Callable[[], ModuleOp]
    name: str = ""
    text: str = ""


def main(argv: Sequence[str] | None = None) -> int:
    line = CommandLine("lamina-opt", "Runs passes on IR or on a model, and prints the result.")
    line.add("file", nargs="?", default="-", help="IR text or a model. Standard input by default")
    line.add("-p", "--passes", dest="pipeline", help="A pipeline, as in 'cse,nn-fuse{level=2}'")
    line.add("-t", "--target", choices=_TARGETS, default="mlir", help="What to emit")
    line.add("-o", "--output", default="-", help="Writes this file, with its weights beside it")
    line.add("--list-passes", action="store_true", help="Lists the passes and their options")
    _add_report_flags(line)
    line.add("--split-input-file", action="store_true", help="Cuts the input at '// -----' lines")
    line.add(
        "--verify-diagnostics",
        action="store_true",
        help="Checks errors and remarks against the input's expected-error comments",
    )
    line.add("--disable-verify", action="store_true", help="Trusts Lamina's own passes")
    line.add_compiler_flags()
    arguments = line.parse(argv)
    if arguments.split_input_file and arguments.output != "-":
        line.error("--split-input-file prints to standard output, so it takes no -o")
    if arguments.html and (arguments.split_input_file or arguments.list_passes):
        line.error("--html reports on one module, so not with --split-input-file or --list-passes")
    if (device := _DEVICE_OF_FORM.get(arguments.target, "cpu")) != "cpu":
        arguments.options.setdefault("default_device", device)
    return run_tool(_list_passes if arguments.list_passes else _process, arguments)


def _add_report_flags(line: CommandLine) -> None:
    """Each also goes by the name that it has in ``mlir-opt``."""

    def add(flag: str, upstream: str = "", **details: Any) -> None:
        line.add(f"--{flag}", f"--mlir-{upstream or flag}", **details)

    for side in ("before", "after"):
        add(
            f"print-ir-{side}",
            type=lambda text: text.split(","),
            action="extend",
            default=[],
            metavar="PASSES",
            help=f"Prints the IR {side} these passes",
        )
        add(
            f"print-ir-{side}-all",
            dest=f"print_ir_{side}",
            action="append_const",
            const=ALL,
            help=f"Prints the IR {side} every pass",
        )
    add("print-ir-after-change", action="store_true", help="Prints it only where it changed")
    add("print-op-generic", action="store_true", help="Prints MLIR's generic form")
    add("time-passes", "timing", action="store_true", help="Prints the time of each pass")
    add("statistics", "pass-statistics", action="store_true", help="Counts each pass's changes")
    line.add("--remarks", action="store_true", help="Says why fusions and rewrites did not happen")
    add_html_flag(line)


def _list_passes(_: Namespace) -> int:
    passes = available_passes()
    ours = [*PASSES, *registry().passes]
    for name in ours:
        kind = passes[name]()
        options = " ".join(f"{o.name}={o.default_value}" for o in get_pass_option_infos(kind))
        summary = (inspect.getdoc(kind) or "").partition("\n")[0]
        print(f"{name}{{{options}}}" if options else name, f"    {summary}", sep="\n")
    print(f"\nStages, each of which first runs those before it:\n    {' '.join(STAGE_PIPELINES)}")
    print(f"\nFrom xDSL:\n    {' '.join(name for name in passes if name not in ours)}")
    return 0


@rare_collections()
def _process(arguments: Namespace) -> int:
    known = [ALL, *available_passes()]
    for name in (*arguments.print_ir_before, *arguments.print_ir_after):
        if name not in known:
            raise OptionError(f"unknown pass '{name}'{did_you_mean(name, known)}")
    parse_steps(arguments.pipeline or "")  # A typo should not wait for a large model to be read.
    status = 0
    for number, part in enumerate(_inputs(arguments)):
        if number:
            sys.stdout.write(_SEPARATOR)
        try:
            if arguments.verify_diagnostics:
                status |= _verify_diagnostics(part, arguments)
            else:
                _transform(part.load, arguments, _print_remark)
        except LaminaError as error:
            status = report(error)
    return status


def _inputs(arguments: Namespace) -> Iterator[_Input]:
    dims, path = parse_params(arguments.params), Path(arguments.file)
    format = arguments.options.get("format", "")
    is_piped_text = files.is_stream(path) and files.file_format(path, format) == "mlir"
    if arguments.file == "-":
        name, data = "<stdin>", sys.stdin.buffer.read()
    elif arguments.split_input_file or arguments.verify_diagnostics or is_piped_text:
        name, data = str(path), files.read_file(path)
    else:
        yield _Input(partial(compilation_for(path, arguments).imported, records_source=True))
        return
    reading.check_input_types(parse_input_types(arguments.params), "mlir")
    extra_outputs = names_in(arguments.options.get("extra_outputs", ""))
    text = files.decode_text(data, name)
    for part in split_text(text) if arguments.split_input_file else [text]:
        yield _Input(partial(reading.parse_text, part, name, dims, extra_outputs), name, part)


def split_text(text: str) -> Iterator[str]:
    """The parts between separators. Blank lines before each keep the line numbers."""
    lines_before = 0
    for part in re.split(r"^[ \t]*//[ \t]*-----[ \t\r]*$", text, flags=re.MULTILINE):
        yield "\n" * lines_before + part
        lines_before += part.count("\n")


def _verify_diagnostics(part: _Input, arguments: Namespace) -> int:
    given: list[Diagnostic] = []
    try:
        _transform(part.load, arguments, lambda text: given.append(Diagnostic("remark", text)))
    except LaminaError as error:
        given.append(Diagnostic("error", str(error)))
    problems = unmet_expectations(part.text, part.name, given)
    return max((report(LaminaError(problem)) for problem in problems), default=0)


def _print_remark(text: str) -> None:
    print(f"remark: {text}", file=sys.stderr)


def _transform(
    load: Callable[[], ModuleOp], arguments: Namespace, on_remark: Callable[[str], None]
) -> None:
    generic, only_changes = arguments.print_op_generic, arguments.print_ir_after_change
    after = arguments.print_ir_after or [ALL] * only_changes
    reports = [*[Statistics()] * arguments.statistics, *[Timer()] * arguments.time_passes]
    observer = Observers(IrDumps(arguments.print_ir_before, after, only_changes, generic), *reports)
    with html_report(arguments, arguments.output) as recorder:
        job = partial(_run, load, arguments, recorder or Observer())
        with remarks_to(on_remark) if arguments.remarks else nullcontext():
            module, code = reproducing_crashes(job, observer, arguments)
        sys.stderr.writelines(map(str, reports))
        _write(module, code, arguments)


def _run(
    load: Callable[[], ModuleOp], arguments: Namespace, witness: Observer, observer: Observer
) -> tuple[ModuleOp, str | None]:
    """The module after its passes, and its code if the target is a language."""
    verify, observer = not arguments.disable_verify, Observers(witness, observer)
    pipeline = arguments.pipeline
    if pipeline is None:
        pipeline = f"lamina-{STAGES[-1]}" if arguments.level else ()
    step = partial(pipeline_step, pipeline, arguments.options, arguments.passes)
    with recording(module := load(), step):
        manager = PassManager(
            module, arguments.options, arguments.passes, observer, verify_each=verify
        )
        warn_of_idle_options(arguments.options, manager.options)
        manager.run(pipeline)
        code = None if arguments.target == "mlir" else list_code(manager, arguments.target)
    if manager.pending:
        raise OptionError(f"the pipeline does not reach '{next(iter(manager.pending))}'")
    return manager.module, code


def _write(module: ModuleOp, code: str | None, arguments: Namespace) -> None:
    generic = arguments.print_op_generic
    if arguments.output == "-":
        sys.stdout.write(print_module(module, generic=generic) if code is None else code)
    elif code is None:
        save_module(module, arguments.output, generic=generic)
    else:
        with write_atomically(Path(arguments.output)) as file:
            file.write(code.encode())
