"""``lamina-compile``: writes a model as a standalone project."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..driver.sources.files import is_saved_model
from ..errors import InvalidModelError
from ..export.writers import write_project
from .command_line import CommandLine, compilation_for, run_tool
from .progress import progress_display
from .reproducer import reproducing_crashes


def main(argv: Sequence[str] | None = None) -> int:
    line = CommandLine("lamina-compile", "Writes a model as a project that builds with CMake.")
    line.add("file", type=Path, help="A model or IR text; - is standard input")
    line.add(
        "-o",
        "--output",
        type=Path,
        default=Path("lamina_rt"),
        metavar="DIR",
        help="Writes DIR/<device>_codegen, whose library is named after DIR (lamina_rt)",
    )
    line.add_compiler_flags(default_device="cuda", min_log_level=2)
    return run_tool(_compile, line.parse(argv))


def _compile(arguments: Namespace) -> int:
    path = Path("/dev/stdin") if str(arguments.file) == "-" else arguments.file
    if is_saved_model(path):
        raise InvalidModelError(
            f"{path}: a saved model holds only native code: give the model that it was made from"
        )
    with progress_display() as display:
        write = partial(write_project, compilation_for(path, arguments), arguments.output)
        folder = reproducing_crashes(write, display, arguments)
    print(f"wrote {folder}")
    return 0
