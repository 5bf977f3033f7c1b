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
from ..driver.extensions import extended_context, registry
from ..driver.idle_options import warn_of_idle_options
from ..driver.listing import list_code
from ..driver.observer import Observer, Observers
from ..driver.options import names_in
from ..driver.pass_manager import PassManager, steps_of
from ..driver.passes import PASSES, STAGE_PIPELINES, available_passes
from ..driver.sources import files, reading
from ..driver.sources.params import parse_input_types, parse_params
from ..driver.sources.recorded_source import pipeline_step, recording
from ..errors import LaminaError, OptionError, did_you_mean
from ..runtime.system.files import protect, write_atomically
from .command_line import CommandLine, compilation_for, report, run_tool
from .expectations import Diagnostic, unmet_expectations
from .html_flag import add_html_flag, html_report
from .instruments import ALL, IrDumps, PipelineDump, Statistics, Timer
from .remarks import print_remark, remarks_to, warnings_to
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
    line.add_pipeline_flags(lambda: [*available_passes(), *STAGE_PIPELINES])
    line.add("-t", "--target", choices=_TARGETS, default="mlir", help="What to emit")
    line.add("-o", "--output", default="-", help="Writes this file, with its weights beside it")
    line.add("--list-passes", action="store_true", help="Lists the passes and their options")
    line.add("--show-dialects", action="store_true", help="Lists the dialects")
    line.add(
        "--allow-unregistered-dialect",
        action="store_true",
        help="Accepts the operations, types and attributes of unknown dialects, in generic form",
    )
    _add_report_flags(line)
    line.add("--split-input-file", action="store_true", help="Cuts the input at '// -----' lines")
    line.add(
        "--verify-diagnostics",
        action="store_true",
        help="Checks the diagnostics against the input's expected-error comments",
    )
    line.add("--disable-verify", action="store_true", help="Trusts Lamina's own passes")
    line.add_compiler_flags()
    arguments = line.parse(argv)
    if arguments.split_input_file and arguments.output != "-":
        line.error("--split-input-file prints to standard output, so it takes no -o")
    lists = arguments.list_passes or arguments.show_dialects
    if arguments.html and (arguments.split_input_file or lists):
        line.error("--html reports on one module, so not with --split-input-file or a list")
    if (device := _DEVICE_OF_FORM.get(arguments.target, "cpu")) != "cpu":
        arguments.options.setdefault("default_device", device)
    return run_tool(_list if lists else _process, arguments)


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
    add("print-ir-tree-dir", type=Path, metavar="DIR", help="Prints it to a file for each pass")
    add("print-debuginfo", action="store_true", help="Prints the location of every operation")
    add("print-op-generic", action="store_true", help="Prints MLIR's generic form")
    add("time-passes", "timing", action="store_true", help="Prints the time of each pass")
    add("statistics", "pass-statistics", action="store_true", help="Counts each pass's changes")
    line.add("--dump-pass-pipeline", action="store_true", help="Prints the passes that ran")
    line.add("--remarks", action="store_true", help="Says why fusions and rewrites did not happen")
    add_html_flag(line)


def _list(arguments: Namespace) -> int:
    if arguments.show_dialects:
        print("Available Dialects:", ",".join(sorted(extended_context().registered_dialect_names)))
    if arguments.list_passes:
        _list_passes()
    return 0


def _list_passes() -> None:
    passes = available_passes()
    ours = [*PASSES, *registry().passes]
    for name in ours:
        kind = passes[name]()
        options = " ".join(f"{o.name}={o.default_value}" for o in get_pass_option_infos(kind))
        summary = (inspect.getdoc(kind) or "").partition("\n")[0]
        print(f"{name}{{{options}}}" if options else name, f"    {summary}", sep="\n")
    print(f"\nStages, each of which first runs those before it:\n    {' '.join(STAGE_PIPELINES)}")
    print(f"\nFrom xDSL:\n    {' '.join(name for name in passes if name not in ours)}")


@rare_collections()
def _process(arguments: Namespace) -> int:
    known = [ALL, *available_passes()]
    for name in (*arguments.print_ir_before, *arguments.print_ir_after):
        if name not in known:
            raise OptionError(f"unknown pass '{name}'{did_you_mean(name, known)}")
    steps_of(arguments.pipeline or [])  # A typo should not wait for a large model to be read.
    status, dumps = 0, _dumps(arguments)
    for number, part in enumerate(_inputs(arguments)):
        if number:
            sys.stdout.write(_SEPARATOR)
        try:
            if arguments.verify_diagnostics:
                status |= _verify_diagnostics(part, arguments, dumps)
            else:
                _transform(part.load, arguments, dumps, print_remark if arguments.remarks else None)
        except LaminaError as error:
            status = report(error)
    return status


