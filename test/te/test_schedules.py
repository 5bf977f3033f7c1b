"""Steps by hand give the schedule that they say, the right result, or an error that names them."""

import itertools
import re
from contextlib import suppress

import lamina
import numpy as np
import pytest
from formula_checks import arrays, built, convolution, layer_norm, matmul
from hypothesis import given, settings
from hypothesis import strategies as st
from lamina import InvalidModelError, te
from lamina.te.scheduling.loops import IllegalStepError

BLOCK, THREAD = (te.thread_axis(f"{level}Idx.x") for level in ("block", "thread"))


def schedules_of(schedule, args, target="llvm -mcpu=haswell"):
    """The text of each stage's schedule, as the loops are made from it."""
    found = []

    def look(module):
        found.extend(
            re.findall(r"#(?:te\.nest|simt\.schedule)<(.*?)>", lamina.print_module(module))
        )

    with lamina.build_config(add_lower_pass=[(2, look)]):
        lamina.lower(schedule, args, target=target)
    return found


def register_tiles(stage, i, j, k):
    io, jo, ii, ji = stage.tile(i, j, 3, 16)
    ko, ki = stage.split(k, 4)
    stage.reorder(jo, io, ko, ki, ii, ji)
    stage.parallel(jo), stage.unroll(ki), stage.unroll(ii), stage.vectorize(ji)


def sum_in_parts(stage, i, j, k):
    io, jo, ii, ji = stage.tile(i, j, 5, 8)
    ko, ki = stage.split(k, 8)
    stage.reorder(ko, ii, ki, ji)
    stage.vectorize(ji), stage.parallel(stage.fuse(io, jo))


def flat(stage, i, j, k):
    outer, _ = stage.split(stage.fuse(i, j), nparts=4)
    stage.parallel(outer), stage.vectorize(k)


CPU = {
    register_tiles: "axes [[0], [1]] tile [3, 16] loops [[1, 1], [0, 1]] "
    "parallel 1 lanes 8 unroll 4 exact 1",
    sum_in_parts: "axes [[0], [1]] tile [1, 8] loops [[0, 5], [1, 1], [0, 1]] "
    "parallel 2 lanes 8 hoisted [2] exact 1",
    flat: "axes [[0, 1]] tile [1] loops [[0, 121], [0, 1]] parallel 1 lanes 8 across 2 exact 1",
}


@pytest.mark.parametrize("steps", CPU, ids=lambda steps: steps.__name__)
def test_steps_become_a_nest(steps):
    a, b, c = matmul()
    schedule = te.create_schedule(c.op)
    steps(schedule[c], *c.op.axis, *c.op.reduce_axis)
    assert schedules_of(schedule, [a, b, c]) == [CPU[steps]]
    built(schedule, [a, b], [c], arrays(a, b))


def loop_nests(schedule, args):
    """The trips of the loops around each multiplication in the generated code, outermost first."""

    def trips(op):
        outer = trips(op.parent_op()) if op.parent_op() else ()
        return (*outer, op.ub.owner.value.value.data) if op.name == "scf.for" else outer

    module = lamina.lower(schedule, args, target="llvm -mcpu=haswell", simple_mode=True)
    return [trips(op) for op in module.walk() if op.name == "simd.muladd"]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_each_order_of_loops_is_the_one_that_runs(order):
    a, b, c = matmul(rows=13, depth=22, columns=37)
    schedule, axes = te.create_schedule(c.op), [*c.op.axis, *c.op.reduce_axis]
    schedule[c].reorder(*(axes[n] for n in order))
    assert loop_nests(schedule, [a, b, c]) == [tuple((13, 37, 22)[n] for n in order)]
    built(schedule, [a, b], [c], arrays(a, b))


def test_an_unrolled_loop_holds_copies_of_what_is_inside_it():
    def nests(inside_reduction):
        a, b, c = matmul(rows=12, depth=9, columns=5)
        schedule, (i, j), (k,) = te.create_schedule(c.op), c.op.axis, c.op.reduce_axis
        (io, ii), (ko, ki) = schedule[c].split(i, 2), schedule[c].split(k, 4)
        schedule[c].reorder(io, j, *((ko, ki, ii) if inside_reduction else (ii, ko, ki)))
        schedule[c].unroll(ii), schedule[c].unroll(ki)
        built(schedule, [a, b], [c], arrays(a, b))
        module = lamina.lower(schedule, [a, b, c], simple_mode=True)
        return sum(op.name == "scf.for" for op in module.walk()), loop_nests(schedule, [a, b, c])

    (jammed, first), (copied, second) = nests(True), nests(False)
    assert (jammed, copied) == (3, 4)
    assert sorted(first) == sorted(second) == [(6, 5)] * 2 + [(6, 5, 2)] * 8


