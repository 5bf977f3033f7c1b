"""Loops whose steps differ in shape, or that take none, against ONNX Runtime."""

import lamina
import numpy as np
import pytest
from lamina.frontend.onnx import bodies
from lamina.frontend.onnx.operators import loops
from onnx import parser
from onnx_graphs import assert_outputs_agree, run_onnxruntime
from sampling import sampled


def parse(text):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {text}')


def assert_agrees(model, *calls, run=None):
    for call in calls:
        feeds = {x.name: np.asarray(v) for x, v in zip(model.graph.input, call, strict=True)}
        actual = run(feeds) if run else lamina.interpret(model, feeds)
        assert_outputs_agree(actual, run_onnxruntime(model, feeds))


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("state", ["Neg(a)", "Concat<axis=0>(a, a)"])
def test_the_counter_and_the_condition_have_their_declared_ranks(state):
    model = parse(f"""g(int64 n, float[1] x) => (float[?] z, int64[?,1] y, bool[?,1] w) {{
        go = Constant<value=bool[1] {{1}}>()
        z, y, w = Loop(n, go, x) <body = b(int64[1] i, bool[1] c, float[?] a)
            => (bool[1] d, float[?] s, int64[1] o, bool[1] p) {{
            d = Identity(c)  s = {state}  o = Identity(i)  p = Identity(c) }}> }}""")
    assert_agrees(model, (3, ramp(1)), (0, ramp(1)))


READS_ROW_0 = """z, y = Loop(k, "", s) <body = b(int64 i, bool c, float[3] a)
    => (bool d, float[3] o, float[3] w) <int64 first = {0}> {
    d = Identity(c)  w = Gather(x, first)  o = Add(a, w) }>"""


def test_a_loop_over_no_rows_needs_no_row():
    model = parse(f"""g(float[n,3] x, float[3] s) => (float[3] z, float[?,3] y) {{
        h = Shape<end=1>(x)  k = Squeeze(h)  {READS_ROW_0} }}""")
    assert_agrees(model, (ramp(0, 3), ramp(3)), (ramp(2, 3), ramp(3)))
    assert_agrees(model, (ramp(0, 3), ramp(3)), run=lamina.compile(model, params={"n": 0}).run)


def test_a_count_from_data_may_skip_a_body_that_cannot_run():
    model = parse(f"""g(float[n,3] x, float[3] s, int64 k) => (float[3] z, float[?,3] y) {{
        {READS_ROW_0} }}""")
    assert_agrees(model, (ramp(0, 3), ramp(3), 0), (ramp(1, 3), ramp(3), 2))
    with pytest.raises(lamina.InputError, match="Gather: index 0 is out of range for an axis of 0"):
        lamina.interpret(model, {"x": ramp(0, 3), "s": ramp(3), "k": 1})


def test_an_inner_loop_may_take_no_steps():
    model = parse(f"""g(float[n,3] x, float[3] t, int64 k) => (float[3] v) <int64 two = {{2}}> {{
        v = Loop(two, "", t) <body = outer(int64 j, bool e, float[3] s) => (bool f, float[3] u) {{
            f = Identity(e)  {READS_ROW_0}  u = Neg(z) }}> }}""")
    assert_agrees(model, (ramp(0, 3), ramp(3), 0))


def until_told(step, limit='""', outputs="float[?] y", rows=""):
    """``step`` makes ``o`` from ``a``. The step with the number ``top`` is the last."""
    names = ", ".join(part.split()[-1] for part in outputs.split(", "))
    return parse(f"""g(float[n] x, int64 top, bool go) => ({outputs})
        <int64 most = {{5}}, int64[1] one = {{1}}, int64[1] end = {{99}}, int64[1] zero = {{0}}> {{
        {names} = Loop({limit}, go, x) <body = b(int64 i, bool c, float[?] a)
            => (bool d, float[?] o{rows}) {{ {step}  d = Less(i, top) }}> }}""")


GROWS = "s = ReduceMean(a)  t = Cos(s)  o = Concat<axis=0>(a, t)"


@pytest.mark.parametrize("limit", ['""', "most"])
def test_a_state_grows_until_the_data_say_stop(limit):
    model = until_told(GROWS, limit, "float[?] y, float[?,1] w", ", float[1] t")
    assert_agrees(model, *((ramp(2), top, True) for top in (0, 3, 15, 16)), (ramp(2), 3, False))


def test_one_compilation_serves_every_short_run(caplog, monkeypatch):
    monkeypatch.setattr(loops, "_FIRST_STEPS", 3)
    model = until_told(GROWS)
    with caplog.at_level("INFO", "lamina"):
        calls = ((ramp(n), top, True) for n, top in ((1, 0), (3, 1), (2, 2)))
        assert_agrees(model, *calls, run=lamina.compile(model).run)
    assert "variant" not in caplog.text


