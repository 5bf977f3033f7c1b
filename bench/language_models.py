"""Times quantised language models beside llama.cpp, or as ONNX beside ONNX Runtime.

python bench/language_models.py SmolLM2-135M --types Q4_0 --levels O3 O2 --accuracy

It needs the ``bench`` extra, whose llama-cpp-python builds llama.cpp for this CPU.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import gguf_files
import numpy as np
from console import names_parser, print_header, print_row
from decoder_worker import NEW_TOKENS, PROMPT
from lamina.runtime.cpu.roofline import bandwidth_limit

ONNX = "MatMulNBits"
TEXT = Path(__file__).parents[1] / "docs" / "internals" / "plan.md"


def token_ids(model: str, count: int) -> list[int]:
    if model in gguf_files.RANDOM:
        return np.random.default_rng(0).integers(1000, size=count).tolist()
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokeniser = Tokenizer.from_file(hf_hub_download(gguf_files.PUBLISHED[model], "tokenizer.json"))
    return np.resize(tokeniser.encode(TEXT.read_text()).ids, count).tolist()


def run(engine: str, path: Path, request: dict[str, Any], **changes: Any) -> dict[str, Any]:
    folder = Path(request["folder"])
    text = json.dumps(request | {"engine": engine, "path": str(path)} | changes)
    command = [sys.executable, Path(__file__).with_name("decoder_worker.py"), text]
    environment = os.environ | {"LAMINA_CACHE_DIR": str(folder / engine)}
    done = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True)
    results = json.loads(done.stdout.splitlines()[-1])
    return results | ({"logits": np.load(folder / "logits.npy")} if "prompt" in results else {})


def errors(logits: np.ndarray, exact: np.ndarray) -> list[str]:
    """The largest, as a share of the largest logit, and the mean KL divergence."""
    p, q = (x - np.logaddexp.reduce(x.astype("f8"), -1, keepdims=True) for x in (exact, logits))
    divergence = (np.exp(p) * (p - q)).sum(-1).mean()
    return [f"{np.abs(logits - exact).max() / np.abs(exact).max():.1e}", f"{divergence:.1e}"]


def compare(model: str, kind: str, options: Namespace, bandwidth: float) -> dict[str, list[float]]:
    """Prints a row for each engine, and gives each level's speeds as multiples of the peer's."""
    source = gguf_files.file_of(model, "Q4_0" if kind == ONNX else kind)
    path, peer = source, "llama.cpp"
    if kind == ONNX:
        from onnx_decoder import file_of

        path, peer = file_of(source), "ONNX Runtime"
    size, ratios = path.stat().st_size, {}
    rates = ["prompt", "decoding", *["long prompt", "long decoding"] * bool(options.context)]
    with TemporaryDirectory() as folder:
        ids = token_ids(model, max(PROMPT, options.context) + NEW_TOKENS)
        request = {name: getattr(options, name) for name in ("threads", "rounds", "context")}
        request |= {"ids": ids, "folder": folder}
        exact = None
        if options.accuracy:
            wide = gguf_files.dequantised(source, Path(folder) / "float32.gguf")
            exact = run("reference", wide, request, rounds=1, context=0)["logits"]
        cold = {level: run(level, path, request, rounds=0)["start"] for level in options.levels}
        results = {engine: run(engine, path, request) for engine in (peer, *options.levels)}
        for _ in range(options.turns - 1):
            for engine, best in results.items():
                again = run(engine, path, request, context=0)
                best |= {rate: max(best[rate], again[rate]) for rate in rates[:2]}
                best["start"] = min(best["start"], again["start"])
    for engine, own in results.items():
        ratios[engine] = [own[rate] / results[peer][rate] for rate in rates]
        cells = [f"{model} {kind}", f"{size / 1e6:.0f}", engine]
        cells += (f"{own[x]:.1f} ({r:.2f})" for x, r in zip(rates, ratios[engine], strict=True))
        read = own["decoding"] * size
        cells += [f"{read / 1e9:.0f} ({read / bandwidth:.0%})", f"{own['memory'] / 1e6:.0f}"]
        cells += [f"{cold[engine]:.1f}" if engine in cold else "", f"{own['start']:.2f}"]
        print_row(cells + ([] if exact is None else errors(own["logits"], exact)))
    return ratios


def main() -> None:
    known = [*gguf_files.PUBLISHED, *gguf_files.RANDOM]
    parser = names_parser(__doc__, known, gguf_files.PUBLISHED)
    types = gguf_files.TYPES
    parser.add_argument("--types", nargs="+", choices=[*types, ONNX], default=types)
    parser.add_argument("--levels", nargs="+", choices=["O2", "O3"], default=["O3"])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=3, help="that each engine takes")
    parser.add_argument("--rounds", type=int, default=2, help="of a turn. The best of all counts")
    parser.add_argument("--context", type=int, default=0, help="also after so many tokens")
    parser.add_argument("--accuracy", action="store_true", help="against float32 in llama.cpp")
    options = parser.parse_args()
    bandwidth = max(bandwidth_limit(options.threads) for _ in range(3))
    print(f"Speeds are tokens/s. NumPy reads {bandwidth / 1e9:.1f} GB/s on these threads.\n")
    header = ["Model", "File, MB", "Engine", f"Prompt of {PROMPT}", "Decoding"]
    header += [f"{x} {options.context}" for x in ("Prompt of", "Decoding at") if options.context]
    header += ["Decoding, GB/s", "Peak, MB", "Cold, s", "Warm, s"]
    print_header(header + ["Error", "KL"] * options.accuracy)
    cases = [
        compare(model, kind, options, bandwidth)
        for model in options.names
        for kind in (["Q4_0"] if model in gguf_files.RANDOM else options.types)
    ]
    for level in options.levels:
        prompt, decoding, *_ = map(geometric_mean, zip(*(x[level] for x in cases), strict=True))
        print(f"\n{level}, geometric means: prompt {prompt:.2f}, decoding {decoding:.2f}")


if __name__ == "__main__":
    main()
