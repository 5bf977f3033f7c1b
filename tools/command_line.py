"""gflags' syntax on top of argparse, and the flags that every tool shares."""

from __future__ import annotations

import os
import re
import sys
from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, HelpFormatter, Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any, NoReturn

from ..core.log import logging_at
from ..driver.compilation import Compilation
from ..driver.extensions import load_extension
from ..driver.options import DECLARATIONS, LEVELS, Declaration
from ..driver.sources.params import parse_input_types, parse_params
from ..errors import LaminaError, OptionError, did_you_mean

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        print(f"Lamina {version('lamina')}, with xDSL {version('xdsl')}")
        parser.exit()


class CommandLine:
    """A flag takes one dash or two, ``=value`` or a space, and ``-`` or ``_`` between words."""

    def __init__(self, program: str, description: str) -> None:
        self.parser = ArgumentParser(
            program,
            f"{program} [FILE] [flags]",
            description,
            add_help=False,
            allow_abbrev=False,
            formatter_class=partial(HelpFormatter, max_help_position=36),
        )
        self._group = self.parser.add_argument_group("flags")
        self._takes_value: dict[str, str] = {}
        self._switches: dict[str, str] = {}
        self._booleans: dict[str, str] = {}
        self._pass_names: Callable[[], Iterable[str]] | None = None
        self.add("-h", "--help", action="help", help="Prints this help")
        self.add("--version", action=_Version, nargs=0, help="Prints the version")

    def add(self, *flags: str, **details: Any) -> None:
        """Takes the arguments of argparse's ``add_argument``."""
        action = self._group.add_argument(*flags, **details)
        kind = self._switches if action.nargs == 0 else self._takes_value
        kind.update({_key(flag): flag for flag in action.option_strings})

    def add_pipeline_flags(self, pass_names: Callable[[], Iterable[str]]) -> None:
        """``-p`` and a flag for each pass, which all join ``pipeline`` in their order."""
        self._pass_names = pass_names
        self.add(
            *("-p", "--passes", "--pass-pipeline"),
            dest="pipeline",
            action="append",
            help="A pipeline, as in 'func.func(cse),nn-fuse{level=2}'. A pass is also a flag, as "
            "in --cse or --nn-fuse='level=2'",
        )

    def add_compiler_flags(self, **defaults: Any) -> None:
        """Call it last: a short name that the tool has taken stays the tool's."""
        self._group = self.parser.add_argument_group(
            "compiler flags", "Turn a boolean off with -nofcse, -fno-cse or -fcse=false."
        )
        self.add("-O", dest="level", choices=[name[1] for name in LEVELS], help="The level (2)")
        self.add(
            *self._free("params", "p"),
            metavar="SIZES",
            help="Binds symbolic dimensions, as in 'batch:4;seq:128'. For TorchScript, gives the "
            "inputs, as in '1,3,8,8:float;batch,5:int64_t'",
        )
        self.add(
            "--load", action="append", default=[], metavar="FILE.py", help="Loads an extension"
        )
        self.add(
            "--insert-pass",
            action="append",
            default=[],
            type=_insertion,
            metavar="PLACE=PASSES",
            help="Runs passes around a stage, as in before:fuse=my-pass",
        )
        self.add(
            "--reproducer",
            metavar="OUT.mlir",
            help="Where the input of a pass that crashes is saved. By default, a temporary folder",
        )
        for name, declared in DECLARATIONS.items():
            flags = self._free(*declared.flag_names)
            self.add(
                *flags,
                dest=name,
                type=partial(_option_value, declared),
                default=defaults.get(name, SUPPRESS),
                metavar={bool: "[=BOOL]", int: "N", str: "TEXT"}[type(declared.default)],
                help=f"{declared.help} ({format_value(defaults.get(name, declared.default))})",
            )
            if isinstance(declared.default, bool):
                self._booleans |= {_key(flag): flag for flag in flags}

    def parse(self, argv: Sequence[str] | None) -> Namespace:
        words = sys.argv[1:] if argv is None else argv
        loads = any(_key(word.partition("=")[0]) == "load" for word in words)
        arguments = self.parser.parse_args(list(self._normalise(iter(words), loads)))
        explicit = {name: value for name, value in vars(arguments).items() if name in DECLARATIONS}
        preset = LEVELS[f"O{arguments.level}"] if arguments.level else {}
        arguments.options = {**preset, **explicit}
        arguments.passes = {}
        for place, pipeline in arguments.insert_pass:
            arguments.passes.setdefault(place, []).append(pipeline)
        return arguments

    def error(self, message: str) -> NoReturn:
        self.parser.error(message)

    def _free(self, *names: str) -> list[str]:
        return [f"-{name}" for name in names if name not in self._takes_value]

    def _normalise(self, words: Iterator[str], loads: bool) -> Iterator[str]:
        """Spells each flag the one way that argparse knows."""
        for word in words:
            if word == "--":
                yield from (word, *words)
            elif word == "-" or not word.startswith("-"):
                yield word
            else:
                yield self._normalise_flag(re.sub(r"^--?O(?=\d)", "-O=", word), words, loads)

    def _normalise_flag(self, word: str, rest: Iterator[str], loads: bool) -> str:
        name, equals, value = word.partition("=")
        key = _key(name)
        negated = re.sub(r"^no_?(?=f)|(?<=^f)no_", "", key)
        if key in self._switches:
            return self._switches[key] + equals + value
        if key in self._booleans:
            return f"{self._booleans[key]}={value if equals else 'true'}"
        if negated in self._booleans:
            if equals:
                self.error(f"{name} takes no value")
            return f"{self._booleans[negated]}=false"
        if key not in self._takes_value:
            return f"--passes={self._pass_named(name, loads)}" + f"{{{value}}}" * bool(value)
        if not equals and (value := next(rest, None)) is None:
            self.error(f"{name} needs a value")
        return f"{self._takes_value[key]}={value}"

    def _pass_named(self, flag: str, loads: bool) -> str:
        """If the command ``loads`` extensions, the flag may name a pass that is yet to come."""
        try:
            passes = {_key(name): name for name in (self._pass_names or tuple)()}
        except OptionError as error:
            self.error(str(error))
        if _key(flag) in passes:
            return passes[_key(flag)]
        if not (self._pass_names and loads):
            known = [*self._switches.values(), *self._takes_value.values()]
            known += (f"--{name}" for name in passes.values())
            self.error(f"unknown flag '{flag}'{did_you_mean(flag, known)}")
        return flag.lstrip("-")


