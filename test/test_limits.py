"""Input that is too large or is damaged gets a clear refusal."""

import subprocess
import sys

import lamina
import mutations
import numpy as np
import pytest
from lamina.runtime.system import memory
from lamina.runtime.system.topology import available_bytes
from onnx import helper
from onnx_graphs import OnnxGraph


def negation(shape):
    type = f"tensor<{'x'.join(map(str, shape))}xf32>"
    return (
        f"func.func @main(%x: {type}) -> {type} {{\n%y = nn.neg %x : {type}\nreturn %y : {type}\n}}"
    )


def test_the_highest_rank_runs():
    x = np.arange(6, dtype=np.float32).reshape([2, *[1] * 30, 3])
    np.testing.assert_array_equal(lamina.compile(negation(x.shape))(x), -x)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (negation([1] * 33), "2:1: nn.neg: a tensor may have up to 32 axes, got 33"),
        (negation([1 << 30, 1 << 30]), "2:1: nn.neg: a tensor may have up to 281,474,976,710,656"),
        ("module {" * 70 + "}" * 70, "regions nest more than 64 deep"),
        ("module {" * 5000 + "}" * 5000, "nested too deeply"),
        ('module attributes {a = "' + "never closed " * 50 + "} {}", "closing string literal"),
        ('module attributes {lamina.target = {features = "avx9"}} {}', "no feature 'avx9'"),
        ("module attributes {lamina.target = {l2_bytes = 0}} {}", "a cache must hold"),
    ],
    ids=["rank", "elements", "regions", "parser", "string", "feature", "cache"],
)
def test_text_is_refused(text, message):
    with pytest.raises(lamina.LaminaError, match=message):
        lamina.compile(text)


def calling_chain(depth, calls):
    """Each function calls the next ``calls`` times."""
    g, functions = OnnxGraph(), []
    model = g.model(g.add("F0", g.random_input(3), domain="my"))
    for level in range(depth):
        callee = (f"F{level + 1}", "my") if level < depth - 1 else ("Neg", "")
        nodes = [
            helper.make_node(callee[0], [f"v{n}"], [f"v{n + 1}"], domain=callee[1])
            for n in range(calls)
        ]
        functions.append(
            helper.make_function(
                "my", f"F{level}", ["v0"], [f"v{calls}"], nodes, model.opset_import
            )
        )
    model.functions.extend(functions)
    return model, g.feeds


def test_functions_nest_up_to_the_limit():
    model, feeds = calling_chain(32, 1)
    np.testing.assert_array_equal(lamina.interpret(model, feeds)[0], -feeds["x0"])
    with pytest.raises(lamina.UnsupportedError, match="nest more than 32 deep"):
        lamina.import_model(calling_chain(33, 1)[0])


def test_calls_that_multiply_are_counted_before_they_are_inlined():
    with pytest.raises(lamina.UnsupportedError, match="more than 1,000,000 nodes"):
        lamina.import_model(calling_chain(30, 3)[0])


@pytest.mark.parametrize("run", [lambda *x: lamina.compile(x[0]).run(x[1]), lamina.interpret])
def test_a_result_larger_than_the_free_memory(run, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 1 << 30)
    g = OnnxGraph()
    model = g.model(g.Add(g.random_input(30_000, 1), g.random_input(1, 20_000)))
    with pytest.raises(lamina.DeviceError, match=r"out of memory: it needs 2,4.* 1,073,741,824"):
        run(model, g.feeds)


def test_a_control_group_bounds_the_memory(tmp_path):
    files = {
        "proc/meminfo": "MemAvailable:  8000 kB\nSwapFree:  2 kB\n",
        "proc/self/cgroup": "0::/a/b\n",
        "sys/fs/cgroup/a/memory.max": "5000",
        "sys/fs/cgroup/a/b/memory.max": "max",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_bytes(tmp_path) == 5000 + 2048


@pytest.mark.parametrize(
    ("first", "count"), [(0, 10), pytest.param(10, 90, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("kind", mutations.KINDS)
def test_mutations_give_a_result_or_an_error(kind, first, count):
    command = [sys.executable, mutations.__file__, kind, str(first), str(count)]
    outcome = subprocess.run(command, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
