import logging
import subprocess
import sys
import time

import lamina
import pytest
from lamina.backends import kernel_workers
from lamina.backends.kernel_workers import Helpers
from lamina.backends.kernels import Job, anonymous_text, kernels_of
from lamina.core.targets.cpu import CpuTarget
from lamina.lowering.cpu.llvm import compile_kernel
from sample_models import perceptron


@pytest.fixture(autouse=True)
def _one_helper(monkeypatch):
    monkeypatch.setattr(kernel_workers, "KERNELS_PER_HELPER", 1)
    monkeypatch.setattr(kernel_workers, "usable_cores", lambda cpus: 2)


@pytest.fixture(scope="module")
def kernels():
    module = lamina.import_model(perceptron())
    lamina.run_pipeline(module, "lamina-plan", kernel_fusion_level=0, pattern_substitution=False)
    return {kernel.sym_name.data: kernel for kernel in kernels_of(module)}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_helper_gives_the_same_code_as_the_parent(kernels, caplog):
    caplog.set_level(logging.DEBUG, "lamina")
    target = CpuTarget.host()
    expected = {name: compile_kernel(kernel, target) for name, kernel in kernels.items()}

    def leave_it_to_the_helper(job):
        wait_until(lambda: caplog.text.count("compiled a kernel") >= len(kernels) - 1)
        return expected[job.key]

    jobs = [Job(name, anonymous_text(kernel)) for name, kernel in kernels.items()]
    with Helpers() as helpers:
        finished = list(helpers.run(jobs, target, True, leave_it_to_the_helper))
    assert {job.key: code for job, code in finished} == expected


def test_the_parent_does_what_a_helper_fails_to(monkeypatch):
    helpers, start = [], kernel_workers._start_helper
    monkeypatch.setattr(
        kernel_workers, "_start_helper", lambda *args: helpers.append(start(*args)) or helpers[0]
    )

    def outlast_the_helper(job):
        wait_until(lambda: helpers[0].poll() is not None)
        return job.key

    jobs = [Job(key, "not a kernel") for key in "abc"]
    with Helpers() as pool:
        codes = [code for _, code in pool.run(jobs, CpuTarget.host(), True, outlast_the_helper)]
    assert sorted(codes) == [*"abc"]


def test_a_helper_that_started_early_ends_with_a_failed_compilation(monkeypatch):
    helpers, start = [], kernel_workers._start_helper
    monkeypatch.setattr(
        kernel_workers, "_start_helper", lambda: helpers.append(start()) or helpers[0]
    )
    monkeypatch.setattr("lamina.passes.nn.fusion.fuse.FusePass.apply", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        lamina.compile(perceptron())
    assert [helper.poll() is None for helper in helpers] == [False]


@pytest.mark.slow
def test_a_script_needs_no_main_guard(tmp_path, cache_dir):
    script = tmp_path / "script.py"
    script.write_text(
        "import lamina, lamina.backends.kernel_workers as workers, lamina.tools.demo as demo\n"
        "print('started', flush=True)\n"
        "workers.KERNELS_PER_HELPER = 1\n"
        "lamina.compile(demo.transformer_block())\n"
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("started\n", "")
