"""How large a model may be. docs/reference/limits.md gives the reasons."""

MAX_RANK = 32
MAX_ELEMENTS = 1 << 48
"""Of one tensor. Its offsets in bytes, and their sums, then stay far inside 64 bits."""

MAX_NESTING = 32
"""Of subgraphs and function calls in ONNX. Regions in IR may nest twice as deep."""

MAX_NODES = 1_000_000
"""Operations in IR, and nodes in ONNX once its functions are inlined and its loops unrolled."""

MAX_CALL_DEPTH = 10_000
"""Of recursive functions in loops, whose frames must fit in a thread's stack."""
