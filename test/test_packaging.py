import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import lamina
import pytest

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SOURCES = PROJECT["tool"]["pyright"]["include"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def source_files():
    found = (path for name in SOURCES for path in [ROOT / name, *(ROOT / name).rglob("*")])
    return {p.relative_to(ROOT) for p in found if p.is_file() and "__pycache__" not in p.parts}


@pytest.fixture
def checkout(tmp_path):
    """A copy, so that building leaves nothing in the real one."""
    ignored = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "some clone", ignore=ignored)


def assert_demo_runs(requirement, folder):
    subprocess.run([*PIP, "install", *OFFLINE, "--target", folder, requirement], check=True)

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(folder)}
        return subprocess.check_output(command, cwd=folder / "bin", env=environment, text=True)

    assert str(folder) in run(sys.executable, "-c", "import lamina; print(lamina.__file__)")
    assert run(folder / "bin" / "lamina-run", "--demo").count("agrees with the interpreter") == 2


def test_the_wheel_holds_the_source_and_runs(checkout, tmp_path):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, checkout], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == {f"lamina/{path}" for path in (*source_files(), "py.typed")}
    assert_demo_runs(wheel, tmp_path / "installed")


def test_a_git_url_installs(checkout, tmp_path):
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "all"]):
        subprocess.run([*git, *command], check=True)
    assert_demo_runs(f"git+{checkout.as_uri()}", tmp_path / "installed")


def test_every_public_name_loads():
    assert all(getattr(lamina, name).__doc__ for name in lamina.__all__)
    assert not hasattr(lamina, "no_such_name")
