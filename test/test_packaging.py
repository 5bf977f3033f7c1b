import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import lamina
import pytest

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SOURCES = PROJECT["tool"]["pyright"]["include"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile"]


def source_files():
    found = (path for name in SOURCES for path in [ROOT / name, *(ROOT / name).rglob("*")])
    return {p.relative_to(ROOT) for p in found if p.is_file() and "__pycache__" not in p.parts}


@pytest.fixture
def checkout(tmp_path):
    """A copy, so that building leaves nothing in the real one."""
    ignored = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "some clone", ignore=ignored)


def test_a_git_url_installs_the_source_and_runs(checkout, tmp_path):
    """pip builds a wheel from the clone, and installs that."""
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "all"]):
        subprocess.run([*git, *command], check=True)
    folder, url = tmp_path / "installed", f"git+{checkout.as_uri()}"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", folder, url], check=True)
    (record,) = folder.glob("*.dist-info/RECORD")
    names = {line.partition(",")[0] for line in record.read_text().splitlines()}
    installed = {name for name in names if ".dist-info/" not in name and "/bin/" not in name}
    assert installed == {f"lamina/{path}" for path in (*source_files(), "py.typed")}

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(folder)}
        return subprocess.check_output(command, cwd=folder / "bin", env=environment, text=True)

    assert str(folder) in run(sys.executable, "-c", "import lamina; print(lamina.__file__)")
    assert run(folder / "bin" / "lamina-run", "--demo").count("agrees with the interpreter") == 2


def test_every_public_name_loads():
    assert all(getattr(lamina, name).__doc__ for name in lamina.__all__)
    assert not hasattr(lamina, "no_such_name")
