import math

import lamina
import numpy as np
import pytest
from onnx import TensorProto
from onnx_graphs import OnnxGraph

COUNT = 100_003


def split_mix(state, count):
    """SplitMix64, on Python's integers."""
    for _ in range(count):
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def uniform_model(**attributes):
    g = OnnxGraph()
    return g.model(g.RandomUniform(shape=[5, 7], **attributes))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_call_draws_split_mix_from_the_next_key(device, request):
    if device == "cuda":
        request.getfixturevalue("gpu")
    keys = list(split_mix(0, 3))
    assert keys[0] == 0xE220A8397B1DCDAF
    model = lamina.compile(uniform_model(), device=device)
    for key in keys:
        assert model().reshape(-1).tolist() == [(x >> 40) / 2**24 for x in split_mix(key, 35)]


def test_the_interpreter_gives_the_first_call():
    np.testing.assert_array_equal(
        lamina.interpret(uniform_model(), {})[0], lamina.compile(uniform_model())()
    )


def test_seeds_choose_the_numbers():
    def first(model, **options):
        return lamina.compile(model, **options)().tobytes()

    draws = [first(uniform_model(seed=seed)) for seed in (1.0, 2.0)]
    draws += [first(uniform_model(), random_seed=seed) for seed in (0, 1, 2)]
    assert len(set(draws)) == 5
    assert first(uniform_model(), random_seed=2) == draws[-1]


def distance(samples, cumulative):
    """Kolmogorov's statistic, which exceeds 2 for one sample in 1,500."""
    levels = np.vectorize(cumulative)(np.sort(samples.astype(np.float64)))
    return np.abs(levels - np.arange(len(levels)) / len(levels)).max() * math.sqrt(len(levels))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distributions(dtype):
    g = OnnxGraph()
    like = g.declare("like", dtype, ["n"])
    normals = [g.RandomNormalLike(like, mean=1.0, scale=3.0) for _ in range(2)]
    model = lamina.compile(g.model(g.RandomUniformLike(like, low=-1.0, high=3.0), *normals))
    flat, first, second = model(np.zeros(COUNT, dtype))
    assert flat.dtype == first.dtype == dtype
    assert distance(flat, lambda x: (x + 1) / 4) < 2
    assert distance(first, lambda x: (1 + math.erf((x - 1) / 3 / math.sqrt(2))) / 2) < 2
    for a, b in ((first, second), (first[1:], first[:-1])):
        assert abs(np.corrcoef(a, b)[0, 1]) < 4 / math.sqrt(COUNT)


def test_a_half_precision_draw_stays_below_one():
    g = OnnxGraph()
    (draws,) = lamina.interpret(
        g.model(g.RandomUniform(shape=[COUNT], dtype=TensorProto.FLOAT16)), {}
    )
    assert draws.dtype == np.float16 and draws.max() == 1 - 2**-11


def test_bernoulli_and_multinomial_follow_their_probabilities():
    g = OnnxGraph()
    coins = g.Bernoulli(g.input(np.tile(np.float32([0, 0.3, 1]), (COUNT, 1))))
    with np.errstate(divide="ignore"):
        logits = np.log(np.float32([[0.2, 0, 0.8, 0], [0, 0.5, 0.25, 0.25]])) + 200
    picks = g.Multinomial(g.input(logits), sample_size=COUNT)
    coins, picks = lamina.compile(g.model(coins, picks)).run(g.feeds)
    assert coins.mean(0).tolist() == [0, pytest.approx(0.3, abs=0.01), 1]
    shares = np.array([np.bincount(row, minlength=4) for row in picks]) / COUNT
    np.testing.assert_allclose(shares, np.exp(logits - 200), rtol=0.03)


def test_dropout_takes_its_mode_and_ratio_at_run_time():
    g = OnnxGraph()
    x, ratio, mode = g.random_input(COUNT), g.input(0.25, "ratio"), g.input(True, "mode")
    model = lamina.compile(g.model(*g.Dropout(x, ratio, mode, outputs=2)))
    y, mask = model.run(g.feeds)
    assert mask.mean() == pytest.approx(0.75, abs=0.01)
    np.testing.assert_allclose(y, g.feeds[x] * mask / 0.75, rtol=1e-6)
    y, mask = model.run(g.feeds | {"mode": False})
    assert mask.all() and (y == g.feeds[x]).all()


def test_every_step_of_a_loop_and_every_branch_draws_anew():
    g = OnnxGraph()
    body, sides = g.subgraph(), [g.subgraph(), g.subgraph()]
    body.declare(f"{body.prefix}step", np.int64, [])
    going = body.declare(f"{body.prefix}going", bool, [])
    then, otherwise = (side.graph(side.RandomUniform(shape=[2])) for side in sides)
    row = body.If(g.input(True, "flag"), then_branch=then, else_branch=otherwise)
    rows = g.Loop(4, True, body=body.graph(body.Identity(going), row))
    model = lamina.compile(g.model(rows, g.RandomUniform(shape=[1, 2])))
    draws = np.concatenate([x for flag in (True, False) for x in model(flag)])
    expected = [[(x >> 40) / 2**24 for x in split_mix(key, 2)] for key in split_mix(0, 10)]
    assert draws.tolist() == expected
