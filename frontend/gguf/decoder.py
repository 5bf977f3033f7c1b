"""One step of a decoder as a graph: tokens and the past in, the last logits and the present out."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Block, SSAValue

from ...core.dtypes import F32, I64, DType
from ...core.index import Index, symbol
from ...dialects.common.arrays import Array
from ...dialects.common.syntax import node_location
from ...dialects.common.types import tensor_type
from ...dialects.entry import make_main
from ...dialects.nn import Graph, Tensor
from ...dialects.nn.attention import attention
from ...dialects.nn.axes import flip, merge_axes, split, stack
from ...dialects.state import KV_CACHE
from ...errors import InputError, InvalidModelError, OptionError, UnsupportedError
from .formats import BLOCK_FORMATS
from .rotary import frequencies
from .settings import Settings

USUAL_CAPACITY = 4096
TOKENS = "tokens"


@dataclass(frozen=True)
class Architecture:
    """All have RMS norms, grouped heads and a gated SiLU. A bias is added if the file has one."""

    rotates_neighbours: bool = False
    """Otherwise a feature of a head's first half turns with one of its second."""
    normalises_heads: bool = False


ARCHITECTURES = {
    "llama": Architecture(rotates_neighbours=True),
    "qwen2": Architecture(),
    "qwen3": Architecture(normalises_heads=True),
}


def import_gguf(
    description: bytes, arrays: Mapping[str, Array], dims: Mapping[str, int], extra: Sequence[str]
) -> ModuleOp:
    if unknown := dims.keys() - {TOKENS}:
        raise InputError(f"params: no symbolic dimension '{min(unknown)}': the model has {TOKENS}")
    if extra:
        raise OptionError("extra_outputs: a GGUF file names none of the tensors that it computes")
    given = json.loads(description)
    settings = Settings(given["architecture"], given["settings"])
    module = _Decoder(settings, arrays, given["types"]).module(dims.get(TOKENS, symbol(TOKENS)))
    capacity = min(USUAL_CAPACITY, settings.count("context_length"))
    module.attributes[KV_CACHE] = IntegerAttr(capacity, i64)
    return module


