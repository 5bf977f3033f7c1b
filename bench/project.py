"""Times a standalone CPU project's ``kernel_entry`` beside the JIT, and checks its answers."""

from __future__ import annotations

import argparse
import ctypes
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import lamina
import models
import numpy as np
from engines import Feeds, Runner, load_onnxruntime, median_seconds
from lamina.tools.arrays import relative_error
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

    def run(feeds: Feeds) -> list[np.ndarray]:
        given = [ctypes.c_void_p(feeds[spec.name].ctypes.data) for spec in inputs]
        made = [ctypes.POINTER(np.ctypeslib.as_ctypes_type(x.dtype))() for x in outputs]
        if native.kernel_entry(*given, *map(ctypes.byref, made)):
            raise SystemExit(1)
        return [np.ctypeslib.as_array(y, x.shape) for y, x in zip(made, outputs, strict=True)]

    return run


def compare(
    jit: Runner, project: Runner, feeds: Feeds, rounds: int, seconds: float
) -> tuple[float, float, float]:
    """The seconds of each, and the project's over the JIT's, round by round."""
    times: list[list[float]] = []
    for _ in range(rounds):
        times.append([])
        for run in (jit, project):
            time.sleep(0.01)  # The other's workers stop spinning.
            times[-1].append(median_seconds(run, feeds, seconds))
    first, second = map(median, zip(*times, strict=True))
    return first, second, median(b / a for a, b in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["resnet-50", "bert-base"])
    parser.add_argument("--rounds", type=int, default=15, help="turns that each side takes")
    parser.add_argument("--seconds", type=float, default=0.4, help="the length of a turn")
    arguments = parser.parse_args()
    rows = ["| Model | JIT, ms | Project, ms | Ratio | Error |", "|---|---|---|---|---|"]
    for name in arguments.names:
        path, feeds = models.export(name), models.MODELS[name].feeds()
        model, expected = (
            lamina.compile(path),
            load_onnxruntime(str(path), 0, optimise=False)(feeds),
        )
        with TemporaryDirectory() as folder:
            project = load_project(build(path, Path(folder)), model)
        error = max(map(relative_error, project(feeds), expected))
        jit, ours, ratio = compare(model.run, project, feeds, arguments.rounds, arguments.seconds)
        rows.append(f"| {name} | {jit * 1e3:.4g} | {ours * 1e3:.4g} | {ratio:.2f} | {error:.0e} |")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
