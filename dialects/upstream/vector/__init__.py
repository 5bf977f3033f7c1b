"""``vector``: its common operations, without scalable vectors and ``vector.mask``."""

from xdsl.dialects import vector
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from ..definition import amended, extended_dialect
from . import memory, reductions, shapes

VECTOR = extended_dialect(
    vector.Vector,
    vars(memory) | vars(reductions) | vars(shapes),
    [
        amended(vector.BitcastOp, Pure()),
        amended(vector.CreateMaskOp, Pure()),
        amended(vector.LoadOp, MemoryReadEffect()),
        amended(vector.MaskedLoadOp, MemoryReadEffect(), memory.Masked("pass_thru")),
        amended(vector.MaskedStoreOp, MemoryWriteEffect(), memory.Masked("value_to_store")),
        amended(vector.StoreOp, MemoryWriteEffect()),
    ],
    [memory.PunctuationAttr, reductions.IteratorTypeAttr],
)
