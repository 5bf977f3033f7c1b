"""The manual's examples run, its links lead somewhere, and its table of options is the code's."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lamina.driver.options import DECLARATIONS
from lamina.tools.command_line import format_value
from sample_models import perceptron, rows, saved

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [
    "README.md",
    "docs/api.md",
    "docs/deployment.md",
    "docs/extending.md",
    "docs/gpu-runtime.md",
    "docs/gpu.md",
    "docs/gradients.md",
    "docs/hlsl.md",
    "docs/options.md",
    "docs/tensor-expressions.md",
    "docs/rocm.md",
    "docs/tools.md",
    "docs/training.md",
    "docs/tuning.md",
]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples_run(page, tmp_path, request):
    for device in ("gpu", "hlsl", "rocm"):
        if device in page:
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


def option_row(declared):
    flags = ", ".join(f"`-{name}`" for name in declared.flag_names)
    return f"| `{declared.name}` | {flags} | {format_value(declared.default)} | {declared.help} |"


def test_the_table_of_options():
    table = "\n".join(map(option_row, DECLARATIONS.values()))
    assert table in (ROOT / "docs/options.md").read_text(), f"The table must be:\n{table}"
