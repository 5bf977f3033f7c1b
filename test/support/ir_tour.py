"""The listings of docs/guides/ir-tour.md, from the model that the page defines."""

import contextlib
import re
import tempfile

import lamina

HASWELL = {"mcpu": "haswell", "mtriple": "x86_64-unknown-linux-gnu"}
LISTING = re.compile(r"(<!-- listing: (\w+) -->\n```mlir\n).*?(```)", re.DOTALL)


def with_listings(page):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
        module = lamina.import_model("tiny.onnx")

        def listing(match):
            if (stage := match[2]) != "import":
                lamina.run_pipeline(module, f"lamina-{stage}", **HASWELL)
            return match[1] + shortened(lamina.print_module(module), stage) + match[3]

        return LISTING.sub(listing, page)


def shortened(text, stage):
    """What the page discusses at this stage."""
    text = re.sub(r"(?m) loc\(.*| \{nn\.name = \"\w+\"\}", "", text)
    text = re.sub(r"weight\(.*?\)", "weight(...)", text)
    text = re.sub(r"-> \((tensor<\w+>)\)", r"-> \1", text)
    if stage not in ("import", "simplify", "layout"):
        text = re.sub(r"(?s)nn\.init \{.*?\}", "nn.init { ... }", text)
    kernel, *_, main = 2 * re.findall(r"(?ms)^  \w.*?^  \}\n", text)
    shown = {
        "kernels": kernel + "  ...\n" + main,
        "schedule": "".join(kernel.splitlines(True)[:2]) + "      ...\n",
        "loops": first_steps(kernel),
    }
    return re.sub(r"(?m)^  ", "", shown.get(stage, main))


def first_steps(kernel):
    """Its first line, and the start of its innermost loop as far as the second row."""
    kernel = re.sub(
        r"%\d+(, %\d+){3,} = (scf.for .*) iter_args.*", r"... = \2 iter_args(...) {", kernel
    )
    head, *lines = kernel.splitlines(True)
    shown = [x for x in lines if re.search(r"scf\.for|simd\.(load|muladd)|= vector.broadcast", x)]
    shown = shown[next((n for n, x in enumerate(shown) if "scf.for" in x), 0) :]
    products = [n for n, x in enumerate(shown) if "muladd" in x]
    return "".join([head, "    ...\n", *shown[: products[3] + 1], "    ...\n"]) if products else ""
