"""Times the loop of ``examples/generate_text.py``: a prompt, then a call for each token."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from models import Feeds, export_once

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import generate_text

GENERATORS = {"distilgpt2-generate": "distilbert/distilgpt2"}
PROMPT = "The history of the steam engine begins in the first century, when"
NEW_TOKENS = 64


def prepare(name: str) -> tuple[Path, Feeds]:
    """The file of one step, and the feeds of the first."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    def export(path: Path) -> None:
        generate_text.export(AutoModelForCausalLM.from_pretrained(GENERATORS[name]), path)

    prompt = np.array([AutoTokenizer.from_pretrained(GENERATORS[name]).encode(PROMPT)])
    cache = generate_text.empty_cache(AutoConfig.from_pretrained(GENERATORS[name]))
    return export_once(name, export), {"input_ids": prompt, **cache}


def generating(step: generate_text.Run, count: int) -> Callable[[Feeds], Sequence[np.ndarray]]:
    """A model whose one output is the ``count`` tokens that follow a prompt."""
    return lambda feeds: [np.array([*islice(generate_text.greedy_tokens(step, feeds), count)])]
