"""Streams text from a language model, and reports its speed.

python examples/generate_text.py "A compiler is" --model SmolLM2-135M-Instruct-Q4_0.gguf -O3
python examples/generate_text.py "A compiler is" --model distilbert/distilgpt2 --weights int8

It needs the ``bench`` extra. transformers has the tokeniser, and PyTorch exports a model that is
given by its name on Hugging Face.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lamina
import numpy as np


def empty_cache(config: Any, length: int = 0) -> dict[str, np.ndarray]:
    """Each layer's keys and values, by the name of their input."""
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    width = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
    return {
        f"past_{kind}_{layer}": np.zeros((1, heads, length, width), np.float32)
        for layer in range(config.num_hidden_layers)
        for kind in ("keys", "values")
    }


def export(network: Any, path: Path) -> None:
    """Writes one step as ONNX: new tokens and the cache in, logits and the longer cache out."""
    import torch
    from transformers import DynamicCache

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, input_ids: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
            cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
            logits = self.network(input_ids, past_key_values=cache, logits_to_keep=1).logits
            return [logits, *(part for x in cache.layers for part in (x.keys, x.values))]

    # The exporter would take a length of 0 or 1 for a constant.
    past = empty_cache(network.config, length=3)
    torch.onnx.export(
        Step().eval(),
        (torch.zeros(1, 2, dtype=torch.int64), [torch.from_numpy(x) for x in past.values()]),
        path,
        input_names=["input_ids", *past],
        output_names=["logits", *(name.replace("past", "present") for name in past)],
        dynamic_shapes=({1: "length"}, [{2: "past_length"} for _ in past]),
        verbose=False,
    )


def greedy_tokens(model: lamina.Model, prompt: list[int]) -> Iterator[int]:
    """The likeliest token, again and again. The model keeps the keys and values."""
    ids = np.array([prompt])
    while True:
        ids = model(ids).argmax(-1)
        yield ids.item()


def stream(model: lamina.Model, tokeniser: Any, prompt: list[int], most: int) -> None:
    model(np.array([prompt[:1]]))  # The first call starts the threads, and allocates the cache.
    model.reset()
    times, tokens, shown = [time.perf_counter()], list(prompt), 0
    for token in islice(greedy_tokens(model, prompt), most):
        times.append(time.perf_counter())
        if token == tokeniser.eos_token_id:
            break
        tokens.append(token)
        text = tokeniser.decode(tokens).rstrip("\ufffd")  # A token may end inside a character.
        print(text[shown:], end="", flush=True)
        shown = len(text)
    print(tokeniser.decode(tokens)[shown:])
    rates = [f"prompt: {len(prompt) / (times[1] - times[0]):.0f} tokens/s"]
    if len(times) > 2:
        rates.append(f"decoding: {(len(times) - 2) / (times[-1] - times[1]):.0f} tokens/s")
    print(", ".join(rates), file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description="Generates text with a key-value cache.")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40, help="the most tokens to generate")
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a GGUF file, or a name on Hugging Face"
    )
    parser.add_argument("--tokeniser", help="a name on Hugging Face, in place of the model's own")
    parser.add_argument("--weights", choices=["int8", "int4"], help="quantises float weights")
    parser.add_argument("-O", dest="level", choices="23", default="2")
    arguments = parser.parse_args()
    path = Path(arguments.model)
    is_file = path.is_file() or path.suffix == ".gguf"
    if not arguments.prompt or arguments.tokens < 1:
        parser.error("it needs a prompt, and at least one token to generate")
    if is_file and not path.is_file():
        parser.error(f"there is no file {path}")

    from transformers import AutoModelForCausalLM, AutoTokenizer

    if is_file and not arguments.tokeniser:
        tokeniser: Any = AutoTokenizer.from_pretrained(path.parent, gguf_file=path.name)
    else:
        tokeniser = AutoTokenizer.from_pretrained(arguments.tokeniser or arguments.model)
    prompt = tokeniser.encode(arguments.prompt)
    capacity = len(prompt) + arguments.tokens
    with TemporaryDirectory() as folder:
        if not is_file:
            network = AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
            capacity = min(capacity, network.config.max_position_embeddings)
            if capacity <= len(prompt):
                parser.error(f"the prompt must be shorter than {capacity} tokens")
            export(network, path := Path(folder) / "step.onnx")
        model = lamina.compile(
            path,
            config=lamina.JitConfig(f"O{arguments.level}"),
            kv_cache=max(capacity, 4096),  # The same for most prompts, so it is compiled once.
            weight_format=arguments.weights or "",
        )
        stream(model, tokeniser, prompt, capacity - len(prompt))


if __name__ == "__main__":
    main()
