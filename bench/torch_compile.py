"""Times ``torch.compile``'s first result on each model, from a new process and an empty cache."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import models
from console import names_parser, print_row


def first_result(name: str) -> None:
    import torch

    benchmark = models.MODELS[name]
    inputs = {key: torch.from_numpy(array) for key, array in benchmark.feeds().items()}
    network = models.network_of(benchmark)
    with torch.no_grad():
        torch.compile(network, dynamic=benchmark.open_dimensions)(**inputs)


def main() -> None:
    for name in names_parser(__doc__, models.MODELS, models.MODELS).parse_args().names:
        with TemporaryDirectory(prefix="lamina-bench-") as cache:
            code = f"import torch_compile; torch_compile.first_result({name!r})"
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", code],
                cwd=os.path.dirname(os.path.abspath(__file__)),
                env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache},
                check=True,
                capture_output=True,
            )
            print_row([name, f"{time.perf_counter() - start:.0f} s"])


if __name__ == "__main__":
    main()