def _key(flag: str) -> str:
    return flag.removeprefix("-").removeprefix("-").replace("-", "_")


def format_value(value: bool | int | str) -> str:
    return str(value).lower() or "empty"


def _option_value(declared: Declaration, text: str) -> Any:
    value: Any = text
    if isinstance(declared.default, bool):
        value = _BOOLEANS.get(text.strip().lower(), text)
    elif isinstance(declared.default, int) and re.fullmatch(r"\s*[-+]?\d+\s*", text):
        value = int(text)
    try:
        return declared.check(value)
    except OptionError as error:
        raise ArgumentTypeError(str(error)) from None


def _insertion(text: str) -> tuple[str, str]:
    place, equals, pipeline = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"expected PLACE=PASSES, as in before:fuse=cse, got '{text}'")
    return place.strip(), pipeline


def compilation_for(source: Any, arguments: Namespace) -> Compilation:
    dims, input_types = parse_params(arguments.params), parse_input_types(arguments.params)
    return Compilation(
        source, dims, arguments.options, passes=arguments.passes, input_types=input_types
    )


def run_tool(job: Callable[[Namespace], int], arguments: Namespace) -> int:
    """The exit status of ``job``. A failure that the user caused prints no traceback."""
    try:
        with logging_at(arguments.options.get("min_log_level")):
            for path in arguments.load:
                load_extension(path)
            status = job(arguments)
        sys.stdout.flush()
    except LaminaError as error:
        return report(error)
    except BrokenPipeError:  # The reader has seen enough. Python would fail again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    return status


def report(error: LaminaError) -> int:
    sys.stdout.flush()
    print(f"error: {error}", file=sys.stderr)
    return 1
