"""How a function of memrefs and scalars is called, and what is refused."""

import pickle

import lamina
import numpy as np
import pytest
from lamina.runtime.system.memory import address_of
from lamina.tools import run
from mixed_programs import CASES, mlir

SCALE = mlir("""func.func @main(%a: M?, %b: M?, %by: f32) {
  %n = memref.dim %a, %c0 : M?
  affine.for %i = 0 to %n {
    %x = affine.load %b[%i] : M?
    %y = arith.mulf %x, %by : f32
    affine.store %y, %a[%i] : M? }
  return }""")


@pytest.fixture(scope="module")
def scale():
    return lamina.compile(SCALE)


def test_kernels_write_the_callers_own_memory(scale, monkeypatch):
    a, copies = np.zeros(4, "f"), []
    monkeypatch.setattr(np, "copyto", lambda to, source: copies.append(address_of(source)))
    assert scale(a, [1.0, 2.0, 3.0, 4.0], 2) is None
    assert not copies
    assert a.tolist() == [2, 4, 6, 8]
    assert scale.run({"a": a, "b": np.ones(4), "by": np.float16(3)}) == []
    assert a.tolist() == [3] * 4
    unpickled = pickle.loads(pickle.dumps(a))  # Its dtype is equal to float32, but another object.
    scale(unpickled, [1.0] * 4, 5)
    assert not copies
    assert unpickled.tolist() == [5] * 4


def test_a_strided_array_is_written_too(scale):
    whole = np.zeros(6, "f")
    scale(whole[::-2], np.broadcast_to(np.float32(2), 3), 1.5)
    assert whole.tolist() == [0, 3] * 3


def test_a_saved_model_writes_in_place(scale, tmp_path):
    scale.save(tmp_path / "scale.lamina")
    lamina.load(tmp_path / "scale.lamina")(a := np.zeros(2, "f"), np.ones(2, "f"), 5)
    assert a.tolist() == [5, 5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda x: (np.broadcast_to(x, 4), x + 1), "'a', so it cannot be read-only"),
        (lambda x: (x[:3], x[1:]), "cannot share memory with input 'b'"),
        (lambda x: (x, memoryview(x)), "cannot share memory with input 'b'"),
        (lambda x: (x.astype("d"), x), "must be float32, got float64"),
        (lambda x: (x.tolist(), x), "must be an array"),
        (lambda x: (x, np.ones(3, "f")), "4:5: affine.load: index 3 is out of range"),
    ],
)
def test_unsuitable_arrays_are_refused(scale, arguments, message):
    with pytest.raises(lamina.InputError, match=message):
        scale(*arguments(np.zeros(4, "f")), 2)


def test_params_bind_open_sizes():
    model = lamina.compile(SCALE, params={"a_dim0": 2, "b_dim0": 2})
    assert [x.shape for x in model.inputs] == [(2,), (2,), ()]
    model(a := np.zeros(2, "f"), np.ones(2, "f"), 3)
    assert a.tolist() == [3, 3]


@pytest.mark.slow
def test_arguments_may_name_their_dimensions():
    model = lamina.compile(SCALE.replace("xf32>, ", "xf32> {nn.shape = #nn.indices<[n]>}, "))
    assert [x.shape for x in model.inputs] == [("n",), ("n",), ()]
    model(a := np.zeros(2, "f"), np.ones(2, "f"), 3)
    assert a.tolist() == [3, 3]


@pytest.mark.slow
def test_params_bind_the_names_in_types():
    text, (x, m), _ = CASES["named_dimensions_inside_loops"]
    lamina.compile(text, params={"batch": 3})(x, m := m.copy())
    np.testing.assert_allclose(m, np.exp(x).sum(0), rtol=1e-6)


def test_extra_outputs_name_upstream_values():
    text = mlir("""func.func @main(%x: T?) -> T? {
      %n = arith.negf %x : T?
      %r = arith.addf %n, %x : T?
      return %r : T? }""")
    outputs = lamina.compile(text, extra_outputs="n")(np.ones(2, "f"))
    np.testing.assert_array_equal(outputs, [[0, 0], [-1, -1]])


