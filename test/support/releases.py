"""Runs scripts on a released Lamina, out of the repository's history."""

import os
import subprocess
import sys
from pathlib import Path

FIRST, SECOND = "51dfb74", "65a1f1a"


def run_release(commit, folder, script, *arguments):
    (package := folder / "release" / "lamina").mkdir(parents=True)
    archive = subprocess.check_output(["git", "-C", Path(__file__).parents[2], "archive", commit])
    subprocess.run(["tar", "-x", "-C", package], input=archive, check=True)
    start = f"import sys, lamina; assert lamina.__path__ == [{str(package)!r}]"
    command = [sys.executable, "-c", f"{start}\n{script}", *arguments]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": package.parent}, cwd=folder, check=True)
