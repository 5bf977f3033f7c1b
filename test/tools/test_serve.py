"""A real ``lamina-serve``, on a loopback port that it picks, with real clients."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import lamina
import llvmlite.binding as llvm
import pytest
from lamina.autotune.machine import Machine
from lamina.autotune.protocol import TOKEN_VARIABLE
from lamina.core.targets.cpu import CpuTarget
from lamina.runtime.gpu.cuda.nvrtc import compile_cuda
from lamina.runtime.system.jit import assemble
from lamina.tools.serve import main
from lamina.tools.server_jobs import do_job
from sample_models import assert_close, perceptron, rows
from tuning import PRODUCT, Stopwatch, kernel_texts, only_space, records_in

pytest.importorskip("aiohttp", reason="the server needs the extra 'serve'")

SMALL = PRODUCT.format(m=13, k=24, n=40)
JSON = {"Content-Type": "application/json"}
COMPUTE = (
    '- einstein_v2("output0[N, M] +=! input0[N, K] * input1[K, M]", input_dict={'
    '"input0": {"dtype": "float32", "shape": [4, 8]}, '
    '"input1": {"dtype": "float32", "shape": [8, 24]}})'
)
WILD_LOAD = """
te.kernel @kernel(%x: tensor<8xf32>) {
  %y = te.stage {
    %v = te.if nonnegative [6 - i0] {
      %far = te.load %x[i0 + 1000000000000000] : f32
      te.yield %far
    } {
      %near = te.load %x[i0] : f32
      te.yield %near
    } : f32
    te.yield %v
  } : tensor<8xf32>
  te.yield %y
}"""


@dataclass
class Served:
    port: int
    cache: Path

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def ask(self, method, route, body=None, headers=None):
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, route, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()


@contextmanager
def serving(cache, *flags, **environment):
    command = [sys.executable, "-c", "from lamina.tools.serve import main; exit(main())"]
    environment = os.environ | {"LAMINA_CACHE_DIR": str(cache), **environment}
    how = {"stdout": subprocess.PIPE, "text": True, "env": environment}
    with subprocess.Popen([*command, "--port", "0", *flags], **how) as server:
        try:
            port = re.search(r" on http://127\.0\.0\.1:(\d+)$", server.stdout.readline())[1]
            yield Served(int(port), cache)
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    cache = tmp_path_factory.mktemp("server")
    with serving(cache, "--max-request-kb", "32", LAMINA_GPU_SIMULATOR="0") as served:
        yield served


@pytest.fixture
def stopwatch(monkeypatch, cache_dir):
    return Stopwatch().install(monkeypatch)


@pytest.mark.slow
def test_two_clients_tune_at_once_and_a_third_gets_their_schedules(server, stopwatch, tmp_path):
    def client(name, source):
        script = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[1] / "support")!r})
import lamina, sample_models, tuning
from lamina.autotune.benchmark import KernelBenchmark
del KernelBenchmark.seconds
model = lamina.compile({source}, kernel_tuning=True, kernel_tuning_steps=2,
                       kernel_selection=False, antares_codegen_server={server.address!r})
print(tuning.kernel_texts(model))"""
        environment = os.environ | {"LAMINA_CACHE_DIR": str(tmp_path / name)}
        return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)

    with ThreadPoolExecutor() as pool:
        theirs = list(pool.map(client, "ab", ["sample_models.perceptron()", repr(SMALL)]))
    kept = records_in(tmp_path / "a") + records_in(tmp_path / "b")
    assert kept and all(record in records_in(server.cache) for record in kept)

    options = {"kernel_selection": False, "antares_codegen_server": server.address}
    models = [lamina.compile(source, **options) for source in (perceptron(), SMALL)]
    assert [f"{kernel_texts(model)}\n" for model in models] == theirs
    assert len(records_in(tmp_path / "cache")) == len(kept)
    assert not stopwatch.timed
    assert_close(models[0].run(rows(5)), lamina.interpret(perceptron(), rows(5)))


def test_a_fetched_schedule_is_used_and_kept(server, stopwatch, monkeypatch):
    source = PRODUCT.format(m=7, k=16, n=24)
    untuned = kernel_texts(lamina.compile(source))
    with monkeypatch.context() as patch:
        patch.setenv("LAMINA_CACHE_DIR", str(server.cache))
        tuned = kernel_texts(lamina.compile(source, kernel_tuning=True, kernel_tuning_steps=1))
    assert kernel_texts(lamina.compile(source)) == untuned != tuned
    assert kernel_texts(lamina.compile(source, antares_codegen_server=server.address)) == tuned
    assert kernel_texts(lamina.compile(source)) == tuned


def test_a_client_with_other_hardware_tunes_for_itself(server, stopwatch, caplog):
    options = {"kernel_tuning": True, "kernel_tuning_steps": 1, "thread_num_per_node": 999}
    stopwatch.rule = lambda *_: 1.0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "lamina.autotune.benchmark.KernelBenchmark.is_right", lambda *_: True
        )  # No 999 threads.
        lamina.run_pipeline(
            lamina.import_model(SMALL),
            "lamina-schedule",
            antares_codegen_server=server.address,
            **options,
        )
    assert re.search(r"409 this server measures \S+, not \S+-999threads", caplog.text)
    assert stopwatch.timed