def dense_layer(rows=13, depth=22, dtype="float32"):
    x, w = te.placeholder((rows, depth), dtype, "x"), te.placeholder((depth, 11), dtype, "w")
    k = te.reduce_axis((0, depth), "k")
    y = te.compute(
        (rows, 11), lambda i, j: te.maximum(te.sum(x[i, k] * w[k, j], axis=k), w[0, j] * 0), "y"
    )
    return x, w, y


def test_a_hoisted_reduction_serves_every_size():
    a, b, c = matmul(te.var("m"), te.var("depth"), te.var("n"))
    schedule, (i, j), (k,) = te.create_schedule(c.op), c.op.axis, c.op.reduce_axis
    io, ii = schedule[c].split(i, 3)
    schedule[c].reorder(k, io, j, ii), schedule[c].unroll(ii)
    kernel = built(schedule, [a, b], [c], arrays(a, b, m=7, depth=9, n=5))
    A, B, C = arrays(a, b, c, m=1, depth=0, n=3)
    kernel(A, B, C)
    assert C.tolist() == [[0, 0, 0]]


def test_hoisted_totals_of_halves_are_rounded_once():
    x, k = te.placeholder((3000, 2), "float16"), te.reduce_axis((0, 3000))
    total = te.compute((2,), lambda j: te.sum(x[k, j], axis=k))
    schedule, found = te.create_schedule(total.op), np.zeros(2, np.float16)
    schedule[total].reorder(k, *total.op.axis)
    lamina.build(schedule, [x, total])(np.ones((3000, 2), np.float16), found)
    assert found.tolist() == [3000, 3000]


PACKED = """\
parallel for j.outer in range(2):
  for k.outer in range(3):
    for i0 in needed(range(22)):
      for i1 in needed(range(11)):
        w.local[i0, i1] = w[i0, i1]
    for i in range(13):
      for k.inner in range(8):
        vectorized for j.inner in range(8):
          y.total[i, j] += x[i, k] * w.local[k, j]
  for i in range(13):
    vectorized for j.inner in range(8):
      y[i, j] = max(y.total[i, j], w.local[0, j] * 0.0)"""


def test_a_cached_operand_is_packed_inside_the_reduction():
    x, w, y = dense_layer()
    schedule, (i, j), (k,) = te.create_schedule(y.op), y.op.axis, y.op.reduce_axis
    panel = schedule.cache_read(w, "local", [y])
    (jo, ji), (ko, ki) = schedule[y].split(j, 8), schedule[y].split(k, 8)
    schedule[y].reorder(jo, ko, i, ki, ji), schedule[y].parallel(jo), schedule[y].vectorize(ji)
    schedule[panel].compute_at(schedule[y], ko)
    assert str(schedule) == PACKED
    assert "at [1, 2]" in schedules_of(schedule, [x, w, y])[0]
    assert built(schedule, [x, w], [y], arrays(x, w)).model.stats.launches == 1
    assert y.op.input_tensors == [x, w]


def test_a_cached_result_is_computed_a_tile_at_a_time():
    a, b, c = matmul(rows=12, depth=22, columns=10)
    schedule = te.create_schedule(c.op)
    cache = schedule.cache_write(c, "local")
    _, jo, _, _ = schedule[c].tile(*schedule[c].op.axis, 4, 5)
    schedule[cache].compute_at(schedule[c], jo)
    schedule[cache].reorder(*schedule[cache].op.reduce_axis, *schedule[cache].op.axis)
    assert loop_nests(schedule, [a, b, c]) == [(3, 2, 22, 4, 5)]
    assert built(schedule, [a, b], [c], arrays(a, b)).model.stats.launches == 1


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize(("depth", "piece", "place"), [(22, 0, 0), (te.var("depth"), 1, -1)])
def test_rfactor_makes_a_loop_of_the_reduction_an_axis(depth, piece, place, target, request):
    if target == "cuda":
        request.getfixturevalue("gpu")
    x, w, y = dense_layer(depth=depth)
    schedule = te.create_schedule(y.op)
    parts = schedule.rfactor(y, schedule[y].split(y.op.reduce_axis[0], 4)[piece], place)
    assert parts.shape == ((6, 13, 11) if place == 0 else (13, 11, 4))
    assert schedule[y].op.input_tensors == [parts, w]
    if target == "cpu":
        schedule[parts].parallel(parts.op.axis[0])
    else:
        schedule[y].bind(schedule[y].fuse(*y.op.axis), BLOCK)
        schedule[y].bind(schedule[y].split(schedule[y].op.reduce_axis[0], nparts=2)[0], THREAD)
    kernel = built(schedule, [x, w], [y], arrays(x, w, depth=22), target)
    assert kernel.model.stats.launches == 2


