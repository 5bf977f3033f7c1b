import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCH = Path(__file__).parents[2] / "bench"


@pytest.mark.slow
def test_a_benchmark_runs_beside_its_peer(tmp_path):
    flags = [
        "--peers",
        "onnxruntime",
        "--rounds",
        "2",
        "--seconds",
        "0.01",
        "--option",
        "cse=false",
    ]
    command = [sys.executable, BENCH / "run.py", "one-operator", *flags, "--json", tmp_path / "all"]
    command += ["--busy", "--chart", tmp_path / "chart.svg", "-O2", "-O3"]
    table = subprocess.check_output(command, text=True)
    assert "| one-operator |" in table and "| one-operator -O3 |" in table
    chart = (tmp_path / "chart.svg").read_text()
    assert chart.count(">one-operator</text>") == 2 and ">float32</text>" in chart
    results = json.loads((tmp_path / "all").read_text())["one-operator"]
    assert list(results) == ["lamina", "onnxruntime"]
    assert all(len(result["rounds"]) == 2 and result["error"] == 0 for result in results.values())
