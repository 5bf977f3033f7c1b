"""From a compilation to a project on disk."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath

from ..core.garbage import rare_collections
from ..core.log import logging_at
from ..driver.compilation import Compilation
from ..driver.idle_options import warn_of_idle_options
from ..driver.observer import Observer
from ..driver.options import Options
from ..errors import OptionError
from ..runtime.system.float_state import default_float_state
from .cpu import cpu_files
from .folder import replace_project
from .gpu import gpu_files
from .hlsl import hlsl_files
from .interface import para_info
from .project import Files, Project, library_name

WRITERS: Mapping[str, Callable[[Project], Files]] = {
    "cpu": cpu_files,
    "cuda": gpu_files,
    "rocm": gpu_files,
    "hlsl": hlsl_files,
}


@rare_collections()
@default_float_state()
def write_project(compilation: Compilation, output: Path, observer: Observer) -> Path:
    """Writes ``output/<device>_codegen``, and returns that."""
    requested = compilation.requested
    options, name = Options(**requested), library_name(Path(os.path.abspath(output)).name)
    folder = output / f"{options.default_device}_codegen"
    with logging_at(requested.get("min_log_level")):
        warn_of_idle_options(requested, options, is_project=True)
        project = Project.of(compilation, name, observer)
        observer.working_on("Writing the project")
        files, outside = dict(WRITERS[options.default_device](project)), {}
        signature = Path(os.path.abspath(folder / options.para_json_file))
        if signature.is_relative_to(os.path.abspath(folder)):
            path = signature.relative_to(os.path.abspath(folder)).as_posix()
            _require_free(path, files, options)
            files[path] = para_info(project)
        else:
            outside[signature] = para_info(project)
        replace_project(folder, files, outside)
    return folder


def _require_free(path: str, files: Mapping[str, object], options: Options) -> None:
    ours = PurePosixPath(path)
    for other in map(PurePosixPath, files):
        if ours.is_relative_to(other) or other.is_relative_to(ours):
            raise OptionError(
                f"para_json_file: '{options.para_json_file}' is in the way of the project's {other}"
            )
