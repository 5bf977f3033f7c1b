"""Generates text with a language model and a key-value cache, from one compilation.

python examples/generate_text.py "A compiler is" --tokens 40

It needs the ``bench`` extra: PyTorch exports the model once, and transformers has the tokeniser.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lamina
import numpy as np

Run = Callable[[Mapping[str, np.ndarray]], Sequence[np.ndarray]]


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


def greedy_tokens(run: Run, feeds: Mapping[str, np.ndarray]) -> Iterator[int]:
    """The likeliest token, again and again. ``feeds`` holds the prompt and then the cache."""
    while True:
        logits, *cache = run(feeds)
        token = logits.argmax(-1)
        yield token.item()
        feeds = dict(zip(feeds, [token, *cache], strict=True))


def main() -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    parser = argparse.ArgumentParser(description="Generates text with a key-value cache.")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40, help="the most tokens to generate")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on Hugging Face")
    arguments = parser.parse_args()
    if not arguments.prompt:
        parser.error("the prompt is empty")

    tokeniser: Any = AutoTokenizer.from_pretrained(arguments.model)
    network = AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
    with TemporaryDirectory() as folder:
        export(network, path := Path(folder) / "step.onnx")
        model = lamina.compile(path)
        prompt = np.array([tokeniser.encode(arguments.prompt)])
        room = network.config.max_position_embeddings - prompt.size
        tokens = greedy_tokens(model.run, {"input_ids": prompt, **empty_cache(network.config)})
        print(arguments.prompt, end="")
        for token in islice(tokens, max(0, min(arguments.tokens, room))):
            if token == tokeniser.eos_token_id:
                break
            print(tokeniser.decode(token), end="", flush=True)
        print()


if __name__ == "__main__":
    main()