def test_antares_request_gives_llvm_and_queues_trials(server):
    status, source = server.ask("GET", "/", headers={"COMPUTE_V1": COMPUTE})
    assert status == 200
    assert assemble(source, CpuTarget.host())
    assert any(x.name.startswith("lamina_") for x in llvm.parse_assembly(source).functions)

    known = len(records_in(server.cache))
    status, text = server.ask("GET", "/", headers={"COMPUTE_V1": COMPUTE, "STEP": "2"})
    assert (status, text) == (200, "[Async Task Has Been Put in Background ..]\n")
    server.ask("POST", "/v1/tune", "{}", JSON)  # It waits its turn behind the trials.
    assert len(records_in(server.cache)) == known + 1


def test_a_job_for_a_gpu_gives_each_kernel_with_its_launch():
    source = do_job({"antares": COMPUTE, "device": "cuda", "steps": 0}, seconds=10)
    assert source.count("// [thread_extent] threadIdx.x = ") == source.count("__global__") == 1


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="it needs curl")
def test_curl_gets_cuda_that_compiles_with_the_token_only(tmp_path, monkeypatch, caplog):
    def curl(*flags):
        command = ["curl", "-s", "--noproxy", "*", "-H", f"COMPUTE_V1: {COMPUTE}", *flags]
        return subprocess.check_output([*command, served.address], text=True)

    with serving(tmp_path / "server", "--device", "cuda", **{TOKEN_VARIABLE: "secret"}) as served:
        source = curl("-H", "Authorization: Bearer secret")
        assert "// [thread_extent] threadIdx.x = " in source
        assert compile_cuda(source, "sm_80").cubin
        assert curl().startswith("[ERROR] the request needs the server's LAMINA_SERVE_TOKEN")
        assert curl("-H", "Authorization: Bearer sécret").startswith("[ERROR]")
        for token, is_refused in [("wrong", True), ("secret", False)]:
            caplog.clear()
            monkeypatch.setenv(TOKEN_VARIABLE, token)
            lamina.compile(SMALL, antares_codegen_server=served.address)
            assert ("401" in caplog.text) == is_refused


def job(**changes):
    space, budget = only_space(SMALL), {"steps": 1, "seconds": 0}
    machine = Machine(CpuTarget.host())
    request = {
        "hardware": machine.name,
        "threads": machine.threads,
        "kernel": space.expressions,
        "schedule": space.encode(space.start),
        "usage": {"sizes": [{}], "weights": [], "other_bytes": 0},
        "budget": budget,
        "share": budget,
    }
    return json.dumps(request | changes)


def test_bad_requests_get_errors_and_the_server_goes_on(server, tmp_path):
    marker = tmp_path / "evaluated"
    scalar = ["#te.nest<axes [[0]] tile [1] loops [[0, 1]]>"]
    posts = [
        ("/v1/tune", "{", 400, "not JSON"),
        ("/v1/tune", "[" * 9000, 400, "not JSON"),
        ("/v1/tune", "[]", 400, "JSON object"),
        ("/v1/tune", '{"kernel": 1}', 400, "expected hardware"),
        ("/v1/tune", job(usage={}), 400, "expected a usage"),
        ("/v1/tune", job(share={"steps": -1, "seconds": 0}), 400, "expected a budget"),
        ("/v1/tune", job(kernel="te.kernel @"), 422, "kernel:1:"),
        ("/v1/tune", job(kernel=SMALL), 422, "one te.kernel"),
        ("/v1/tune", job(kernel='weight("file", 0, "")'), 422, "cannot refer to a file"),
        ("/v1/tune", job(schedule=scalar), 422, "schedule is not valid"),
        ("/v1/tune", job(kernel=WILD_LOAD, schedule=scalar), 422, "crashed, with signal"),
        ("/v1/tune", job(kernel=" " * 40_000), 413, "size"),
        ("/v1/records", '{"hardware": "../models", "keys": []}', 400, "hardware"),
        ("/v1/records", '{"hardware": "cpu", "keys": ["../x"]}', 400, "keys"),
        ("/v2/absent", "{}", 404, "Not Found"),
    ]
    gets = [
        ({}, 400, "COMPUTE_V1 is missing"),
        ({"COMPUTE_V1": "- einstein_v2("}, 422, "must be like"),
        ({"COMPUTE_V1": f"- einstein_v2(open('{marker}', 'w'), input_dict={{}})"}, 422, "like"),
        ({"COMPUTE_V1": COMPUTE.replace("input1[K", "absent[K")}, 422, "absent"),
        ({"COMPUTE_V1": COMPUTE, "STEP": "many"}, 400, "STEP must be"),
        ({"COMPUTE_V1": "x" * 40_000}, 431, "longer than"),
    ]
    answers = [(server.ask("POST", x, body, JSON), *wanted) for x, body, *wanted in posts]
    answers += [(server.ask("GET", "/", headers=x), *wanted) for x, *wanted in gets]
    answers.append((server.ask("POST", "/v1/tune", job()), 415, "application/json"))
    for (status, text), wanted, reason in answers:
        assert (status, text[:8], reason in text) == (wanted, "[ERROR] ", True), text
    assert not marker.exists()

    with socket.create_connection(("127.0.0.1", server.port)) as raw:
        raw.sendall(b"\x00 not HTTP\r\n\r\n")
        assert b" 400 " in raw.recv(100)
    status, text = server.ask("POST", "/v1/tune", job(), JSON)
    assert (status, json.loads(text)["version"]) == (200, 1)


def test_a_port_that_is_taken(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["--port", str(port := taken.getsockname()[1])]) == 1
    assert f"error: cannot listen on 127.0.0.1:{port}" in capsys.readouterr().err
