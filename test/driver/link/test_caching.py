"""The kernel cache and the model cache, as a user meets them."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import lamina
import numpy as np
import pytest
from sample_models import assert_close, perceptron, rows, saved

FEEDS = rows(3)
SCRIPT = """
import sys, numpy as np, lamina
{setup}
model = lamina.compile(sys.argv[1])
print(model.run({{"x": np.ones((3, 19), np.float32)}})[0].tobytes().hex())
print(sorted({{"xdsl", "onnx"}} & sys.modules.keys()))
"""


@pytest.fixture
def path(tmp_path, cache_dir):
    return saved(perceptron(), tmp_path / "model", external=True)


def compiled(path, **options):
    """A model that has been seen to give the right answer."""
    model = lamina.compile(path, **options)
    assert_close(model.run(FEEDS), lamina.interpret(path, FEEDS))
    return model


def start(path, setup=""):
    command = [sys.executable, "-c", SCRIPT.format(setup=setup), path]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def finish(process, path):
    """Checks the answer, and gives the parts of the compiler that the process imported."""
    result, imported = process.communicate()[0].splitlines()
    expected = lamina.interpret(path, {"x": np.ones((3, 19), np.float32)})
    assert_close([np.frombuffer(bytes.fromhex(result), np.float32).reshape(3, 7)], expected)
    return imported


def files_in(folder):
    return [file for file in folder.rglob("*") if file.is_file()]


def test_kernels_are_shared_between_models(cache_dir):
    cold = compiled(perceptron()).stats
    assert (cold.cache_hits, cold.cache_misses) == (0, cold.kernels)
    retrained = perceptron()
    retrained.graph.initializer[0].raw_data = np.linspace(-1, 1, 19 * 23, dtype="f").tobytes()
    warm = compiled(retrained).stats
    assert (warm.cache_hits, warm.cache_misses) == (cold.kernels, 0)


def test_a_warm_start_imports_no_compiler(path):
    compiled(path)
    assert finish(start(path), path) == "[]"


def test_a_cached_model_takes_new_run_settings_and_can_recompile(path, caplog):
    launches = compiled(path).stats.launches
    model = compiled(path, thread_num_per_node=1, min_log_level=1)
    assert "the whole model is in the cache" in caplog.text
    model.set_jit_config(lamina.JitConfig("O0"))
    assert model.stats.launches > launches


def test_options_and_params_are_part_of_the_key(path):
    fused = compiled(path)
    assert compiled(path, config=lamina.JitConfig("O0")).stats.launches > fused.stats.launches
    assert compiled(path, params="batch:3").inputs[0].shape == (3, 19)


@pytest.mark.parametrize("external", [False, True])
def test_changing_one_weight_changes_the_result(external, tmp_path, cache_dir):
    proto = perceptron()
    path = saved(proto, tmp_path, external=external)
    before = compiled(path).run(FEEDS)
    holder = tmp_path / "weights.bin" if external else path
    content, status = holder.read_bytes(), holder.stat()
    old = proto.graph.initializer[2].raw_data[:4]
    holder.write_bytes(content.replace(old, np.float32(9).tobytes()))
    os.utime(holder, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not np.array_equal(compiled(path).run(FEEDS), before)


def truncate(content):
    return content[: len(content) // 2]


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 4]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [truncate, flip_a_bit])
def test_a_damaged_cache_is_a_miss_and_heals(damage, path, cache_dir):
    compiled(path)
    for file in files_in(cache_dir):
        file.write_bytes(damage(file.read_bytes()))
    assert compiled(path).stats.cache_hits == 0
    assert compiled(path).stats.cache_misses == 0


def test_a_read_only_cache_still_serves(path, monkeypatch):
    """Permissions do not bind root, so the refusals are played by mocks."""
    compiled(path)
    real_open = Path.open

    def refuse(*args, **kwargs):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    def open_to_read(self, mode="r", *args, **kwargs):
        return real_open(self, mode, *args, **kwargs) if "r" in mode else refuse()

    monkeypatch.setattr(Path, "open", open_to_read)
    for name in ("utime", "unlink", "mkdir"):
        monkeypatch.setattr(os, name, refuse)
    assert compiled(path).stats.cache_misses == 0
    assert compiled(path, params="batch:3").stats.cache_misses > 0


def test_a_cache_folder_that_cannot_be_made(path, cache_dir):
    cache_dir.write_text("a file")
    assert compiled(path).stats.cache_hits == 0


LIMIT_FILES = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (700, 700))"


def test_writes_that_fail_half_way_as_on_a_full_disk(path, cache_dir):
    finish(start(path, f"sys.dont_write_bytecode = True; {LIMIT_FILES}"), path)
    assert not list(cache_dir.rglob("*.partial"))
    assert compiled(path).stats.cache_hits == 0


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".o", ".lamina"])
def test_a_process_killed_while_writing(suffix, path, cache_dir):
    die = f"""
import os, pathlib
def replace(self, target, real=pathlib.Path.replace):
    if target.suffix == {suffix!r}:
        os.truncate(self, 100)
        os.kill(os.getpid(), 9)
    return real(self, target)
pathlib.Path.replace = replace"""
    with start(path, die) as process:
        assert process.wait() == -signal.SIGKILL
    assert list(cache_dir.rglob("*.partial"))
    compiled(path)


@pytest.mark.slow
def test_eight_processes_at_once(path, cache_dir):
    for process in [start(path) for _ in range(8)]:
        finish(process, path)
    assert len(list(cache_dir.rglob("*.lamina"))) == 1
    assert compiled(path).stats.cache_misses == 0


def test_a_bound_of_zero_turns_the_cache_off(path, cache_dir, monkeypatch):
    monkeypatch.setenv("LAMINA_CACHE_MAX_MB", "0")
    compiled(path)
    assert not files_in(cache_dir)


IN_BACKGROUND = """
import time, lamina.driver.link.model_cache as cache
write, cache._LEAST_BACKGROUND_BYTES = cache.write_model, 0
cache.write_model = lambda *args, **keywords: (time.sleep(0.5), write(*args, **keywords))
"""


@pytest.mark.slow
def test_a_model_that_is_still_being_written_at_exit_is_cached(path):
    finish(start(path, IN_BACKGROUND), path)
    assert finish(start(path), path) == "[]"


@pytest.mark.slow
def test_a_second_compilation_waits_for_the_model_that_is_being_written(path):
    without_linker = "lamina.compile(sys.argv[1]); sys.modules['lamina.driver.link.program'] = None"
    finish(start(path, IN_BACKGROUND + without_linker), path)
