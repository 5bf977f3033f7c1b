"""The element type that a function of mixed operands computes in."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from ...core.dtypes import F16, F64, I64, U64, DType, is_float, is_narrow_float, working_type


class Promotion:
    """NumPy's rules. A graph for another language may have its own."""

    def common(self, dtypes: Collection[DType], numbers: Sequence[float]) -> DType:
        """Of tensors with these distinct types, beside Python's numbers."""
        if len(dtypes) == 1 and is_float(only := next(iter(dtypes))):
            return only
        # NumPy has no rules for the types of ml_dtypes.
        known = (working_type(x) if is_narrow_float(x) and x != F16 else x for x in dtypes)
        return np.result_type(*known, *numbers)

    def real(self, dtype: DType) -> DType:
        """For ``exp`` and the other functions of floats."""
        return dtype if is_float(dtype) else np.promote_types(dtype, F16)

    def ratio(self, dtype: DType) -> DType:
        """For a quotient or a mean."""
        return dtype if is_float(dtype) else F64

    def total(self, dtype: DType) -> DType:
        """For a sum or a product along axes."""
        return dtype if is_float(dtype) else U64 if dtype.kind == "u" else I64
