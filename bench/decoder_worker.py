"""Runs one language model in one engine, in a process of its own, and prints what it measured."""

from __future__ import annotations

import ctypes
import json
import re
import sys
import time
from pathlib import Path
from typing import Any, Protocol

import numpy as np

PROMPT, NEW_TOKENS = 128, 32


class Decoder(Protocol):
    def reset(self) -> None: ...

    def __call__(self, ids: np.ndarray, /) -> np.ndarray:
        """The logits after the last of ``ids``, whose shape is ``[1, n]``."""
        ...


class LlamaCpp:
    def __init__(self, path: str, threads: int, capacity: int, *, exact: bool = False) -> None:
        import llama_cpp

        self.api: Any = (api := llama_cpp)
        api._logger.set_verbose(False)
        api.llama_backend_init()
        model = api.llama_model_load_from_file(path.encode(), api.llama_model_default_params())
        settings = api.llama_context_default_params()
        settings.n_ctx = settings.n_batch = capacity
        settings.n_threads = settings.n_threads_batch = threads
        if exact:
            settings.type_k = settings.type_v = api.GGML_TYPE_F32
            settings.flash_attn_type = api.LLAMA_FLASH_ATTN_TYPE_DISABLED
        self.context = api.llama_init_from_model(model, settings)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def reset(self) -> None:
        self.api.llama_memory_clear(self.api.llama_get_memory(self.context), False)

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        tokens = (ctypes.c_int32 * ids.size)(*ids.ravel().tolist())
        if self.api.llama_decode(self.context, self.api.llama_batch_get_one(tokens, ids.size)):
            raise RuntimeError("llama.cpp could not decode")
        logits = self.api.llama_get_logits_ith(self.context, -1)
        return np.ctypeslib.as_array(logits, [self.vocabulary]).copy()


class WithMask:
    """An ONNX decoder, which also takes a mask that is as long as its keys."""

    def __init__(self, run: Any, forget: Any) -> None:
        self.run, self.forget, self.length = run, forget, 0

    def reset(self) -> None:
        self.length = 0
        self.forget()

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        self.length += ids.size
        mask = np.ones((1, self.length), np.int64)
        return self.run({"input_ids": ids, "attention_mask": mask})[0]


def onnx_runtime(path: str, threads: int, capacity: int) -> Decoder:
    """Each past shares its memory with its present, which is that engine's fastest way."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, settings)
    binding, caches = session.io_binding(), []
    binding.bind_output("logits")
    for past, present in zip(session.get_inputs()[2:], session.get_outputs()[1:], strict=True):
        zeros = np.zeros((1, past.shape[1], capacity, past.shape[3]), np.float32)
        caches.append(onnxruntime.OrtValue.ortvalue_from_numpy(zeros))
        binding.bind_ortvalue_input(past.name, caches[-1])
        binding.bind_ortvalue_output(present.name, caches[-1])

    def run(feeds: dict[str, np.ndarray], caches: object = caches) -> list[np.ndarray]:
        for name, value in feeds.items():
            binding.bind_cpu_input(name, value)
        session.run_with_iobinding(binding)
        return [binding.get_outputs()[0].numpy().copy()]  # The next run writes the same memory.

    return WithMask(run, lambda: None)


def start(engine: str, path: str, threads: int, capacity: int) -> Decoder:
    if engine in ("llama.cpp", "reference"):
        return LlamaCpp(path, threads, capacity, exact=engine == "reference")
    if engine == "ONNX Runtime":
        return onnx_runtime(path, threads, capacity)
    import lamina

    config = lamina.JitConfig(engine)
    model = lamina.compile(path, config=config, kv_cache=capacity, thread_num_per_node=threads)
    return WithMask(model.run, model.reset) if path.endswith(".onnx") else model


def measure(decoder: Decoder, ids: np.ndarray, context: int, rounds: int) -> dict[str, Any]:
    """Tokens a second, in the best round. Every engine is given the same tokens."""

    def rate(first: int, count: int, step: int) -> tuple[float, list[np.ndarray]]:
        began = time.perf_counter()
        logits = [decoder(ids[:, n : n + step]) for n in range(first, first + count, step)]
        return count / (time.perf_counter() - began), logits

    results, logits = {"prompt": 0.0, "decoding": 0.0}, []
    for _ in range(rounds):
        decoder.reset()
        (prompt, first), (decoding, others) = rate(0, PROMPT, PROMPT), rate(PROMPT, NEW_TOKENS, 1)
        results["prompt"] = max(results["prompt"], prompt)
        results["decoding"] = max(results["decoding"], decoding)
        logits = [*first, *others]
    status = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    results["memory"] = int(status[1]) * 1024 if status else 0
    if context:
        decoder.reset()
        results["long prompt"] = rate(0, context, min(context, 500))[0]
        results["long decoding"] = max(rate(context + 8 * n, 8, 1)[0] for n in range(4))
    return results | {"logits": np.reshape(logits, (len(logits), -1))}


def main() -> None:
    began, request = time.perf_counter(), json.loads(sys.argv[1])
    ids, folder = np.array([request["ids"]]), Path(request["folder"])
    decoder = start(request["engine"], request["path"], request["threads"], ids.size)
    results: dict[str, Any] = {"start": time.perf_counter() - began}
    if request["rounds"]:
        results |= measure(decoder, ids, request["context"], request["rounds"])
        np.save(folder / "logits.npy", results.pop("logits"))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
