"""Loop kernels do on a GPU what the interpreter does."""

import re

import lamina
import numpy as np
import pytest
from gpu_loop_programs import PROGRAMS, TILED, assert_agrees, ptx_of
from lamina.runtime.gpu.array import to_device
from mixed_programs import CASES
from random_nests import random_nest
from sampling import sampled

pytestmark = pytest.mark.usefixtures("gpu")
slow = pytest.mark.slow


@pytest.mark.parametrize("name", sampled(list(PROGRAMS), 6))
def test_programs(name):
    assert_agrees(*PROGRAMS[name])


@slow
@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(
    "options",
    [{"device": "rocm"}, {"exc_mode": "no_sink", "num_stream": 2}, {"num_non_cpu": 2}],
    ids=str,
)
def test_programs_with_options(name, options):
    assert_agrees(*PROGRAMS[name], **options)


@slow
@pytest.mark.parametrize("seed", range(150))
def test_random_nests(seed):
    program = random_nest(seed)
    assert_agrees(program.text, program.arguments)


@slow
def test_dimensions_that_params_binds():
    assert_agrees(*PROGRAMS["buffers_that_swap"], params={"a_dim0": 200, "b_dim0": 200})


REFUSED = {
    "a_tensor_that_grows": "memref.alloc: on a GPU its size needs a bound",
    "branches_on_tensors": "memref.alloc: on a GPU its size needs a bound",
    "graph_control_inside_loops": "memref.alloc: on a GPU its memory cannot be passed",
    "main_calls_itself": "func.call: a GPU cannot call a recursive function",
    "recursion_with_constants": "func.call: a GPU cannot call a recursive function",
    "vectors_and_tensors": "vector.load: vectors are not supported on a GPU",
}


@slow
@pytest.mark.parametrize("name", [x for x in CASES if x not in REFUSED])
def test_mixes_of_tensors_and_loops(name):
    text, arguments, _ = CASES[name]
    names = re.findall(r"%(\w+):", text[text.index("@main(") :])
    assert_agrees(text, dict(zip(names, arguments, strict=False)), tolerance=1e-5)


@pytest.mark.parametrize("name", sampled(list(REFUSED), 3))
def test_what_a_gpu_cannot_do_is_refused_with_its_line(name):
    with pytest.raises(lamina.UnsupportedError, match=rf"<text>:\d+:\d+: {REFUSED[name]}"):
        lamina.compile(CASES[name].text, device="cuda")


def test_hlsl_has_no_loop_kernels():
    with pytest.raises(lamina.UnsupportedError, match=r"<text>:\d+:\d+: .* not run on HLSL"):
        module = lamina.import_model(CASES["running_sum_by_inserts"].text)
        lamina.run_pipeline(module, "lamina-simplify", default_device="hlsl")


FAILURES = [
    "%x = memref.load %a[%i] : memref<?xf32>",
    "%x = memref.subview %a[%i] [4] [1] : memref<?xf32> to memref<4xf32, strided<[1], offset: ?>>"
    " memref.store %y, %x[%one] : memref<4xf32, strided<[1], offset: ?>>",
    "scf.for %j = %i to %i step %i { memref.store %y, %a[%j] : memref<?xf32> }",
    '%no = arith.cmpi ne, %i, %i : index cf.assert %no, "100%d {} %lld"',
    # The first step fails in the second launch, and the second step would in the first.
    "scf.for %t = %zero to %two step %one { %k = arith.muli %t, %i : index"
    " scf.parallel (%j) = (%zero) to (%one) step (%one) { memref.store %y, %a[%k] : memref<?xf32> }"
    " memref.store %y, %a[%i] : memref<?xf32> }",
    "scf.for %t = %zero to %two step %i {"
    " scf.parallel (%j) = (%zero) to (%one) step (%one) { memref.store %y, %a[%j] : memref<?xf32> }"
    " }",
]


@pytest.mark.parametrize("line", sampled(FAILURES, 100))
def test_a_slip_gives_the_message_that_it_gives_on_the_cpu(line):
    text = f"""func.func @main(%a: memref<?xf32>, %i: index, %y: f32) {{
        %zero = arith.constant 0 : index %one = arith.constant 1 : index
        %two = arith.constant 2 : index
        {line}
        return }}"""
    messages = []
    for options in ({"polyhedral_scheduling": False}, {"device": "cuda"}):
        model = lamina.compile(text, **options)
        with pytest.raises(lamina.InputError, match=r"<text>:4:\d+: ") as caught:
            model(np.zeros(6, "f"), -1, 1.0)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
    if "assert" not in line:
        model(np.zeros(6, "f"), 1, 1.0)


def test_an_array_on_the_gpu_is_written_there():
    text, feeds = PROGRAMS["time_steps_from_a_scalar"]
    wanted, given = dict(feeds, a=feeds["a"].copy(), b=feeds["b"].copy()), to_device(feeds["a"])
    lamina.interpret(text, wanted)
    model = lamina.compile(text, device="cuda")
    model.run(dict(feeds, a=given, b=feeds["b"].copy()))
    np.testing.assert_array_equal(np.asarray(given), wanted["a"])
    with pytest.raises(lamina.InputError, match="cannot share memory with input"):
        model.run(dict(feeds, a=given, b=given))


@slow
def test_a_saved_model_keeps_its_messages_and_its_tiles(tmp_path):
    text, feeds = PROGRAMS["tiles_of_f16"]
    (model := lamina.compile(text, device="cuda")).save(tmp_path / "tiles.lamina")
    loaded = lamina.load(tmp_path / "tiles.lamina")
    np.testing.assert_array_equal(loaded.run(feeds), model.run(feeds))
    with pytest.raises(
        lamina.InputError, match=r"memref.load: index 1 is out of range for an axis"
    ):
        loaded(np.zeros((3, 1), "e"), np.zeros((1, 1), "e"))


@slow
def test_tiles_that_do_not_fit_in_shared_memory_are_an_error():
    model = lamina.compile(TILED.replace("TYPE", "f32"), device="cuda")
    with pytest.raises(lamina.InputError, match=r"need \d+ bytes of shared memory, and sm_\d+"):
        model(np.zeros((3, 2000), "f"), np.zeros((2000, 2000), "f"))


@pytest.mark.parametrize(
    ("type", "has_mma"), sampled([("f16", True), ("bf16", True), ("f32", False)], 3)
)
def test_products_of_narrow_tiles_use_the_tensor_cores(type, has_mma):
    ptx = ptx_of(TILED.replace("TYPE", type))
    assert (f"mma.sync.aligned.m16n8k16.row.col.f32.{type}" in ptx) == has_mma
    assert "st.shared" in ptx
    assert ".local" not in ptx
