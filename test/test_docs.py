"""The manual's examples run, its links lead somewhere, and its references are the code's."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import reference_pages
from sample_models import perceptron, rows, saved

ROOT = Path(__file__).parent.parent
MANUAL = sorted((ROOT / "docs").glob("*/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *MANUAL]
WITH_EXAMPLES = [
    "README.md",
    "docs/reference/api.md",
    "docs/guides/deployment.md",
    "docs/guides/extending.md",
    "docs/guides/cuda.md",
    "docs/internals/gpu-kernels.md",
    "docs/guides/gradients.md",
    "docs/guides/hlsl.md",
    "docs/guides/linalg.md",
    "docs/reference/options.md",
    "docs/guides/tensor-expressions.md",
    "docs/guides/rocm.md",
    "docs/reference/tools.md",
    "docs/guides/torch-compile.md",
    "docs/guides/training.md",
    "docs/guides/tuning.md",
    "docs/guides/tutorial.md",
]
QUICK = [
    "README.md",
    "docs/reference/api.md",
    "docs/reference/options.md",
    "docs/guides/tensor-expressions.md",
]
"""The others start many processes."""


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in WITH_EXAMPLES]
)
def test_examples_run(page, tmp_path, request):
    for name, device in {"cuda": "gpu", "gpu": "gpu", "hlsl": "hlsl", "rocm": "rocm"}.items():
        if name in page:
            request.getfixturevalue(device)
    saved(perceptron(), tmp_path)
    np.savez(tmp_path / "inputs.npz", **rows(3))
    np.save(tmp_path / "x.npy", rows(3)["x"])
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text = (ROOT / page).read_text()
    script = "\n".join(blocks(text, "python"))
    commands = re.findall(r"^lamina-.*", "".join(blocks(text, "sh")), re.MULTILINE)
    assert script or commands
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    how = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "check": True}
    subprocess.run([sys.executable, "-W", "error", "-c", script], **how)
    subprocess.run(["bash", "-eo", "pipefail", "-c", "\n".join(commands)], **how)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", reference_pages.PAGES)
def test_references_are_the_codes(name):
    is_current = (reference_pages.DOCS / name).read_text() == reference_pages.PAGES[name]()
    assert is_current, "run: python test/support/reference_pages.py"


def test_the_readme_lists_every_page():
    assert [x.name for x in MANUAL if f"({x.relative_to(ROOT)})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("name", ["low_rank.py", "low_rank.mlir"])
def test_the_tutorial_shows_its_files(name):
    text = (ROOT / "examples" / name).read_text()
    assert re.sub(r'^""".*\n\n', "", text) in (ROOT / "docs/guides/tutorial.md").read_text()
    assert len(text.splitlines()) < 40
