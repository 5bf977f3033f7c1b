import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from lamina import InputError
from lamina.core.targets.cpu import CpuTarget
from lamina.runtime.cpu.pool import pool_source
from lamina.runtime.system.jit import assemble
from lamina.runtime.system.topology import allowed_cpus, cpus_by_node
from native_programs import chain_model, check_chain, watched_model

NOTHING = np.zeros(0, np.int64)


@pytest.mark.parametrize("mode", ["sink", "no_sink"])
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_launch_sees_all_of_the_last_one(threads, mode):
    model = chain_model(50, thread_num_per_node=threads, exc_mode=mode)
    for n in (0, 1, 2, 3, 5, 64, 1001):
        check_chain(model, n)


@pytest.mark.parametrize("threads", [1, 3])
def test_every_task_of_every_launch_runs_once(threads):
    done = []
    steps = [[5], [0], [1], [3, 0, 1, 40], [0, 0], [200]]
    model = watched_model(
        lambda launch, first, last: done.extend((launch, task) for task in range(first, last)),
        *steps,
        thread_num_per_node=threads,
    )
    model(NOTHING)
    counts = [tasks for step in steps for tasks in step]
    assert sorted(done) == [(n, task) for n, tasks in enumerate(counts) for task in range(tasks)]


def test_launches_of_one_step_run_at_once():
    both_running = threading.Barrier(2, timeout=30)
    model = watched_model(lambda *_: both_running.wait(), [1, 1], thread_num_per_node=2)
    model(NOTHING)
    assert not both_running.broken


@pytest.mark.parametrize("stuck_task", [0, 4])
def test_the_tasks_of_a_stuck_thread_are_stolen(stuck_task):
    others, all_others_done = set(), threading.Event()

    def on_tasks(launch, first, last):
        if first == stuck_task:
            others.add(all_others_done.wait(30) and "released")
        else:
            others.update(range(first, last))
            if len(others) == 7:
                all_others_done.set()

    watched_model(on_tasks, [8], thread_num_per_node=2)(NOTHING)
    assert "released" in others


def test_launches_of_one_task_start_no_worker():
    before, threads = threading.active_count(), set()
    model = watched_model(
        lambda *_: threads.add(threading.get_ident()), [1], [1], thread_num_per_node=7
    )
    model(NOTHING)
    assert (threads, threading.active_count()) == ({threading.get_ident()}, before)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux pins threads")
def test_each_node_has_its_own_pinned_workers():
    all_running, seen = threading.Barrier(4, timeout=30), {}

    def on_tasks(launch, first, last):
        seen[first] = sorted(os.sched_getaffinity(0))
        all_running.wait()

    watched_model(on_tasks, [4], numa_node_num=2, thread_num_per_node=2)(NOTHING)
    first, second = cpus_by_node(allowed_cpus(), 2)
    assert seen == {0: allowed_cpus(), 1: first, 2: second, 3: second}


@pytest.mark.parametrize("mode", ["sink", "no_sink"])
def test_a_failure_names_its_launch_and_leaves_the_model_usable(mode):
    model = chain_model(4, thread_num_per_node=3, exc_mode=mode)
    for position in range(0, 100, 9):
        x = np.arange(100)
        x[position] = -5
        with pytest.raises(
            InputError, match="node 'layer0': index -5 is out of range for an axis of 100"
        ):
            model(x)
        check_chain(model, 100)


@pytest.mark.parametrize("callers", [4, 12])  # Twelve are more than the pool has boards for.
def test_threads_share_two_models(callers):
    models = [chain_model(40, thread_num_per_node=3), chain_model(6, 5, thread_num_per_node=3)]

    def call(seed):
        for turn in range(40):
            check_chain(models[turn % 2], 500 + 37 * (seed % 5), seed)

    with ThreadPoolExecutor(callers) as executor:
        list(executor.map(call, range(callers)))


def run_script(script):
    path = {"PYTHONPATH": str(Path(__file__).parents[2] / "support")}
    prelude = "import os, threading, time\nfrom native_programs import *\n"
    command = [sys.executable, "-W", "ignore", "-c", prelude + script]
    done = subprocess.run(
        command, env=os.environ | path, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_child_forked_during_a_call_gets_workers_and_outputs_of_its_own():
    script = """
model = chain_model(20, 64, thread_num_per_node=2)
def keep_busy():
    while True:
        check_chain(model, 20_000)
threading.Thread(target=keep_busy, daemon=True).start()
kept = model(np.zeros(20_000, np.int64))
for _ in range(5):
    if (child := os.fork()) == 0:
        check_chain(model, 20_000, seed=1)
        kept[:] = -1
        os._exit(threading.active_count())
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), kept.min())
"""
    assert run_script(script).splitlines() == ["2 140"] * 5


def test_an_idle_model_uses_no_cpu():
    script = """
model = chain_model(thread_num_per_node=4)
check_chain(model, 1000)
time.sleep(0.3)
before = time.process_time()
time.sleep(0.5)
print(time.process_time() - before)
check_chain(model, 1000)
"""
    assert float(run_script(script)) < 0.01


def test_the_pool_compiles_for_aarch64():
    target = CpuTarget.named("neoverse-n1")
    assert b"lamina_run_job" in assemble(pool_source(target), target)
