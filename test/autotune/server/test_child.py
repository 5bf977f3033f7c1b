"""The limits on the server's jobs, with jobs that do nothing but test them."""

import asyncio

import pytest
from lamina.autotune.server.child import Child, Limits, RefusalError

JOBS = """
import os, sys, time
from lamina.autotune.server.child import serve_jobs

def do(job, seconds):
    print("noise")
    time.sleep(job.get("sleep", 0))
    bytearray(job.get("allocate", 0))
    if "abort" in job:
        os.abort()
    return os.getpid()

serve_jobs(do, sys.argv[1:])
"""


@pytest.fixture
def with_child(tmp_path, monkeypatch):
    (tmp_path / "jobs.py").write_text(JOBS)
    monkeypatch.syspath_prepend(tmp_path)

    def run(scenario, seconds=600):
        async def main():
            child = Child("jobs", Limits(1000, queue=2, seconds=seconds, memory_bytes=1 << 30))
            try:
                await scenario(child)
            finally:
                await child.close()

        asyncio.run(main())

    return run


@pytest.mark.parametrize(
    ("job", "reason"),
    [({"allocate": 2 << 30}, "out of memory"), ({"abort": True}, r"crashed, with signal 6")],
)
def test_a_failed_job_costs_only_its_child(job, reason, with_child):
    async def scenario(child):
        first = await child.result({})
        assert await child.result({}) == first
        with pytest.raises(RefusalError, match=reason):
            await child.result(job)
        assert await child.result({}) != first

    with_child(scenario)


def test_a_job_that_hangs_is_ended(with_child):
    async def scenario(child):
        with pytest.raises(RefusalError, match="took over 1 s"):
            await child.result({"sleep": 600})
        assert child._process is None

    with_child(scenario, seconds=1)


def test_the_queue_is_bounded(with_child):
    async def scenario(child):
        waiting = [child.submit({}), child.submit({})]
        with pytest.raises(RefusalError, match="the queue is full") as refusal:
            child.submit({})
        assert refusal.value.status == 503
        await asyncio.gather(*waiting)
        assert await child.result({})

    with_child(scenario)
