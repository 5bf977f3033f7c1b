"""What each rank of test_mpi.py runs: ``mpi_rank.py SCENARIO FOLDER DEVICE``."""

import sys
from pathlib import Path

import lamina
import numpy as np
from mpi4py import MPI
from training_models import conv_net, image_batch

scenario, folder, device = sys.argv[1:]
rank = MPI.COMM_WORLD.Get_rank()
net = conv_net(regularised=scenario == "regularised", seed=rank, batch=3)
if (rank, scenario) == (1, "has no model"):
    net = "missing.onnx"
optimizer = {"optimizer": "SGD", "learning_rate": 0.1}
if scenario == "clips and accumulates":
    optimizer |= {"max_grad_norm": 0.5, "accumulation_steps": 3}
trainer = lamina.Trainer(net, optimizer, "cross_entropy", add_allreduce=True, device=device)
losses = []
for step in range(4):
    if (rank, step) == (1, 2) and scenario == "raises":
        raise ZeroDivisionError("the second rank's own error")
    if (rank, step) == (1, 2) and scenario == "leaves":
        sys.exit()
    start = 0 if scenario == "regularised" else 3 * rank
    batch = {name: x[start : start + 3] for name, x in image_batch(step).items()}
    losses.append(trainer.step(batch))
trainer.save_checkpoint(Path(folder) / f"{rank}.npz")
np.save(Path(folder) / f"{rank}.npy", losses)