def test_a_written_global_is_state():
    model = lamina.compile(
        mlir("""memref.global "private" @total : M = dense<1.0>
        func.func @main(%x: f32) -> f32 {
          %g = memref.get_global @total : M
          %old = memref.load %g[] : M
          %new = arith.addf %old, %x : f32
          memref.store %new, %g[] : M
          return %old : f32 }""")
    )
    assert [model(2), model(3), model(0)] == [1, 3, 6]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            '%no = arith.cmpi ult, %i, %c2 : index\ncf.assert %no, "too far"',
            "3:1: cf.assert: too far",
        ),
        ("%unused = memref.load %m[%i] : M2", "2:1: affine.load: index 2 is out of range"),
    ],
)
def test_a_kernel_without_results_still_runs(body, message):
    model = lamina.compile(mlir(f"func.func @main(%m: M2, %i: index) {{\n{body}\nreturn }}"))
    assert model(np.zeros(2, "f"), 1) is None
    with pytest.raises(lamina.InputError, match=message):
        model(np.zeros(2, "f"), 2)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("arith.addi %i, %c1 : index", "4:.* index 4 is out of range"),
        ("arith.addi %i, %by : index", "is out of range for an axis of 4"),
    ],
)
def test_an_index_in_an_expression_is_checked(index, message):
    text = mlir(f"""func.func @main(%a: T4, %by: index) -> T4 {{
      %g = tensor.generate {{ ^bb0(%i: index):
        %j = {index}
        %v = tensor.extract %a[%j] : T4
        tensor.yield %v : f32 }} : T4
      return %g : T4 }}""")
    with pytest.raises(lamina.InputError, match=message):
        lamina.compile(text)(np.zeros(4, "f"), -1)


def test_extents_that_disagree_are_an_error():
    model = lamina.compile(CASES["linalg_on_open_memrefs"].text)
    with pytest.raises(
        lamina.InputError, match=r"2:5: .*linalg.matmul needs one extent for axis 1"
    ):
        model(np.zeros((2, 2), "f"), np.zeros((2, 3), "f"), np.zeros((4, 2), "f"))


def test_the_tool_shows_saves_and_checks_what_is_written(tmp_path, capsys):
    (path := tmp_path / "turns.mlir").write_text(CASES["two_buffers_take_turns"].text)
    assert run.main([str(path), "--check", "--output", str(tmp_path / "out.npz")]) == 0
    assert capsys.readouterr().out.startswith("a: float32[4] = ")
    drawn = np.random.default_rng(0).normal(size=4).astype("f")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["a"], drawn * 8)


@pytest.mark.parametrize("options", [{"default_device": "hlsl"}, {"autodiff": True}])
def test_hlsl_and_gradients_have_no_loop_kernels(options):
    module = lamina.import_model(CASES["running_sum_by_inserts"].text)
    with pytest.raises(lamina.UnsupportedError, match=r"8:7: tensor.insert: .* a loop kernel"):
        lamina.run_pipeline(module, "lamina-simplify", **options)


def test_control_flow_on_tensors_needs_no_loop_kernel():
    text, (x, y, n), reference = CASES["control_flow_of_a_graph"]
    lamina.run_pipeline(
        module := lamina.import_model(text), "lamina-simplify", default_device="hlsl"
    )
    results = lamina.interpret(module, {"x": x, "y": y, "n": n})
    np.testing.assert_allclose(results, reference(x, y, n), rtol=1e-5)


def test_a_loop_on_tensors_has_a_gradient():
    text = mlir("""func.func @main(%x: T2) -> T2 {
      %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%t = %x) -> T2 {
        %u = arith.mulf %t, %x : T2
        scf.yield %u : T2 }
      return %r : T2 }""")
    _, gradient = lamina.interpret(lamina.grad(text, "x"), {"x": np.float32([2, 3])})
    assert gradient.tolist() == [12, 27]
