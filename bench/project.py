"""Times a standalone CPU project's ``kernel_entry`` beside the JIT, and checks its answers."""

from __future__ import annotations

import ctypes
import subprocess
import time
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import lamina
import models
import numpy as np
from console import add_turns, names_parser, print_header, print_row
from engines import Runner, load_onnxruntime, median_seconds
from lamina.core.accuracy import relative_error
from lamina.tools.compile import main as lamina_compile


def build(path: Path, folder: Path) -> Path:
    """The library. A warning in building it is an error."""
    if lamina_compile([str(path), "--device=cpu", "-o", str(folder / "lamina_rt")]):
        raise SystemExit(1)
    project = folder / "lamina_rt/cpu_codegen"
    done = subprocess.run(
        "cmake . && make", shell=True, cwd=project, capture_output=True, text=True
    )
    if done.returncode or done.stderr:
        raise SystemExit(done.stderr)
    return project / "liblamina_rt.so"


def load_project(library: Path, model: lamina.Model) -> Runner:
    native = ctypes.CDLL(str(library))
    if native.cpu_init():
        raise SystemExit(1)
    inputs, outputs = model.inputs, model.outputs

    def run(feeds: models.Feeds) -> list[np.ndarray]:
        given = [ctypes.c_void_p(feeds[spec.name].ctypes.data) for spec in inputs]
        made = [ctypes.POINTER(np.ctypeslib.as_ctypes_type(x.dtype))() for x in outputs]
        if native.kernel_entry(*given, *map(ctypes.byref, made)):
            raise SystemExit(1)
        return [np.ctypeslib.as_array(y, x.shape) for y, x in zip(made, outputs, strict=True)]

    return run


def compare(
    jit: Runner, project: Runner, feeds: models.Feeds, rounds: int, seconds: float
) -> tuple[float, float, float]:
    """The seconds of each, and the project's over the JIT's, round by round."""
    times: list[list[float]] = []
    for _ in range(rounds):
        times.append([])
        for run in (jit, project):
            time.sleep(0.01)  # The other's workers stop spinning.
            times[-1].append(median_seconds(partial(run, feeds), seconds))
    first, second = map(median, zip(*times, strict=True))
    return first, second, median(b / a for a, b in times)


def main() -> None:
    parser = names_parser(__doc__, models.MODELS, ["resnet-50", "bert-base"])
    add_turns(parser, rounds=15, seconds=0.4)
    arguments = parser.parse_args()
    rows = []
    for name in arguments.names:
        path, feeds = models.export(name), models.MODELS[name].feeds()
        model = lamina.compile(path)
        expected = load_onnxruntime(str(path), 0, optimise=False)(feeds)
        with TemporaryDirectory() as folder:
            project = load_project(build(path, Path(folder)), model)
        error = max(map(relative_error, project(feeds), expected))
        jit, ours, ratio = compare(model.run, project, feeds, arguments.rounds, arguments.seconds)
        rows.append([name, f"{jit * 1e3:.4g}", f"{ours * 1e3:.4g}", f"{ratio:.2f}", f"{error:.0e}"])
    print_header(["Model", "JIT, ms", "Project, ms", "Ratio", "Error"])
    for row in rows:
        print_row(row)


if __name__ == "__main__":
    main()