def test_steps_serve_every_size_of_an_open_extent():
    a, b, c = matmul(te.var("m"), te.var("depth"), te.var("n"))
    schedule = te.create_schedule(c.op)
    register_tiles(schedule[c], *c.op.axis, *c.op.reduce_axis)
    kernel = built(schedule, [a, b], [c], arrays(a, b, m=7, depth=9, n=35))
    A, B, C = arrays(a, b, c, m=1, depth=0, n=3)
    kernel(A, B, C)
    assert C.tolist() == [[0, 0, 0]]


def test_a_refused_tile_leaves_the_default_schedule():
    a, b, c = matmul()
    schedule = te.create_schedule(c.op)
    default = schedules_of(schedule, [a, b, c])
    with pytest.raises(IllegalStepError):
        schedule[c].tile(*c.op.axis, 2, -1)
    assert schedules_of(schedule, [a, b, c]) == default


def test_each_stage_at_the_top_level_is_a_kernel():
    x, gain, y = layer_norm()
    assert (
        built(te.create_schedule(y.op), [x, gain], [y], arrays(x, gain)).model.stats.launches == 5
    )


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_placed_stages_share_a_kernel(target, request):
    x, gain, y = layer_norm()
    schedule = te.create_schedule(y.op)
    _, mean, centred, variance, scale, _, last = schedule.stages
    rows, _ = last.split(y.op.axis[0], 4)
    centred.compute_inline(), scale.compute_inline()
    mean.compute_at(last, rows), variance.compute_at(last, rows)
    if target == "cuda":
        request.getfixturevalue("gpu")
        last.bind(rows, BLOCK), last.bind(y.op.axis[1], THREAD)
    else:
        last.parallel(rows), mean.vectorize(mean.op.reduce_axis[0])
        assert ["at [2, 1]" in x for x in schedules_of(schedule, [x, gain, y])] == [1, 1, 0]
    assert built(schedule, [x, gain], [y], arrays(x, gain), target).model.stats.launches == 1


def grid(stage, i, j, k):
    io, jo, ii, ji = stage.tile(i, j, 4, 16)
    ji, lanes = stage.split(ji, 2)
    stage.bind(io, te.thread_axis("blockIdx.y")), stage.bind(jo, BLOCK)
    stage.unroll(ii), stage.bind(ji, te.thread_axis((0, 8), "threadIdx.x")), stage.vectorize(lanes)


def shared_sum(stage, i, j, k):
    stage.bind(stage.fuse(i, j), BLOCK), stage.bind(stage.split(k, 8)[1], THREAD)


GPU = {
    grid: "bound axes [[0], [1]] blocks [[0, 4], [1, 16]] threads [[1, 2]] "
    "serial [] unrolled [[0, 1]] vector 2",
    shared_sum: "rows teams 4 members 8 vector 1",
}


@pytest.mark.parametrize("steps", GPU, ids=lambda steps: steps.__name__)
def test_bound_loops_become_a_gpu_schedule(steps, gpu):
    a, b, c = matmul(columns=38)
    schedule = te.create_schedule(c.op)
    steps(schedule[c], *c.op.axis, *c.op.reduce_axis)
    assert schedules_of(schedule, [a, b, c], "cuda") == [GPU[steps]]
    built(schedule, [a, b], [c], arrays(a, b), "cuda")


