"""The flag ``--html``. The report's own modules load the compiler, so they wait for it."""

from __future__ import annotations

from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import LaminaError, OptionError
from .command_line import CommandLine

if TYPE_CHECKING:
    from .report.recorder import Recorder


def add_html_flag(line: CommandLine) -> None:
    line.add("--html", type=Path, metavar="REPORT.html", help="Writes a page about the compilation")


def checked_html_path(arguments: Namespace, *files: Path | str | None) -> Path | None:
    """Now, and not after a long compilation. ``files`` are the tool's others, beside its source."""
    if (path := arguments.html) is None:
        return None
    for other in filter(None, (arguments.file, *arguments.load, *files)):
        if Path(other).resolve() == path.resolve():
            raise OptionError(f"{path}: the report would replace a file that this command uses")
    if not path.absolute().parent.is_dir():
        raise LaminaError(f"{path}: cannot write: there is no folder {path.parent}")
    if path.is_dir():
        raise LaminaError(f"{path}: cannot write: it is a folder")
    return path


def title_of(arguments: Namespace) -> str:
    return "<stdin>" if str(arguments.file) == "-" else str(arguments.file)


def html_report(
    arguments: Namespace, *files: Path | str | None
) -> AbstractContextManager[Recorder | None]:
    if (path := checked_html_path(arguments, *files)) is None:
        return nullcontext()
    from .report.recorder import recording

    return recording(path, title_of(arguments))
