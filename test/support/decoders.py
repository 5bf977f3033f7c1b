"""Tiny random decoders as GGUF files, and the same decoder in NumPy."""

import gguf
import numpy as np

TYPES = gguf.GGMLQuantizationType
HALVES = {"Q4_1": [0, 2], "Q5_1": [0, 2], "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}
"""Where a block has float16 fields, if not just at its start."""


def random_matrix(rng, kind, rows, depth):
    """Every bit of every block is random, but for its float16 fields. Rows have a norm near 1."""
    if kind in ("F32", "F16", "BF16"):
        return gguf.quantize(rng.normal(0, depth**-0.5, (rows, depth)).astype("f4"), TYPES[kind])
    elements, size = gguf.GGML_QUANT_SIZES[TYPES[kind]]
    blocks = rng.integers(0, 256, (rows, depth // elements, size), np.uint8)
    halves, places = blocks.view(np.float16), np.array(HALVES.get(kind, [0])) // 2
    halves[..., places] = rng.uniform(-1, 1, (*blocks.shape[:2], len(places)))
    data = blocks.reshape(rows, -1)
    halves[..., places] /= np.sqrt(depth * np.mean(gguf.dequantize(data, TYPES[kind]) ** 2))
    return data


def write_decoder(
    path, architecture="llama", kind="Q4_0", width=64, layers=1, settings=None, tensors=None
):
    """``kind`` may be a list, which the matrices take in turn. An entry of ``None`` is left out."""
    rng, kinds = np.random.default_rng(0), [kind] if isinstance(kind, str) else kind
    depth = 32 if architecture == "qwen3" else width // 4
    values = {
        "context_length": 512,
        "embedding_length": width,
        "feed_forward_length": width,
        "block_count": layers,
        "attention.head_count": 4,
        "attention.head_count_kv": 2,
        "attention.key_length": depth,
        "attention.value_length": depth,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 1000.0,
    } | (settings or {})
    shapes = {"token_embd.weight": (50, width), "output_norm.weight": (width,)}
    if architecture == "qwen2":
        shapes["output.weight"] = (50, width)
    for layer in range(layers):
        own = dict.fromkeys(["attn_norm.weight", "ffn_norm.weight"], (width,))
        own |= {f"ffn_{name}.weight": (width, width) for name in ("gate", "up", "down")}
        own["attn_output.weight"] = (width, 4 * depth)
        for name, heads in zip("qkv", (4, 2, 2), strict=True):
            own[f"attn_{name}.weight"] = (heads * depth, width)
            if architecture == "qwen2":
                own[f"attn_{name}.bias"] = (heads * depth,)
            if architecture == "qwen3" and name != "v":
                own[f"attn_{name}_norm.weight"] = (depth,)
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in own.items()}
    made = {}
    for name, shape in shapes.items():
        if len(shape) == 1:
            made[name] = rng.uniform(0.5, 1.5, shape).astype("f4"), "F32"
        else:
            kinds = [*kinds[1:], kinds[0]]
            made[name] = random_matrix(rng, kinds[0], *shape), kinds[0]
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in values.items():
        if value is not None:
            add = {int: writer.add_uint32, float: writer.add_float32, str: writer.add_string}
            add[list] = writer.add_array
            add[type(value)](f"{architecture}.{key}", value)
    writer.add_token_list([f"token {n}" for n in range(50)])
    writer.add_token_types([1] * 50)
    for name, entry in (made | (tensors or {})).items():
        if entry:
            writer.add_tensor(name, entry[0], raw_dtype=TYPES[entry[1]])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def reference_logits(path, ids, radians=None, gain=1.0):
    """For each position, in float64 and with no cache."""
    reader = gguf.GGUFReader(path)
    name = reader.fields["general.architecture"].contents()
    weights = {x.name: gguf.dequantize(x.data, x.tensor_type).astype("f8") for x in reader.tensors}

    def setting(key):
        return reader.fields[f"{name}.{key}"].contents()

    def norm(x, key):
        root = np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5)
        return x / root * weights[f"{key}.weight"] if f"{key}.weight" in weights else x

    def linear(x, key):
        return x @ weights[f"{key}.weight"].T + weights.get(f"{key}.bias", 0)

    depth, count = setting("attention.key_length"), len(ids)
    if radians is None:
        radians = setting("rope.freq_base") ** (-np.arange(0, depth, 2) / depth)
    turns, pairs = gain * np.exp(1j * np.outer(np.arange(count), radians))[:, None], len(radians)

    def rotated(x):
        a, b = slice(0, pairs), slice(pairs, 2 * pairs)
        if name == "llama":
            a, b = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
        z, x = (x[..., a] + 1j * x[..., b]) * turns, x.copy()
        x[..., a], x[..., b] = z.real, z.imag
        return x

    x = weights["token_embd.weight"][ids]
    for at in (f"blk.{layer}" for layer in range(setting("block_count"))):
        h = norm(x, f"{at}.attn_norm")
        q, k, v = (linear(h, f"{at}.attn_{n}").reshape(count, -1, depth) for n in "qkv")
        q, k = rotated(norm(q, f"{at}.attn_q_norm")), rotated(norm(k, f"{at}.attn_k_norm"))
        k, v = (y.repeat(q.shape[1] // y.shape[1], 1) for y in (k, v))
        scores = np.exp(np.einsum("ihd,jhd->hij", q, k) / depth**0.5) * np.tri(count)
        mixed = np.einsum("hij,jhd->ihd", scores / scores.sum(-1, keepdims=True), v)
        x = x + linear(mixed.reshape(count, -1), f"{at}.attn_output")
        h = norm(x, f"{at}.ffn_norm")
        gate = linear(h, f"{at}.ffn_gate")
        x = x + linear(gate / (1 + np.exp(-gate)) * linear(h, f"{at}.ffn_up"), f"{at}.ffn_down")
    return linear(norm(x, "output_norm"), "output" if "output.weight" in weights else "token_embd")
