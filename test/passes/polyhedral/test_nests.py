"""The benchmark's nests, at sizes that cut them into tiles, keep every bit of their results."""

import lamina
import numpy as np
import pytest
from lamina.autotune.timings import TimingComparison
from lamina.core.targets import CpuTarget
from nests import NESTS
from sampling import sampled

TARGETS = ["native", *(["haswell", "x86-64"] if CpuTarget.host().architecture == "x86_64" else [])]


def medium(name):
    sizes = [37, 35, 33] if name in ("heat-3d", "doitgen") else [301, 227, 205, 199, 131]
    nest = NESTS[name]
    return nest.resized(*(45 if x == "T" else sizes[n] for n, x in enumerate(nest.sizes)))


@pytest.mark.parametrize("mcpu", sampled(TARGETS, 3))
@pytest.mark.parametrize("name", sampled(list(NESTS), 9))
def test_scheduling_changes_no_value(name, mcpu):
    nest = medium(name)
    actual, expected = nest.arguments(), nest.arguments()
    lamina.compile(nest.text(), mcpu=mcpu).run(actual)
    lamina.compile(nest.text(), polyhedral_scheduling=False).run(expected)
    for key, array in expected.items():
        np.testing.assert_array_equal(actual[key], array, err_msg=key)


def test_the_tuner_tries_tile_sizes_and_its_record_is_followed(monkeypatch):
    monkeypatch.setattr(TimingComparison, "is_won", True)

    def schedule(**options):
        module = lamina.import_model(NESTS["gemm"].resized(400, 32, 16).text())
        lamina.run_pipeline(module, "lamina-schedule", **options)
        return str(module)

    default = schedule()
    tuned = schedule(kernel_tuning=True, kernel_tuning_steps=1)
    assert "floor((i0)/256)" in tuned and "floor((i0)/256)" not in default
    assert schedule() == tuned
