"""Writes the GGUF files that ``language_models.py`` runs, once each."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from models import model_path

PUBLISHED = {
    "SmolLM2-135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "SmolLM2-360M": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
RANDOM = {
    "random-7B": {
        "hidden_size": 4096,
        "intermediate_size": 11008,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 32,
        "vocab_size": 32000,
        "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
    }
}
TYPES = ("Q4_0", "Q8_0", "Q4_K_M")

Tensors = Iterable[tuple[str, np.ndarray]]


def file_of(model: str, kind: str) -> Path:
    path = model_path(model).with_name(f"{kind}.gguf")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        if model in RANDOM:
            write_random(draft, RANDOM[model])
        elif kind == "F32":
            _write(draft, *_published(PUBLISHED[model]))
        else:
            _quantise(file_of(model, "F32"), draft, kind)
        draft.rename(path)
    return path


def write_random(path: Path, config: Mapping[str, Any]) -> None:
    """A decoder with random weights in Q4_0."""
    _write(path, config, _random_q4_0(config))


def dequantised(path: Path, result: Path) -> Path:
    """The same weights in float32, as the ``gguf`` package reads them."""
    reader = gguf.GGUFReader(path)
    writer = gguf.GGUFWriter(result, "llama")
    for field in reader.fields.values():
        if field.name.startswith(("llama.", "tokenizer.")):
            writer.add_key_value(field.name, field.contents(), field.types[0])
    tensors = ((x.name, gguf.dequantize(x.data, x.tensor_type)) for x in reader.tensors)
    _finish(writer, tensors)
    return result


def _published(name: str) -> tuple[Mapping[str, Any], Tensors]:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2

    def tensors() -> Iterator[tuple[str, np.ndarray]]:
        for key, tensor in load_file(hf_hub_download(name, "model.safetensors")).items():
            data = tensor.float().numpy()
            if key.endswith(("q_proj.weight", "k_proj.weight")):  # Neighbours turn together.
                data = data.reshape(-1, 2, half, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
            yield str(names.get_name(key, try_suffixes=[".weight"])), data

    return config, tensors()


def _random_q4_0(config: Mapping[str, Any]) -> Tensors:
    rng = np.random.default_rng(0)
    width, hidden = config["hidden_size"], config["intermediate_size"]

    def matrix(rows: int, depth: int) -> np.ndarray:
        blocks = np.frombuffer(bytearray(rng.bytes(rows * depth // 32 * 18)), np.float16)
        blocks[::9] = rng.choice([-0.2, 0.2], blocks.size // 9) / depth**0.5
        return blocks.view(np.uint8).reshape(rows, -1)

    for name in ("token_embd", "output"):
        yield f"{name}.weight", matrix(config["vocab_size"], width)
    yield "output_norm.weight", np.ones(width, np.float32)
    shared = width * config["num_key_value_heads"] // config["num_attention_heads"]
    shapes = {f"attn_{x}": (shared if x in "kv" else width, width) for x in (*"qkv", "output")}
    shapes |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    for layer in range(config["num_hidden_layers"]):
        for name in ("attn_norm", "ffn_norm"):
            yield f"blk.{layer}.{name}.weight", np.ones(width, np.float32)
        yield from ((f"blk.{layer}.{name}.weight", matrix(*x)) for name, x in shapes.items())


def _write(path: Path, config: Mapping[str, Any], tensors: Tensors) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    _finish(writer, tensors)


def _finish(writer: gguf.GGUFWriter, tensors: Tensors) -> None:
    for name, data in tensors:
        kind = gguf.GGMLQuantizationType.Q4_0 if data.dtype == np.uint8 else None
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _quantise(source: Path, path: Path, kind: str) -> None:
    import llama_cpp

    llama_cpp._logger.set_verbose(False)
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(settings)):
        raise RuntimeError(f"llama.cpp could not quantise {source} to {kind}")