def take_random_steps(data, schedule, y, marks):
    stage = schedule[y]

    def any_loop():
        return data.draw(st.sampled_from(stage.loops))

    for _ in range(data.draw(st.integers(1, 4))):
        with suppress(IllegalStepError):
            match data.draw(st.sampled_from(["split", "split", "fuse", "swap"])):
                case "split":
                    stage.split(any_loop(), data.draw(st.integers(1, 5)))
                case "fuse":
                    first = stage.loops.index(any_loop())
                    stage.fuse(*stage.loops[first : first + 2])
                case "swap":
                    stage.reorder(any_loop(), any_loop())

    for mark in marks:
        with suppress(IllegalStepError):
            mark(stage, any_loop())
    if data.draw(st.booleans()):
        schedule[y.op.input_tensors[0]].compute_at(stage, any_loop())


def check_random_schedule(data, target, marks):
    x, w, y = convolution(stride=2)
    schedule = te.create_schedule(y.op)
    take_random_steps(data, schedule, y, marks)
    try:
        built(schedule, [x, w], [y], arrays(x, w), target)
    except IllegalStepError as error:
        assert re.match(r"s\[\w+\]\.\w+", str(error))


ON_CPU = [
    lambda stage, _: stage.parallel(stage.loops[0]),
    lambda stage, loop: stage.vectorize(loop),
    lambda stage, loop: stage.unroll(loop),
]
ON_GPU = [
    lambda stage, loop: stage.bind(loop, BLOCK),
    lambda stage, loop: stage.bind(loop, THREAD),
    ON_CPU[2],
]


@settings(max_examples=20)
@given(st.data())
def test_any_steps_are_refused_by_name_or_give_the_right_result(data):
    check_random_schedule(data, "cpu", ON_CPU)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [13, te.var("rows")], ids=str)
@settings(max_examples=150, deadline=None)
@given(data=st.data())
def test_any_order_of_a_layer_with_a_cached_operand_gives_the_right_result(rows, data):
    x, w, y = dense_layer(rows)
    schedule = te.create_schedule(y.op)
    stage, cache = schedule[y], schedule.cache_read(x, "global", y)
    for axis in (*y.op.axis, *y.op.reduce_axis):
        stage.split(axis, data.draw(st.sampled_from([1, 2, 4])))
    pieces = {name: iter([x for x in stage.loops if x.name[0] == name]) for name in "ijk"}
    stage.reorder(*(next(pieces[name]) for name in data.draw(st.permutations("iijjkk"))))
    for mark in ON_CPU:
        with suppress(IllegalStepError):
            mark(stage, data.draw(st.sampled_from(stage.loops)))
    schedule[cache].compute_at(stage, data.draw(st.sampled_from(stage.loops)))
    with suppress(IllegalStepError):
        built(schedule, [x, w], [y], arrays(x, w, rows=7))


@pytest.mark.slow
def test_any_bindings_are_refused_by_name_or_give_the_right_result(gpu):
    settings(max_examples=25)(
        given(st.data())(lambda data: check_random_schedule(data, "cuda", ON_GPU))
    )()


def rows_of(s, stage, factor=4):
    return s[stage].split(stage.op.axis[0], factor)


