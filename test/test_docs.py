"""The manual's examples run, its links lead somewhere, and its references are the code's.

docs/internals/testing.md says what is done with each kind of block.
"""

import doctest
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import reference_pages
from lamina.dialects import nn
from lamina.dialects.text import parse_module
from sample_models import perceptron, rows, saved

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
MANUAL = sorted(DOCS.glob("*/*.md"))
PAGES = [
    *(ROOT / f"{x}.md" for x in ("README", "CHANGELOG", "CONTRIBUTING", "docs/README")),
    *MANUAL,
]
QUICK = ["README", "api", "builder", "terms"]
"""The others start many processes."""

BLOCK = re.compile(r"^(?:<!-- from: (\S+) -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    """Those that are not excerpts of a file."""
    found = BLOCK.findall(page.read_text())
    return [text for source, kind, text in found if kind == language and not source]


def examples_of(page):
    """Its Python, its commands, and its commands with their output."""
    commands = re.findall(r"(?m)^(?:\w+=\S+ )*lamina-(?:.*\\\n)*.*", "".join(blocks(page, "sh")))
    sessions = re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")))
    return "\n".join(blocks(page, "python")), "\n".join(commands), sessions


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=name_of(page), marks=() if page.stem in QUICK else pytest.mark.slow)
        for page in PAGES
        if any(examples_of(page))
    ],
)
def test_examples_run(page, tmp_path, request):
    script, commands, sessions = examples_of(page)
    for device, fixture in {"cuda": "gpu", "hlsl": "hlsl", "rocm": "rocm"}.items():
        if re.search(rf"lamina-run .*--device {device}", commands):
            request.getfixturevalue(fixture)
    saved(perceptron(), tmp_path)
    np.savez(tmp_path / "inputs.npz", **rows(3))
    np.save(tmp_path / "x.npy", rows(3)["x"])
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    how = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "text": True}
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True, **how)
    with ExitStack() as stack:
        if serving := re.search(r"(?m)^lamina-serve --port (\d+) &$", commands):
            port = start_server(stack, how)
            commands = commands.replace(serving[0], "").replace(serving[1], port)
        subprocess.run(["bash", "-eo", "pipefail", "-c", commands], check=True, **how)
    for command, expected in sessions:
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        how["env"]["PYTHONUNBUFFERED"] = "1"  # Keeps the two streams in order.
        done = subprocess.run(["bash", "-c", command], **output, **how)
        assert doctest.OutputChecker().check_output(expected, done.stdout, doctest.ELLIPSIS), (
            done.stdout
        )
        assert (done.returncode != 0) == ("error:" in expected)


def start_server(stack, how):
    """On a free port, which it returns."""
    server = subprocess.Popen(["lamina-serve", "--port", "0"], stdout=subprocess.PIPE, **how)
    stack.enter_context(server)
    stack.callback(server.terminate)
    return server.stdout.readline().strip().rpartition(":")[2]


def test_excerpts_are_in_their_files():
    excerpts = [x for page in PAGES for x in BLOCK.findall(page.read_text()) if x[0]]
    assert excerpts
    assert [source for source, _, text in excerpts if text not in (ROOT / source).read_text()] == []


def test_whole_listings_parse():
    listings = [(page, text) for page in PAGES for text in blocks(page, "mlir")]
    whole = [x for x in listings if re.match(r"func\.func|te\.kernel", x[1]) and "..." not in x[1]]
    assert whole
    for page, text in whole:
        parse_module(text, name_of(page))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve():
    broken = []
    for page in PAGES:
        links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text()))
        for path, anchor in links:
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name_of(page)}: {path}#{anchor}")
    assert broken == []


def test_paths_exist():
    folders = "|".join(x.name for x in ROOT.iterdir() if x.is_dir() and x.name[0].isalpha())
    mention = re.compile(rf"`((?:{folders})/[\w/]*\w(?:\.py|/))`")
    paths = {
        x for page in PAGES if page.stem != "CHANGELOG" for x in mention.findall(page.read_text())
    }
    assert paths and sorted(x for x in paths if not (ROOT / x).exists()) == []


def test_the_index_lists_every_page():
    index = (DOCS / "README.md").read_text()
    assert [x.name for x in MANUAL if f"({x.relative_to(DOCS)})" not in index] == []


@pytest.mark.parametrize("name", reference_pages.PAGES)
def test_generated_pages_are_the_codes(name):
    is_current = (DOCS / name).read_text() == reference_pages.PAGES[name]()
    assert is_current, "run: python test/support/reference_pages.py"


def test_the_builders_reference_lists_every_public_name():
    sections = re.split(r"(?m)^## .*", (DOCS / "reference/builder.md").read_text())[1:]
    graph = nn.Graph(print)
    for section, instance in zip(sections, [graph(None), graph], strict=True):
        cells = " ".join(re.findall(r"(?m)^\| (`.*?`) \|", section))
        listed = set(re.findall(r"`([a-z_T]+)[(`]", cells)) - {"abs"}
        assert listed == {name for name in dir(instance) if not name.startswith("_")}


def test_the_tutorials_pass_is_short():
    assert len((ROOT / "examples/low_rank.py").read_text().splitlines()) < 40
