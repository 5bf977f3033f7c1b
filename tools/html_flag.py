"""The flag ``--html``. The report's own modules load the compiler, so they wait for it."""

from __future__ import annotations

from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import OptionError
from .command_line import CommandLine

if TYPE_CHECKING:
    from .report.recorder import Recorder


def add_html_flag(line: CommandLine) -> None:
    line.add("--html", type=Path, metavar="REPORT.html", help="Writes a page about the compilation")


def html_report(
    arguments: Namespace, *files: Path | str | None
) -> AbstractContextManager[Recorder | None]:
    """``files`` are what the tool reads or writes, beside its source."""
    if (path := arguments.html) is None:
        return nullcontext()
    for other in filter(None, (arguments.file, *files)):
        if Path(other).resolve() == path.resolve():
            raise OptionError(f"{path}: the report would replace a file that this command uses")
    from .report.recorder import recording

    return recording(path, "<stdin>" if str(arguments.file) == "-" else str(arguments.file))
