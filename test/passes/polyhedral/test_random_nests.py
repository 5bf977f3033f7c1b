"""Scheduled loops give exactly what the interpreter gives for the loops as written."""

import lamina
import numpy as np
import pytest
from random_nests import random_nest

SMALL_TILES = (
    "affine-raise-loops,polyhedral-detect,polyhedral-schedule,polyhedral-tile{{sizes={}}},"
    "polyhedral-parallelize{{min_work=0}},polyhedral-contractions,polyhedral-vectorize"
)
"""The nests are too small for the default sizes to cut them, or to bring in threads."""
SIZES = ["4", "8", "3,5,16", "0,8", "16,4"]


def check(seed):
    program = random_nest(seed)
    expected, actual = program.fresh_arguments(), program.fresh_arguments()
    lamina.interpret(program.text, expected)
    passes = (
        {"before:schedule": SMALL_TILES.format(SIZES[seed // 2 % len(SIZES)])} if seed % 2 else {}
    )
    lamina.compile(program.text, passes=passes, polyhedral_scheduling=not passes).run(actual)
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, err_msg=f"seed {seed}: {name}")


@pytest.mark.parametrize("seed", [*range(16), 1161, 1326])
def test_a_nest(seed):
    check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 2000, 50))
def test_many_nests(first):
    for seed in range(first, first + 50):
        check(seed)