ILLEGAL = {
    r"s\[c\].split\(i, factor=0\): the size must be a positive": lambda s, c, i, j, k: s[c].split(
        i, 0
    ),
    r"split\(i, factor=None\): needs either": lambda s, c, i, j, k: s[c].split(i),
    r"split\(i, factor=2\): i is not one of the loops": lambda s, c, i, j, k: [
        s[c].split(i, 2) for _ in "ab"
    ],
    r"split\(i.inner, factor=3\): 3 does not divide": lambda s, c, i, j, k: s[c].split(
        rows_of(s, c)[1], 3
    ),
    r"tile\(i, j, 2, -1\): the size": lambda s, c, i, j, k: s[c].tile(i, j, 2, -1),
    r"fuse\(j, i\): needs neighbouring loops": lambda s, c, i, j, k: s[c].fuse(j, i),
    r"fuse\(j, k\): cannot join a reduction": lambda s, c, i, j, k: s[c].fuse(j, k),
    r"reorder\(i, i\): a loop is named twice": lambda s, c, i, j, k: s[c].reorder(i, i),
    r"reorder\(.*\): the pieces of a split axis": lambda s, c, i, j, k: s[c].reorder(
        *rows_of(s, c)[::-1]
    ),
    r"parallel\(k\): the steps of a reduction": lambda s, c, i, j, k: s[c].parallel(k),
    r"parallel\(j\): only outer loops": lambda s, c, i, j, k: s[c].parallel(j),
    r"vectorize\(i.outer\): the lanes must be neighbours": lambda s, c, i, j, k: s[c].vectorize(
        rows_of(s, c)[0]
    ),
    r"vectorize\(i.inner\): no vector divides 3": lambda s, c, i, j, k: s[c].vectorize(
        rows_of(s, c, 3)[1]
    ),
    r"unroll\(i\): it makes 481 copies": lambda s, c, i, j, k: (s[c].unroll(i), s[c].unroll(j)),
    r"split\(i, factor=2\): it comes after parallel\(i\)": lambda s, c, i, j, k: (
        s[c].parallel(i),
        s[c].split(i, 2),
    ),
    r"bind\(i, blockIdx.x\): a CPU has no thread axes": lambda s, c, i, j, k: s[c].bind(i, BLOCK),
    r"bind\(j, blockIdx.x\): another loop": lambda s, c, i, j, k: [
        s[c].bind(x, BLOCK) for x in (i, j)
    ],
    r"bind\(k, blockIdx.x\): blocks cannot share": lambda s, c, i, j, k: s[c].bind(k, BLOCK),
    r"compute_inline\(\): c is an output": lambda s, c, i, j, k: s[c].compute_inline(),
    r"s\[a\].compute_inline\(\): a is an input": lambda s, c, i, j, k: s.stages[0].compute_inline(),
    r"cache_read\(a, 'shared'\): .* shared memory": lambda s, c, i, j, k: s.cache_read(
        c.op.input_tensors[0], "shared", [c]
    ),
    r"cache_read\(c, 'local'\): no expression of c": lambda s, c, *_: s.cache_read(c, "local", c),
    r"cache_write\(c, 'local'\): a local tensor": lambda s, c, *_: s.cache_write(c, "local"),
    r"cache_write\(c, 'global'\): it must come before": lambda s, c, i, j, k: (
        s[c].parallel(i),
        s.cache_write(c, "global"),
    ),
    r"rfactor\(i\): needs a loop of the reduction": lambda s, c, i, j, k: s.rfactor(c, i),
    r"compute_at\(s\[c\], i\): c does not read c": lambda s, c, i, j, k: s[c].compute_at(s[c], i),
}


@pytest.mark.parametrize("message", ILLEGAL)
def test_an_illegal_step_is_named(message):
    a, b, c = matmul()
    schedule = te.create_schedule(c.op)
    with pytest.raises(InvalidModelError, match=message):
        ILLEGAL[message](schedule, c, *c.op.axis, *c.op.reduce_axis)
        lamina.lower(schedule, [a, b, c])


@pytest.mark.parametrize(
    ("message", "steps"),
    [
        (r"parallel\(i\): on a GPU", lambda stage, i, j: stage.parallel(i)),
        (r"s\[c\].bind: on a GPU, one of", lambda stage, i, j: stage.split(i, 2)),
        (r"at most 1024 threads, not 2000", lambda stage, i, j: stage.bind(j, THREAD)),
        (
            r"reorder\(i, k, j\): on a GPU, .* j cannot be inside k",
            lambda stage, i, j: (stage.bind(i, BLOCK), stage.reorder(*stage.op.reduce_axis, j)),
        ),
        (
            r"bind\(k.inner, threadIdx.x\): .* bind j too",
            lambda stage, i, j: (
                stage.bind(i, BLOCK),
                stage.bind(stage.split(*stage.op.reduce_axis, 8)[1], THREAD),
            ),
        ),
    ],
)
def test_a_step_that_no_gpu_can_take_is_named(message, steps):
    a, b, c = matmul(columns=2000)
    schedule = te.create_schedule(c.op)
    steps(schedule[c], *c.op.axis)
    with pytest.raises(InvalidModelError, match=message):
        lamina.lower(schedule, [a, b, c], target="cuda")


def test_a_stage_cannot_run_inside_a_loop_that_another_reader_is_outside():
    x, gain, y = layer_norm()
    schedule = te.create_schedule(y.op)
    schedule.stages[2].compute_at(schedule[y], y.op.axis[0])
    with pytest.raises(
        InvalidModelError, match=r"compute_at\(s\[y\], i\): variance reads it outside"
    ):
        lamina.lower(schedule, [x, gain, y])
