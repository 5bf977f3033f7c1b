"""Times a prompt and then a call for each token, with the cache passed in and out by hand."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from models import Feeds, export_once

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import generate_text

GENERATORS = {"distilgpt2-generate": "distilbert/distilgpt2"}
PROMPT = "The history of the steam engine begins in the first century, when"
NEW_TOKENS = 64

Run = Callable[[Mapping[str, np.ndarray]], Sequence[np.ndarray]]


def prepare(name: str) -> tuple[Path, Feeds]:
    """The file of one step, and the feeds of the first."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    def export(path: Path) -> None:
        generate_text.export(AutoModelForCausalLM.from_pretrained(GENERATORS[name]), path)

    prompt = np.array([AutoTokenizer.from_pretrained(GENERATORS[name]).encode(PROMPT)])
    cache = generate_text.empty_cache(AutoConfig.from_pretrained(GENERATORS[name]))
    return export_once(name, export), {"input_ids": prompt, **cache}


def greedy_tokens(run: Run, feeds: Mapping[str, np.ndarray]) -> Iterator[int]:
    """The likeliest token, again and again. ``feeds`` holds the prompt and then the cache."""
    while True:
        logits, *cache = run(feeds)
        token = logits.argmax(-1)
        yield token.item()
        feeds = dict(zip(feeds, [token, *cache], strict=True))


def generating(step: Run, count: int) -> Callable[[Feeds], Sequence[np.ndarray]]:
    """A model whose one output is the ``count`` tokens that follow a prompt."""
    return lambda feeds: [np.array([*islice(greedy_tokens(step, feeds), count)])]
