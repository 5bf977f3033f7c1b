"""Times Lamina beside ONNX Runtime and OpenVINO, and prints the ratios as Markdown."""

from __future__ import annotations

import argparse
import compileall
import json
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import lamina
from catalogue import NAMES, float_model, members, new_tokens, prepare
from chart import chart
from console import add_turns, names_parser, print_header, print_row
from flops import contraction_flops
from lamina.core.targets.cpu import CpuTarget
from lamina.runtime.cpu.roofline import fma_limit
from measure import EngineError, Result, busy_neighbour, measure

PEERS = ("onnxruntime", "openvino")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = names_parser(__doc__, NAMES, ["models"])
    add_turns(parser, rounds=5, seconds=0.5)
    installed = [peer for peer in PEERS if find_spec(peer)]
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=installed)
    parser.add_argument("--threads", type=int, default=0, help="for every engine; 0 is all cores")
    parser.add_argument(
        "-O", dest="levels", action="append", choices="0123", help="Lamina's; may be repeated"
    )
    parser.add_argument(
        "--option", action="append", default=[], metavar="NAME=VALUE", help="one of Lamina's"
    )
    parser.add_argument("--busy", action="store_true", help="times beside a process that spins")
    parser.add_argument("--chart", type=Path, help="draws the ratios here, as SVG")
    parser.add_argument("--json", type=Path, help="writes every measurement here")
    return parser.parse_args(argv)


def engine_settings(
    arguments: argparse.Namespace, level: str, is_quantized: bool = False
) -> dict[str, dict[str, Any]]:
    common = {"threads": arguments.threads}
    ours = common | {"level": f"O{level}"}
    for name, _, value in (option.partition("=") for option in arguments.option):
        ours[name] = value
        with suppress(ValueError):
            ours[name] = json.loads(value)
    own = {"openvino": {"exact": level != "3" and not is_quantized}}
    return {"lamina": ours} | {peer: common | own.get(peer, {}) for peer in arguments.peers}


def cases(names: Sequence[str], levels: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Each row's benchmark and level, by its label. Quantised models run at the first level."""
    found = {name: (name, levels[0]) for name in names}
    for level in levels[1:]:
        found |= {f"{name} -O{level}": (name, level) for name in names if not float_model(name)}
    return found


def precision(name: str, level: str) -> str:
    return "int8" if float_model(name) else "bfloat16 (O3)" if level == "3" else "float32"


def speedup(results: Mapping[str, Result], peer: str) -> float:
    """Round by round, so that a slow spell of the machine falls on both sides."""
    pairs = zip(results[peer].rounds, results["lamina"].rounds, strict=True)
    return median(theirs / ours for theirs, ours in pairs)


def header(peers: Sequence[str]) -> list[str]:
    return [
        "Benchmark",
        *(f"{engine}, ms" for engine in ("lamina", *peers)),
        *(f"Speed vs {peer}" for peer in peers),
        "Share of the FMA limit",
        f"Error: lamina / {' / '.join(peers)}",
        f"First result, s: cold / warm / {' / '.join(peers)}",
        f"Peak MB: lamina / {' / '.join(peers)}",
    ]


def duration(name: str, seconds: float) -> str:
    rate = f" ({new_tokens(name) / seconds:.0f} tokens/s)" if new_tokens(name) else ""
    return f"{seconds * 1e3:.4g}{rate}"


def cells(name: str, results: Mapping[str, Result], peers: Sequence[str], flops: int) -> list[str]:
    ours = results["lamina"]
    starts = [ours.first_result_seconds, ours.warm_first_result_seconds]
    starts += [results[peer].first_result_seconds for peer in peers]
    shares = [flops / x / limit for x, limit in zip(ours.rounds, ours.limits, strict=True)]
    return [
        *(duration(name, result.seconds) for result in results.values()),
        *(f"{speedup(results, peer):.2f}" for peer in peers),
        f"{median(shares):.0%}" if flops else "",
        " / ".join(f"{result.error:.1e}" for result in results.values()),
        " / ".join(f"{seconds:.2f}" for seconds in starts),
        " / ".join(f"{result.peak_bytes / 1e6:.0f}" for result in results.values()),
    ]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv)
    levels = arguments.levels or ["2"]
    rows = cases(members(arguments.names), levels)
    peers = arguments.peers
    # pip gave the peers their bytecode, and a checkout may have none.
    compileall.compile_dir(lamina.__path__[0], 2, rx=re.compile(r"/(test|build|\.venv)/"), quiet=1)
    target = CpuTarget.named(engine_settings(arguments, levels[0])["lamina"].get("mcpu"))
    limit = partial(fma_limit, target, arguments.threads)
    print(f"{target.cpu}: the FMA limit is {limit() / 1e9:.0f} GFLOP/s\n")
    print_header(header(peers))
    measured: dict[str, dict[str, Result]] = {}
    ratios: dict[str, dict[str, dict[str, float]]] = {}
    for label, (name, level) in rows.items():
        with TemporaryDirectory(prefix="lamina-bench-") as temporary:
            folder = Path(temporary)
            path, original = prepare(name, folder), float_model(name)
            settings = engine_settings(arguments, level, original is not None)
            flops = 0 if new_tokens(name) or original else contraction_flops(path, folder)
            timing = arguments.rounds, arguments.seconds, limit
            try:
                with busy_neighbour() if arguments.busy else nullcontext():
                    results = measure(path, folder, settings, *timing, new_tokens(name), original)
            except EngineError as error:
                print_row([label, f"failed: {error}"])
                continue
        measured[label] = results
        by_peer = {peer: speedup(results, peer) for peer in peers}
        ratios.setdefault(precision(name, level), {})[name] = by_peer
        print_row([label, *cells(name, results, peers, flops)])
    for group, by_name in ratios.items():
        least = [min(by_peer.values()) for by_peer in by_name.values()]
        print(
            f"\nSpeed against the faster peer, over {len(least)} in {group}: "
            f"geometric mean {geometric_mean(least):.2f}, worst {min(least):.2f}"
        )
    if arguments.chart and measured:
        arguments.chart.write_text(chart(ratios, target.cpu))
    if arguments.json:
        arguments.json.write_text(json.dumps(measured, default=asdict, indent=1))
    return 0 if len(measured) == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
