"""Writes the manual's references from the code: ``python test/support/reference_pages.py``."""

import inspect
import re
from pathlib import Path

from ir_tour import with_listings
from lamina.backends import backend_for
from lamina.core.dtypes import BOOL, F32, I32
from lamina.core.targets import CpuTarget
from lamina.dialects.common.scalar import FUNCTIONS
from lamina.dialects.context import our_dialects
from lamina.dialects.nn import FunctionOp
from lamina.driver.options import DECLARATIONS, Options
from lamina.driver.passes import our_passes
from lamina.driver.pipeline import PIPELINE
from lamina.driver.pipeline_options import pipeline_options
from lamina.tools.command_line import format_value
from operator_page import operator_page
from xdsl.passes import get_pass_option_infos

DOCS = Path(__file__).parents[2] / "docs"
GENERATED = "`python test/support/reference_pages.py` writes this page from the code."


def prose(thing):
    """Its own docstring, as Markdown."""
    return inspect.cleandoc(vars(thing).get("__doc__") or "").replace("``", "`")


def summary(thing):
    return " ".join(prose(thing).partition("\n\n")[0].split()).replace("|", "\\|")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def meaning(op):
    if issubclass(op, FunctionOp):
        function = FUNCTIONS[op.name.removeprefix("nn.")]
        kinds = {"floats": F32, "integers": I32, "bools": BOOL}
        takes = " or ".join(name for name, dtype in kinds.items() if function.accepts(dtype))
        return f"{summary(op)} Elementwise, on {takes}.".strip()
    return summary(op)


def properties(op):
    return [name for name in op.get_irdl_definition().properties if not name.endswith("Sizes")]


def dialects_page():
    parts = [
        f"# Dialect reference\n\n{GENERATED}\n[One model at every stage](../guides/ir-tour.md) "
        "shows the dialects in use.\n\n"
        "An operation prints as its name, its operands, each property after the property's\n"
        'name, and its types:\n`%y = nn.reduce %x kind "add" axes [1] : tensor<3xf32>`.\n'
    ]
    for name, load in our_dialects().items():
        rows = [
            [f"`{op.name}`", code(properties(op)), meaning(op)]
            for op in sorted(load().operations, key=lambda op: op.name)
        ]
        parts.append(f"## `{name}`\n\n" + table(["Operation", "Properties", "Meaning"], rows))
    return "\n".join(parts)


def passes_page():
    options, backend = pipeline_options(Options()), backend_for(CpuTarget.host())
    stages = [
        [f"`lamina-{name}`", code(step.name for step in passes(options, backend))]
        for name, passes in PIPELINE.items()
    ]
    parts = [
        f"# Pass reference\n\n{GENERATED}\n[Graph passes](../internals/graph-passes.md) explains "
        "the main rewrites. These are the stages at O2 on the CPU:\n",
        table(["Stage", "Passes"], stages),
    ]
    for name, load in sorted(our_passes().items()):
        options = [f"{x.name}={x.default_value}" for x in get_pass_option_infos(load())]
        paragraphs = [as_block(x) for x in prose(load()).split("\n\n")]
        parts.append("\n\n".join([f"## `{name}`", *paragraphs]) + "\n")
        parts += [f"Options: {code(options)}\n"] * bool(options)
    return "\n".join(parts)


def as_block(paragraph):
    """A rewrite's before and after is code."""
    is_code = paragraph.startswith(" ") or ("->" in paragraph and "`" not in paragraph)
    return f"```text\n{inspect.cleandoc(chr(10) + paragraph)}\n```" if is_code else paragraph


def options_page():
    """Only its table is generated."""
    rows = "".join(
        f"| `{x.name}` | {code(f'-{flag}' for flag in x.flag_names)} | {format_value(x.default)} "
        f"| {x.help} |\n"
        for x in DECLARATIONS.values()
    )
    old = (DOCS / "reference/options.md").read_text()
    return re.sub(r"(?m)(^\| `\w+` \| `-.*\n)+", lambda _: rows, old, count=1)


def tour_page():
    """Only its listings are generated."""
    return with_listings((DOCS / "guides/ir-tour.md").read_text())


PAGES = {
    "guides/ir-tour.md": tour_page,
    "reference/dialects.md": dialects_page,
    "reference/operators.md": operator_page,
    "reference/options.md": options_page,
    "reference/passes.md": passes_page,
}

if __name__ == "__main__":
    for name, make in PAGES.items():
        (DOCS / name).write_text(make())
