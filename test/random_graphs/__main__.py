"""Checks many random graphs: ``PYTHONPATH=test:test/support python -m random_graphs``."""

import argparse
import faulthandler
import sys
from pathlib import Path

import numpy as np
from lamina.dialects.text import save_module

from .checks import LEVELS, fault, random_flags, shrink
from .generator import random_case


def report(seed, level, folder):
    """Saves the shrunk graph and its inputs, in the forms that ``lamina-run`` takes."""
    case = shrink(random_case(seed), lambda case: fault(case, level))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{seed}-{level}.mlir"
    save_module(case.module(), path)
    for number, feeds in enumerate(case.feeds()):
        np.savez(folder / f"{seed}-{level}-{number}.npz", **feeds)
    print(f"{path}: {fault(case, level)}", flush=True)
    if level == "flags":
        print(f"  with {random_flags(seed)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many graphs")
    for_cpus = [level for level in LEVELS if level not in ("cuda", "rocm", "hlsl")]
    parser.add_argument("--levels", nargs="+", choices=LEVELS, default=for_cpus)
    parser.add_argument("--faults", type=Path, default=Path("build/faults"), help="where they go")
    parser.add_argument("--verbose", action="store_true", help="name each seed before it runs")
    arguments = parser.parse_args()
    faulthandler.enable()
    failures = 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        if arguments.verbose:
            print(f"seed {seed}", flush=True)
        case = random_case(seed)
        if level := next((level for level in arguments.levels if fault(case, level)), None):
            failures += 1
            report(seed, level, arguments.faults)
    print(f"{failures} of {arguments.count} graphs failed")
    return bool(failures)


sys.exit(main())
