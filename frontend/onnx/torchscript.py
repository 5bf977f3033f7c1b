"""What a converted TorchScript module says beyond ONNX: operators in the domain ``lamina``."""

from __future__ import annotations

from typing import Any

from ...dialects.nn import Tensor
from ..torch.program_rules import training
from .operators import normalization
from .protos import OWN_DOMAIN
from .rules import Node, RuleTable

rule = RuleTable(domain=OWN_DOMAIN)

rule("Detach")(training.detach)


@rule("Embedding")
def embedding(table: Tensor, indices: Tensor, *, padding_idx: int, scales: int) -> Tensor:
    return training.embedding(table, indices, padding_idx, bool(scales))


@rule("Dropout")
def dropout(x: Tensor, *, p: float, per_channel: int, is_alpha: int) -> Tensor:
    return training.dropout(x, p, bool(per_channel), bool(is_alpha))


@rule("BatchNormalization")
def batch_norm(*tensors: Tensor, node: Node, **attributes: Any) -> tuple[Tensor, ...]:
    return normalization.batch_norm(*tensors, **attributes, is_unbiased=True, node=node)
