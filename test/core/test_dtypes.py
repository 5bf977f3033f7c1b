"""The table of element types, against the libraries whose names it holds."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from lamina.core.dtypes import ELEMENT_TYPES, F32, bytes_of, is_float, working_type
from lamina.core.index import symbol
from lamina.dialects.common.types import SCALAR_TYPES
from lamina.frontend.onnx.tensors import TYPE_CODES
from lamina.lowering.gpu.source.cuda import CUDA
from lamina.lowering.gpu.source.hip import HIP
from lamina.lowering.gpu.source.hlsl import HLSL
from lamina.runtime.system.dlpack import describe, host_array
from onnx import helper

every_type = pytest.mark.parametrize("row", ELEMENT_TYPES, ids=lambda row: row.name)


@every_type
def test_a_row_agrees_with_numpy_mlir_and_onnx(row):
    assert row.dtype.name == row.numpy and row.bits == 8 * row.dtype.itemsize
    assert str(SCALAR_TYPES[row.dtype]) == row.name
    assert TYPE_CODES[row.dtype] == helper.np_dtype_to_tensor_dtype(row.dtype)
    assert bytes_of((symbol("n"), 3), row.dtype) == symbol("n") * 3 * row.dtype.itemsize
    assert (row.format is not None) == (is_float(row.dtype) and row.bits < 32)
    if row.format:
        limits = ml_dtypes.finfo(row.dtype)
        assert row.format[:2] == (limits.nexp, limits.nmant) and working_type(row.dtype) == F32
        assert row.format.smallest_subnormal == float(limits.smallest_subnormal)
        assert row.format.overflow == limits.max.view(f"u{row.dtype.itemsize}") + 1
        assert row.format.has_infinity == np.isinf(np.array(np.inf, row.dtype))


@every_type
def test_a_row_agrees_with_pytorch_dlpack_and_safetensors(row):
    torch, safetensors = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    tensor = torch.tensor([0, 1, 1]).to(getattr(torch, row.numpy))
    array = host_array(tensor)
    assert array.dtype == describe(tensor.__dlpack__()).dtype == row.dtype
    assert array.astype(F32).tolist() == [0, 1, 1]
    assert f'"dtype":"{row.safetensors}"'.encode() in safetensors.save({"x": tensor})


@every_type
@pytest.mark.parametrize("language", [CUDA, HIP, HLSL], ids=lambda language: language.name)
def test_every_language_can_declare_and_convert_it(row, language):
    name = language.types[row.dtype]
    assert not row.format or {name, f"from_{name}", f"to_{name}"} <= language.helpers.keys()


def test_numpys_own_types_need_no_ml_dtypes():
    program = """import sys, lamina.runtime.system.dlpack; from lamina.core import dtypes as d
f16 = d.dtype_named('f16'); d.bytes_of([2], d.portable_type(f16)); d.working_type(f16)
print('ml_dtypes' in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