@pytest.mark.parametrize(
    "step",
    [
        "o = Concat<axis=0>(a, a)",
        "o = Slice(a, one, end)",
        "p = NonZero(a)  q = Squeeze(p, zero)  r = CastLike(q, a)  o = Concat<axis=0>(a, r)",
        "k = Constant<value=float[3] {4, 5, 6}>()  j = Unsqueeze(i, zero)  t = Gather(k, j)"
        "  o = Concat<axis=0>(a, t)",
    ],
    ids=["doubles", "shrinks", "measures", "later steps are invalid"],
)
def test_other_ways_to_change_shape(step):
    assert_agrees(until_told(step, "most"), (ramp(3), 0, True), (ramp(3), 2, True))


def test_a_sequence_grows_until_the_data_say_stop():
    model = parse("""g(float[2] x, int64 top) => (float[?,2] y) { e = SequenceEmpty()
        z, s = Loop("", "", x, e) <body = b(int64 i, bool c, float[2] a, seq(float[2]) q)
            => (bool d, float[2] o, seq(float[2]) r) {
            o = Cos(a)  r = SequenceInsert(q, o)  d = Less(i, top) }>
        y = ConcatFromSequence<axis=0, new_axis=1>(s) }""")
    assert_agrees(model, *((ramp(2), top) for top in (0, 4, 17)))


def test_the_limit_may_be_data_too():
    model = parse(f"""g(float[1] x, int64 top, int64 most) => (float[?] y) {{
        y = Loop(most, "", x) <body = b(int64 i, bool c, float[?] a) => (bool d, float[?] o) {{
            {GROWS}  d = Less(i, top) }}> }}""")
    module = lamina.import_model(model)
    calls = [(ramp(1), top, most) for top, most in ((9, 3), (2, 99))]
    assert_agrees(model, *calls, run=lambda feeds: lamina.interpret(module, feeds))
    assert_agrees(model, (ramp(1), 2, 0))


def test_a_state_grows_until_it_is_as_long_as_an_input():
    model = parse(f"""g(float[1] x, float[n] like) => (float[?] y) {{ n = Size(like)
        y = Loop("", "", x) <body = b(int64 i, bool c, float[?] a) => (bool d, float[?] o) {{
            {GROWS}  m = Size(o)  d = Less(m, n) }}> }}""")
    assert_agrees(model, (ramp(1), ramp(4)), (ramp(1), ramp(20)))


def test_unrolling_has_a_limit(monkeypatch):
    monkeypatch.setattr(bodies, "MOST_STEPS", 16)
    with pytest.raises(lamina.UnsupportedError, match="has more than 16 steps"):
        lamina.interpret(until_told(GROWS), {"x": ramp(1), "top": 16, "go": True})


def test_the_rows_are_the_random_numbers_that_decided_the_count():
    model = parse("""g(float[1] x) => (float[1] z, float[?,1] y) <float least = {0.3}> {
        z, y = Loop("", "", x) <body = b(int64 i, bool c, float[1] a)
            => (bool d, float[1] o, float[1] r) {
            r = RandomUniform<shape=[1]>()  o = Neg(a)  d = Greater(r, least) }> }""")
    compiled = lamina.compile(model)
    runs = [compiled(ramp(1))[1].ravel() for _ in range(6)]
    assert all((drawn[:-1] > 0.3).all() and drawn[-1] <= 0.3 for drawn in runs)
    assert len({drawn[0] for drawn in runs}) == 6


CHUNK = "j = Unsqueeze(i, zero)  f = Add(j, from)  l = Add(f, two)  p = Slice(x, f, l)"
CHUNKS = {
    "Loop": f"""y = Loop(k, "", s) <body = b(int64 i, bool c, float[1] a) => (bool d, float[1] o) {{
        d = Identity(c)  {CHUNK}  t = ReduceSum(p)  o = Add(a, t) }}>""",
    "If": f"""y = Loop(k, "", s) <body = b(int64 i, bool c, float[1] a) => (bool d, float[1] o) {{
        d = Less(i, k)  e = Less(a, most)  o = If(e) <
            then_branch = u() => (float[1] v) {{ {CHUNK}  t = ReduceSum(p)  v = Add(a, t) }},
            else_branch = w() => (float[1] z) {{ z = Neg(a) }}> }}>""",
    "Scan": f"""start = Squeeze(zero)  by = Constant<value_int=1>()  all = Range(start, k, by)
        y = Scan(s, all) <num_scan_inputs=1, body = b(float[1] a, int64 i) => (float[1] o) {{
        {CHUNK}  t = ReduceSum(p)  o = Add(a, t) }}>""",
}


@pytest.mark.parametrize("kind", sampled(CHUNKS, 3))
def test_a_slice_in_a_native_loop_may_pass_an_end(kind):
    model = parse(f"""g(float[n] x, int64[1] from, int64 k) => (float[1] y)
        <int64[1] zero = {{0}}, int64[1] two = {{2}}, float[1] s = {{0}}, float most = {{99}}> {{
        {CHUNKS[kind]} }}""")
    assert "nn.loop" in lamina.print_module(lamina.import_model(model))
    calls = [(ramp(5) + 1, [first], 3) for first in (0, -5, 2, -4, -6)]
    assert_agrees(model, *calls, (ramp(1) + 1, [0], 2))
    if kind == "If":
        assert_agrees(model, *calls[1:3], run=lamina.compile(model).run)
