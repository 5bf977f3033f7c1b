"""Writes a ``llama`` GGUF file in Q4_0 and Q8_0 as ONNX, in the form of published decoders."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import gguf
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CONTRIB = ("MatMulNBits", "GatherBlockQuantized", "GroupQueryAttention")
CONTRIB += ("SkipSimplifiedLayerNormalization",)


def file_of(source: Path) -> Path:
    if not (path := source.with_suffix(".onnx")).exists():
        onnx.save(decoder(source), draft := source.with_suffix(".part"))
        draft.rename(path)
    return path


def decoder(source: Path, accuracy_level: int = 4) -> onnx.ModelProto:
    reader = gguf.GGUFReader(source)
    tensors = {x.name.removesuffix(".weight"): x for x in reader.tensors}
    nodes: list[onnx.NodeProto] = []
    weights: dict[str, onnx.TensorProto] = {}

    def setting(key: str) -> Any:
        return reader.fields[f"llama.{key}"].contents()

    def constant(data: Any, name: str = "") -> str:
        name = name or f"constant{len(weights)}"
        weights[name] = numpy_helper.from_array(np.asarray(data), name)
        return name

    def node(kind: str, *inputs: str, outputs: tuple[str, ...] = (), **attributes: Any) -> str:
        outputs, domain = outputs or (f"value{len(nodes)}",), "com.microsoft" * (kind in CONTRIB)
        name = f"{kind}{len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, outputs, name, domain=domain, **attributes))
        return outputs[0]

    def packed(*names: str) -> tuple[np.ndarray, np.ndarray, int]:
        """The bytes of each block, its scale, and the bits of a level."""
        bits = int(tensors[names[0]].tensor_type.name[1])
        rows = np.concatenate([tensors[name].data for name in names])
        blocks = rows.reshape(len(rows), -1, 2 + 4 * bits)
        scales, levels = blocks[..., :2].view(np.float16)[..., 0].astype("f4"), blocks[..., 2:]
        if bits == 8:
            return levels ^ 128, scales, bits
        levels = np.concatenate([levels & 15, levels >> 4], -1)
        return levels[..., ::2] | levels[..., 1::2] << 4, scales, bits

    def linear(x: str, *names: str, **more: Any) -> str:
        levels, scales, bits = packed(*names)
        more |= {"N": len(levels), "K": 32 * levels.shape[1], "accuracy_level": accuracy_level}
        operands = constant(levels), constant(scales)
        return node("MatMulNBits", x, *operands, bits=bits, block_size=32, **more)

    def normalised(x: str, skip: str, name: str) -> tuple[str, str]:
        """The norm of the sum, and the sum."""
        scale, epsilon = constant(tensors[name].data), setting("attention.layer_norm_rms_epsilon")
        if not skip:
            return node("SimplifiedLayerNormalization", x, scale, epsilon=epsilon), x
        outputs = name, "", "", f"{name}.sum"
        node("SkipSimplifiedLayerNormalization", x, skip, scale, outputs=outputs, epsilon=epsilon)
        return name, outputs[-1]

    heads, shared = setting("attention.head_count"), setting("attention.head_count_kv")
    depth = setting("embedding_length") // heads
    radians = setting("rope.freq_base") ** (-np.arange(0, depth, 2) / depth)
    angles = np.outer(np.arange(setting("context_length")), radians)
    turns = [constant(f(angles).astype("f4")) for f in (np.cos, np.sin)]
    kept = node("ReduceSum", "attention_mask", constant([1]), keepdims=0)
    last = node("Cast", node("Sub", kept, constant([1])), to=TensorProto.INT32)
    total = node("Gather", node("Shape", "attention_mask"), constant(1))
    total = node("Cast", total, to=TensorProto.INT32)
    levels, scales, bits = packed("token_embd")
    table = constant(levels.reshape(len(levels), -1)), "input_ids", constant(scales)
    x, skip, layers = node("GatherBlockQuantized", *table, bits=bits, block_size=32), "", []
    for at in (f"blk.{layer}" for layer in range(setting("block_count"))):
        x, skip = normalised(x, skip, f"{at}.attn_norm")
        layers += (own := [f"{at}.key", f"{at}.value"])
        x = node(
            "GroupQueryAttention",
            linear(x, *(f"{at}.attn_{name}" for name in "qkv")),
            *("", "", *(f"past.{name}" for name in own), last, total, *turns),
            outputs=(f"{at}.attended", *(f"present.{name}" for name in own)),
            num_heads=heads,
            kv_num_heads=shared,
            do_rotary=1,
            rotary_interleaved=1,
        )
        x, skip = normalised(linear(x, f"{at}.attn_output"), skip, f"{at}.ffn_norm")
        gate = linear(x, f"{at}.ffn_gate")
        gate = node("Mul", gate, node("Sigmoid", gate))
        x = linear(node("Mul", gate, linear(x, f"{at}.ffn_up")), f"{at}.ffn_down")
    x = normalised(x, skip, "output_norm")[0]
    x = node("Slice", x, constant([-1]), constant([2**62]), constant([1]))
    linear(x, "output" if "output" in tensors else "token_embd", outputs=("logits",))

    def caches(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
        shape = ["batch", shared, length, depth]
        return [helper.make_tensor_value_info(prefix + x, TensorProto.FLOAT, shape) for x in layers]

    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", length])
        for name, length in [("input_ids", "tokens"), ("attention_mask", "total")]
    ]
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1, len(levels)])
    sides = [*inputs, *caches("past.", "past")], [logits, *caches("present.", "total")]
    graph = helper.make_graph(nodes, "decoder", *sides, list(weights.values()))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)
