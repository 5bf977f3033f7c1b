"""A client takes only what it has checked, and compiles whatever the server does."""

import json
import socket
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import lamina
import pytest
from lamina.autotune import client
from lamina.autotune.machine import Machine
from lamina.autotune.protocol import TOKEN_VARIABLE, parse_address, token_for
from lamina.autotune.records import Budget, Record
from lamina.core.targets.cpu import CpuTarget
from lamina.errors import OptionError
from lamina.lowering.cpu.search_space.space import CpuSearchSpace
from tuning import PRODUCT, kernel_texts, only_space, records_in

SMALL = PRODUCT.format(m=13, k=24, n=40)


@pytest.fixture
def compile_against():
    """Compiles with a server that gives one answer to everything."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(self.server.answer)

    def compile(body, head="HTTP/1.0 200 OK"):
        server.answer = f"{head}\r\n\r\n{body}".encode()
        address = f"127.0.0.1:{server.server_port}"
        return kernel_texts(lamina.compile(SMALL, antares_codegen_server=address))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield compile
        server.shutdown()


def answer(**changes):
    space = only_space(SMALL)
    choice = space.encode((replace(space.start[0], unroll=2),))
    record = Record(Machine(CpuTarget.host()).name, space.subject, choice, 2, 1, Budget(1))
    return json.dumps([record.to_json() | changes])


def test_a_good_schedule_is_taken(compile_against):
    assert "unroll 2" in compile_against(answer())[0]


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"hardware": "sm_80"}, "it is for sm_80"),
        ({"subject": "another"}, "it is for another kernel"),
        ({"choice": ["#te.nest<axes [[0]]>"]}, "the schedule is not valid"),
        ({"choice": "import os"}, "not a tuning record"),
        ({"version": 2}, "upgrade Lamina"),
    ],
)
def test_a_bad_schedule_is_ignored(changes, warning, compile_against, caplog, cache_dir):
    assert compile_against(answer(**changes)) == kernel_texts(lamina.compile(SMALL))
    assert warning in caplog.text
    assert records_in(cache_dir) == []


def test_a_schedule_that_gives_wrong_outputs_is_ignored(compile_against, monkeypatch, caplog):
    def compile(space, schedule):
        code = right(space, schedule)
        return code if schedule == space.start else replace(code, tasks=0)

    right = CpuSearchSpace.compile
    monkeypatch.setattr(CpuSearchSpace, "compile", compile)
    assert compile_against(answer()) == kernel_texts(lamina.compile(SMALL))
    assert "it gives wrong outputs" in caplog.text


@pytest.mark.parametrize(
    ("head", "body"),
    [
        ("HTTP/1.0 200 OK", "<html>"),
        ("HTTP/1.0 200 OK", "{}"),
        ("HTTP/1.0 503 Busy", ""),
        ("?", ""),
    ],
)
def test_nonsense_draws_a_warning(head, body, compile_against, caplog):
    assert compile_against(body, head) == kernel_texts(lamina.compile(SMALL))
    assert "carrying on without the tuning server" in caplog.text


@pytest.mark.parametrize("listens", [False, True], ids=["refusing", "silent"])
def test_with_the_server_down_it_warns_once_and_tunes_here(listens, stopwatch, monkeypatch, caplog):
    monkeypatch.setattr(client, "FETCH_SECONDS", 0.05)
    untuned = kernel_texts(lamina.compile(SMALL))
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listens:
            held.listen()
        options = {"antares_codegen_server": f"127.0.0.1:{held.getsockname()[1]}"}
        assert kernel_texts(lamina.compile(SMALL, **options)) == untuned
        caplog.clear()
        model = lamina.compile(SMALL, kernel_tuning=True, kernel_tuning_steps=1, **options)
    assert kernel_texts(model) != untuned
    assert caplog.text.count("carrying on without the tuning server") == 1


def test_addresses():
    assert parse_address("tuner:1234") == parse_address("http://tuner:1234/") == ("tuner", 1234)
    assert parse_address("[::1]") == ("::1", 8880)
    for wrong in ("tuner:port", ":1234", "tuner:99999", "https://tuner", "tuner/path", "a@tuner"):
        with pytest.raises(OptionError, match="must be like host:8880"):
            parse_address(wrong)


def test_only_loopback_needs_no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    assert [token_for(host) for host in ("localhost", "127.0.0.1", "::1")] == [""] * 3
    for host in ("0.0.0.0", "::", "", "tuner", "127.0.0.1.example"):
        with pytest.raises(OptionError, match=f"{TOKEN_VARIABLE} must be set"):
            token_for(host)
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    assert token_for("tuner") == "secret"
