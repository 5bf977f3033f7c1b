"""Reads a PyTorch tensor's place directly, since DLPack takes longer than a small kernel does."""

from __future__ import annotations

import sys
from typing import Any

from ...core.dtypes import DType

_TYPES: dict[DType, Any] = {}


def describe(value: Any, kind: str, dtype: DType) -> tuple[int, tuple[int, ...]] | None:
    """The address and the shape of a plain, contiguous tensor of that type on the first GPU.

    Nothing, if PyTorch is on another stream than the default one, since DLPack must order the two.
    """
    torch: Any = sys.modules.get("torch")
    if type(value) is not getattr(torch, "Tensor", None) or not value.is_cuda:
        return None
    if dtype not in _TYPES:
        _TYPES[dtype] = getattr(torch, dtype.name, None)
    is_plain = (
        kind == ("rocm" if torch.version.hip else "cuda")
        and value.dtype is _TYPES[dtype]
        and value.layout is torch.strided
        and not (value.requires_grad or value.is_nested or value.is_neg() or value.get_device())
        and value.is_contiguous()
        and not torch._C._cuda_getCurrentRawStream(0)
    )
    return (value.data_ptr(), tuple(value.shape)) if is_plain else None
