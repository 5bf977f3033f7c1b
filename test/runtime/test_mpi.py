import os
import shutil
import subprocess
import sys
from pathlib import Path

import lamina
import numpy as np
import pytest
from sampling import sampled
from training_models import conv_net, image_batch, variables_of

SCRIPT = Path(__file__).with_name("mpi_rank.py")
LAUNCHER = shutil.which("mpiexec.gforker", path=Path(sys.executable).parent)
ON_ONE_MACHINE = {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}
SGD = {"optimizer": "SGD", "learning_rate": 0.1}

pytestmark = pytest.mark.skipif(not LAUNCHER, reason="it needs the mpi extra")


def run_two_ranks(scenario, folder, device="cpu"):
    return launch(LAUNCHER, SCRIPT, scenario, folder, device)


def launch(launcher, *arguments):
    return subprocess.run(
        [launcher, "-n", "2", sys.executable, *arguments],
        env=os.environ | ON_ONE_MACHINE | {"PYTHONPATH": str(SCRIPT.parents[1] / "support")},
        capture_output=True,
        text=True,
        timeout=600,
    )


def assert_equal_replicas(job, folder):
    assert job.returncode == 0, job.stderr
    assert (folder / "0.npz").read_bytes() == (folder / "1.npz").read_bytes()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.slow)])
def test_two_ranks_on_half_a_batch_match_one_on_the_whole(device, tmp_path, request):
    if device == "cuda":
        request.getfixturevalue("gpu")
    assert_equal_replicas(run_two_ranks("plain", tmp_path, device), tmp_path)
    alone = lamina.Trainer(conv_net(regularised=False), SGD, "cross_entropy")
    for step in range(4):
        alone.step(image_batch(step))
    for name, weight in alone.weights.items():
        np.testing.assert_allclose(np.load(tmp_path / "0.npz")[name], weight, rtol=0, atol=1e-6)


@pytest.mark.slow
def test_ranks_clip_and_accumulate_their_average(tmp_path):
    assert_equal_replicas(run_two_ranks("clips and accumulates", tmp_path), tmp_path)
    optimizer = SGD | {"max_grad_norm": 0.5, "accumulation_steps": 3}
    alone = lamina.Trainer(conv_net(regularised=False), optimizer, "cross_entropy")
    for step in range(4):
        alone.step(image_batch(step))
    for name, value in variables_of(alone).items():
        np.testing.assert_allclose(np.load(tmp_path / "0.npz")[name], value, rtol=0, atol=1e-6)


@pytest.mark.slow
def test_ranks_share_their_statistics_but_not_their_dropout(tmp_path):
    assert_equal_replicas(run_two_ranks("regularised", tmp_path), tmp_path)
    assert (np.load(tmp_path / "0.npy") != np.load(tmp_path / "1.npy")).all()  # On equal batches.


@pytest.mark.parametrize(
    ("scenario", "message"),
    sampled(
        [
            ("raises", "the second rank's own error\non rank 1 of 2"),
            ("leaves", "rank 1 has exited"),
            ("has no model", "missing.onnx: cannot read"),
        ],
        3,
    ),
)
def test_a_rank_that_stops_stops_the_job(scenario, message, tmp_path):
    job = run_two_ranks(scenario, tmp_path)
    assert job.returncode != 0
    assert message in job.stderr


FAILS_EARLY = """
import os, lamina
{imports}
assert os.environ["PMI_RANK"] == "0", "its data are missing"
from lamina.runtime.mpi import world
world()
"""


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["", "import mpi4py.MPI"])
def test_an_error_before_the_ranks_meet_stops_the_job(imports):
    job = launch(LAUNCHER, "-c", FAILS_EARLY.format(imports=imports))
    # This launcher reports a rank's signal in words, and leaves it out of its own status.
    assert job.returncode != 0 or "signaled with Terminated" in job.stderr
    assert "its data are missing" in job.stderr
