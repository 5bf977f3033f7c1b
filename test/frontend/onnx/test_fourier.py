"""Each way to take a Fourier transform, against NumPy's."""

import lamina
import numpy as np
import pytest
from gradient_checks import assert_matches_differences
from onnx_graphs import OnnxGraph, run_interpreter


def as_pairs(z):
    return np.stack([z.real, z.imag], -1)


def transforms(length, dtype=np.float64):
    """A model of four kinds of transform, and what gives its feeds and its outputs."""
    g = OnnxGraph()
    z, x = (g.declare(name, dtype, [2, length, n]) for name, n in (("z", 2), ("x", 1)))
    outputs = g.DFT(z), g.DFT(z, inverse=1), g.DFT(x, onesided=1), g.DFT(z, onesided=1, inverse=1)

    def case(length):
        z = g.normal(2, length) + 1j * g.normal(2, length).astype(np.float64)
        spectra = np.fft.fft(z), np.fft.ifft(z), np.fft.rfft(z.real)
        feeds = {"z": as_pairs(z).astype(dtype), "x": z.real[..., None].astype(dtype)}
        return feeds, [*map(as_pairs, spectra), np.fft.irfft(z)[..., None]]

    return g.model(*outputs), case


def assert_near(actual, expected, share):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, 0, share * np.abs(wanted).max())


@pytest.mark.parametrize("length", [2, 127, 129, 131, 400, 2 * 131, 4099, 3 * 5 * 7 * 11 * 13])
def test_any_length(length):
    model, case = transforms(length)
    feeds, expected = case(length)
    assert_near(run_interpreter(model, feeds), expected, 1e-13)


@pytest.mark.slow
def test_an_open_length():
    model, case = transforms("n")
    for feeds, expected in map(case, (2, 33, 2500)):
        assert_near(run_interpreter(model, feeds), expected, 1e-13)


@pytest.mark.parametrize(
    ("declared", "lengths"),
    [(16384, [16384]), pytest.param("n", [1, 37, 16384, 140_001], marks=pytest.mark.slow)],
)
def test_compiled_code_takes_linear_memory(declared, lengths):
    g = OnnxGraph()
    model = lamina.compile(g.model(g.DFT(g.declare("x", np.float32, [1, declared, 1]), onesided=1)))
    for length in lengths:
        x = g.normal(1, length, 1)
        assert_near([model(x)], [as_pairs(np.fft.rfft(x[..., 0].astype(np.float64)))], 2e-6)
        assert model.stats.arena_bytes < 2**19 + 256 * length


def test_frames_of_a_long_window():
    g = OnnxGraph()
    x, window = g.normal(1, 1000, 1), g.normal(400)
    model = g.model(g.STFT(g.input(x), 160, window))
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::160]
    assert_near(run_interpreter(model, g.feeds), [as_pairs(np.fft.rfft(frames * window))], 2e-6)


def test_it_has_a_gradient():
    g = OnnxGraph()
    y = g.Sin(g.DFT(g.input(g.normal(1, 131, 2).astype(np.float64) / 9, "x")))
    assert_matches_differences(lamina.grad(g.model(y), "x"), g.feeds)