def _dumps(arguments: Namespace) -> IrDumps:
    before, after = arguments.print_ir_before, arguments.print_ir_after
    only_changes, folder = arguments.print_ir_after_change, arguments.print_ir_tree_dir
    if not after and (only_changes or (folder and not before)):
        after = [ALL]
    return IrDumps(before, after, only_changes, partial(print_module, **_form(arguments)), folder)


def _form(arguments: Namespace) -> dict[str, Any]:
    return {"generic": arguments.print_op_generic, "debuginfo": arguments.print_debuginfo}


def _inputs(arguments: Namespace) -> Iterator[_Input]:
    dims, path = parse_params(arguments.params), Path(arguments.file)
    format = arguments.options.get("format", "")
    unregistered = arguments.allow_unregistered_dialect
    if arguments.file == "-":
        name, data = "<stdin>", sys.stdin.buffer.read()
    elif (
        arguments.split_input_file
        or arguments.verify_diagnostics
        or ((unregistered or files.is_stream(path)) and files.file_format(path, format) == "mlir")
    ):
        protect(path, "IR text")
        name, data = str(path), files.read_file(path)
    else:
        yield _Input(partial(compilation_for(path, arguments).imported, records_source=True))
        return
    reading.check_input_types(parse_input_types(arguments.params), "mlir")
    extra_outputs = names_in(arguments.options.get("extra_outputs", ""))
    text = files.decode_text(data, name)
    parse = partial(reading.parse_text, allow_unregistered=unregistered)
    for part in split_text(text) if arguments.split_input_file else [text]:
        yield _Input(partial(parse, part, name, dims, extra_outputs), name, part)


def split_text(text: str) -> Iterator[str]:
    """The parts between separators. Blank lines before each keep the line numbers."""
    lines_before = 0
    for part in re.split(r"^[ \t]*//[ \t]*-----[ \t\r]*$", text, flags=re.MULTILINE):
        yield "\n" * lines_before + part
        lines_before += part.count("\n")


def _verify_diagnostics(part: _Input, arguments: Namespace, dumps: IrDumps) -> int:
    given: list[Diagnostic] = []

    def collect(kind: str, text: str) -> None:
        given.append(Diagnostic(kind, text))

    try:
        with warnings_to(partial(collect, "warning")):
            _transform(part.load, arguments, dumps, partial(collect, "remark"))
    except LaminaError as error:
        collect("error", str(error))
    optional = ["note"] if arguments.remarks else ["note", "remark"]
    problems = unmet_expectations(part.text, part.name, given, optional)
    return max((report(LaminaError(problem)) for problem in problems), default=0)


def _transform(
    load: Callable[[], ModuleOp],
    arguments: Namespace,
    dumps: IrDumps,
    on_remark: Callable[[str], None] | None,
) -> None:
    reports = [
        *[PipelineDump()] * arguments.dump_pass_pipeline,
        *[Statistics()] * arguments.statistics,
        *[Timer()] * arguments.time_passes,
    ]
    with html_report(arguments, arguments.output) as recorder:
        job = partial(_run, load, arguments, recorder or Observer())
        with remarks_to(on_remark) if on_remark else nullcontext():
            module, code = reproducing_crashes(job, Observers(dumps, *reports), arguments)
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
        manager.context.allow_unregistered = arguments.allow_unregistered_dialect
        warn_of_idle_options(arguments.options, manager.options)
        manager.run(pipeline)
        code = None if arguments.target == "mlir" else list_code(manager, arguments.target)
    if manager.pending:
        raise OptionError(f"the pipeline does not reach '{next(iter(manager.pending))}'")
    return manager.module, code


def _write(module: ModuleOp, code: str | None, arguments: Namespace) -> None:
    if arguments.output == "-":
        sys.stdout.write(print_module(module, **_form(arguments)) if code is None else code)
    elif code is None:
        save_module(module, arguments.output, **_form(arguments))
    else:
        with write_atomically(Path(arguments.output)) as file:
            file.write(code.encode())
