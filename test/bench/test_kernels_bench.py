"""The kernels of bench/kernels.py agree with their peers."""

import kernels
import pytest


@pytest.mark.slow
def test_a_tiled_product_agrees_with_the_graphs(capsys):
    assert kernels.main(["tiled-matmul", "--rounds", "1", "--seconds", "0.01"]) == 0
    assert "| tiled-matmul |" in capsys.readouterr().out