class _Decoder:
    def __init__(
        self, settings: Settings, arrays: Mapping[str, Array], types: Mapping[str, str]
    ) -> None:
        self.settings, self.arrays, self.types = settings, arrays, types
        self.architecture, self.unread = ARCHITECTURES[settings.architecture], set(arrays)
        self.block = Block()
        self.graph = Graph(self.block.add_op)
        self.inputs: list[str] = []
        self.presents: list[tuple[str, SSAValue]] = []
        self.width, self.heads = map(settings.count, ("embedding_length", "attention.head_count"))
        self.shared_heads = settings.count("attention.head_count_kv", self.heads)
        self.depth = settings.count("attention.key_length", self.width // self.heads)
        self.value_depth = settings.count("attention.value_length", self.width // self.heads)
        self.past = symbol("past")
        if self.heads % self.shared_heads:
            raise settings.invalid("attention.head_count_kv", f"a divisor of {self.heads}")
        for key in ("expert_count", "attention.sliding_window"):
            if settings.values.get(key):
                raise UnsupportedError(f"{settings.architecture}.{key} is not supported")

    def module(self, tokens: Index) -> ModuleOp:
        ids = self.input("input_ids", (1, tokens), I64)
        vocabulary = self.shape_of("token_embd.weight")[0]
        table = self.matrix(["token_embd"], [vocabulary], self.width)
        # A gather would count a negative index from the end.
        ids = ids.reshape([tokens])
        x = table.gather(0, (ids < 0).select(ids.apply("min", -1) - vocabulary, ids)).astype(F32)
        turns = self.turns(tokens)
        for layer in range(self.settings.count("block_count")):
            x += self.attended(f"blk.{layer}", x, turns)
            x += self.gated(f"blk.{layer}", x)
        self.graph.location = node_location("the last token")
        x = self.normalised("output_norm", x.gather(0, self.graph.extents([tokens - 1])))
        head = "output" if "output.weight" in self.arrays else "token_embd"
        logits = self.linear([head], x, [vocabulary]).reshape((1, 1, vocabulary))
        if self.unread:
            raise UnsupportedError(f"the tensor '{min(self.unread)}' is no part of such a decoder")
        outputs = [("logits", logits.value), *self.presents]
        return ModuleOp([make_main(self.block, self.inputs, outputs, self.graph.guards)])

    def input(self, name: str, shape: Sequence[Index], dtype: DType = F32) -> Tensor:
        self.inputs.append(name)
        return self.graph(self.block.insert_arg(tensor_type(shape, dtype), len(self.block.args)))

    def shape_of(self, name: str) -> tuple[int, ...]:
        if name not in self.arrays:
            raise InvalidModelError(f"the tensor '{name}' is missing")
        shape = self.arrays[name].shape
        if format := BLOCK_FORMATS.get(self.types.get(name, "")):
            return *shape[:-1], shape[-1] // format.size * format.elements
        return shape

    def stored(self, name: str, shape: tuple[Index, ...]) -> Tensor:
        if (own := self.shape_of(name)) != shape or 0 in own:
            raise InvalidModelError(f"the tensor '{name}' must be {list(shape)}, got {list(own)}")
        self.unread.discard(name)
        return self.graph.constant(self.arrays[name])

    def decoded(self, name: str, rows: Tensor) -> Tensor:
        format = BLOCK_FORMATS.get(self.types.get(name, ""))
        return format.decode(rows) if format else rows

    def vector(self, name: str, size: Index) -> Tensor:
        row = self.decoded(name, self.stored(name, (size,)).reshape((1, -1)))
        return row.astype(F32).reshape([size])

    def matrix(self, names: Sequence[str], sizes: Sequence[int], depth: Index) -> Tensor:
        """The rows of several weights of one type."""
        self.graph.location = node_location(names[0])
        pairs = zip(names, sizes, strict=True)
        rows = self.graph.concat([self.stored(f"{x}.weight", (n, depth)) for x, n in pairs], 0)
        return self.decoded(f"{names[0]}.weight", rows)

    def linear(self, names: Sequence[str], x: Tensor, sizes: Sequence[int]) -> Tensor:
        y = x @ self.matrix(names, sizes, x.shape[1]).astype(F32).transpose([1, 0])
        if f"{names[0]}.bias" not in self.arrays:
            return y
        pairs = zip(names, sizes, strict=True)
        return y + self.graph.concat([self.vector(f"{name}.bias", n) for name, n in pairs], 0)

    def projections(self, x: Tensor, sizes: Mapping[str, int]) -> list[Tensor]:
        """Neighbours that are stored alike share a matmul."""

        def form(name: str) -> object:
            self.shape_of(weight := f"{name}.weight")
            return self.types.get(weight), self.arrays[weight].dtype, f"{name}.bias" in self.arrays

        results = []
        for names in (list(names) for _, names in groupby(sizes, form)):
            own = [sizes[name] for name in names]
            results += split(self.linear(names, x, own), 1, own)
        return results

    def normalised(self, name: str, x: Tensor) -> Tensor:
        self.graph.location = node_location(name)
        mean = (x * x).reduce("add", [x.rank - 1], keepdims=True) / x.shape[-1]
        root = (mean + self.settings.number("attention.layer_norm_rms_epsilon")).apply("sqrt")
        return x * (1 / root) * self.vector(f"{name}.weight", x.shape[-1])

    def turns(self, tokens: Index) -> tuple[Tensor, Tensor]:
        """What multiplies each feature, and what multiplies the one that it turns with."""
        self.graph.location = node_location("rope")
        width = self.settings.count("rope.dimension_count", self.depth)
        if width % 2 or width > self.depth:
            raise self.settings.invalid("rope.dimension_count", f"even and at most {self.depth}")
        radians, gain = frequencies(self.settings, width)
        steps = self.graph.constant(radians.astype(F32))
        if "rope_freqs.weight" in self.arrays:
            steps /= self.vector("rope_freqs.weight", width // 2)
        angles = (self.graph.iota(tokens) + self.past).astype(F32).reshape((tokens, 1)) * steps
        cos, sin = (angles.apply(function) * gain for function in ("cos", "sin"))
        axis = 2 if self.architecture.rotates_neighbours else 1
        return stack([cos, cos], axis), stack([-sin, sin], axis)

    def rotated(self, x: Tensor, turns: tuple[Tensor, Tensor]) -> Tensor:
        """``x`` is ``[heads, tokens, features]``."""
        cos, sin = turns
        width = cos.shape[1] * cos.shape[2]
        turned, kept = split(x, 2, [width, x.shape[2] - width])
        pairs = turned.reshape((*x.shape[:2], *cos.shape[1:]))
        partners = flip(pairs, 3 if self.architecture.rotates_neighbours else 2)
        partners, cos, sin = merge_axes(partners, 2), merge_axes(cos, 1), merge_axes(sin, 1)
        turned = turned * cos + partners * sin
        return turned if width == x.shape[2] else self.graph.concat([turned, kept], 2)

    def attended(self, layer: str, x: Tensor, turns: tuple[Tensor, Tensor]) -> Tensor:
        tokens, counts = x.shape[0], (self.heads, self.shared_heads, self.shared_heads)
        depths = self.depth, self.depth, self.value_depth
        shapes = {f"{layer}.attn_{n}": s for n, *s in zip("qkv", counts, depths, strict=True)}
        x = self.normalised(f"{layer}.attn_norm", x)
        parts = self.projections(x, {name: a * b for name, (a, b) in shapes.items()})
        heads = []
        for (name, shape), part in zip(shapes.items(), parts, strict=True):
            self.graph.location = node_location(name)
            part = part.reshape((tokens, *shape))
            if self.architecture.normalises_heads and not name.endswith("v"):
                part = self.normalised(f"{name}_norm", part)
            part = part.transpose([1, 0, 2])
            part = part if name.endswith("v") else self.rotated(part, turns)
            part = part.reshape((1, *part.shape))
            heads.append(part if name.endswith("q") else self.after_past(name, part))
        self.graph.location = node_location(f"{layer}.attn")
        y = attention(*heads, scale=self.depth**-0.5, causal=self.past)
        y = y.transpose([0, 2, 1, 3]).reshape((tokens, self.heads * self.value_depth))
        return self.linear([f"{layer}.attn_output"], y, [self.width])

    def after_past(self, name: str, new: Tensor) -> Tensor:
        past = self.input(f"past.{name}", (*new.shape[:2], self.past, new.shape[3]))
        present = self.graph.concat([past, new], 2)
        self.presents.append((f"present.{name}", present.value))
        return present

    def gated(self, layer: str, x: Tensor) -> Tensor:
        size, x = (
            self.settings.count("feed_forward_length"),
            self.normalised(f"{layer}.ffn_norm", x),
        )
        gate, up = (self.linear([f"{layer}.ffn_{name}"], x, [size]) for name in ("gate", "up"))
        return self.linear(
            [f"{layer}.ffn_down"], gate / (1 + (-gate).apply("exp")) * up, [self.width]
        )
