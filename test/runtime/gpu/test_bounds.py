import pytest
from lamina.core.index import ceildiv, maximum, minimum, symbol
from lamina.runtime.gpu.bounds import never_falls

N, M = symbol("n"), symbol("m")


@pytest.mark.parametrize("index", [7, M - 3, ceildiv(N + M, 33) * M, maximum(N - 4, 0) * N])
def test_a_size_that_grows(index):
    assert never_falls(index, "n")


@pytest.mark.parametrize(
    "index", [9 - N, N % 4, M // maximum(N, 1), minimum(N, 9 - N), N * minimum(M - 5, 2)]
)
def test_a_size_that_may_shrink(index):
    assert not never_falls(index, "n")
