"""The arguments that the scripts share, and the Markdown tables that they print."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Collection, Iterable, Sequence


def names_parser(
    description: str | None, known: Collection[str], default: Iterable[str]
) -> ArgumentParser:
    def name(text: str) -> str:
        if text not in known:
            raise ArgumentTypeError(f"unknown benchmark '{text}'; --help lists them")
        return text

    parser = ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", type=name, default=[*default], help=", ".join(known))
    return parser


def add_turns(parser: ArgumentParser, *, rounds: int, seconds: float) -> None:
    parser.add_argument("--rounds", type=int, default=rounds, help="turns that each side takes")
    parser.add_argument("--seconds", type=float, default=seconds, help="the length of a turn")


def print_header(cells: Sequence[str]) -> None:
    print_row(cells)
    print_row(["---"] * len(cells))


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
