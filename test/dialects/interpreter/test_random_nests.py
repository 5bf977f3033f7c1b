"""The interpreter and a C compiler agree on random nests, bit for bit."""

import shutil

import lamina
import nest_in_c
import numpy as np
import pytest
from random_nests import random_nest

EXACT_C = ["gcc", "-O1", "-ffp-contract=off", "-fwrapv"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize("seed", range(200))
def test_gcc_agrees(seed, tmp_path):
    program = random_nest(seed)
    ours, theirs = program.fresh_arguments(), program.fresh_arguments()
    lamina.interpret(program.text, ours)
    library = nest_in_c.build(nest_in_c.c_source(program.text), EXACT_C, tmp_path / "nest.so")
    nest_in_c.load(library)(*theirs.values())
    for name, array in ours.items():
        assert np.isfinite(array).all()
        np.testing.assert_array_equal(array, theirs[name])
