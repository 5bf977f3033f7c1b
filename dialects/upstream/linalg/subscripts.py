"""The indexing maps of the named products and poolings."""

from __future__ import annotations

import re
from collections.abc import Sequence

from xdsl.ir.affine import AffineExpr, AffineMap

PRODUCTS = {
    "dot": "k,k->",
    "matvec": "mk,k->m",
    "vecmat": "k,kn->n",
    "matmul": "mk,kn->mn",
    "matmul_transpose_a": "km,kn->mn",
    "matmul_transpose_b": "mk,nk->mn",
    "batch_matvec": "bmk,bk->bm",
    "batch_vecmat": "bk,bkn->bn",
    "batch_matmul": "bmk,bkn->bmn",
    "batch_matmul_transpose_a": "bkm,bkn->bmn",
    "batch_matmul_transpose_b": "bmk,bnk->bmn",
    "batch_reduce_matmul": "bmk,bkn->mn",
    "contract": "mk,kn->mn",
    "mmt4d": "mkac,nkbc->mnab",
    "batch_mmt4d": "zmkac,znkbc->zmnab",
    "conv_1d": "W,x->w",
    "conv_2d": "HW,yx->hw",
    "conv_3d": "DHW,zyx->dhw",
    "conv_1d_nwc_wcf": "nWc,xcf->nwf",
    "conv_1d_ncw_fcw": "ncW,fcx->nfw",
    "conv_2d_nhwc_hwcf": "nHWc,yxcf->nhwf",
    "conv_2d_nhwc_fhwc": "nHWc,fyxc->nhwf",
    "conv_2d_nchw_fchw": "ncHW,fcyx->nfhw",
    "conv_2d_ngchw_fgchw": "ngcHW,fgcyx->ngfhw",
    "conv_2d_ngchw_gfchw": "ngcHW,gfcyx->ngfhw",
    "conv_2d_nhwgc_gfhwc": "nHWgc,gfyxc->nhwgf",
    "conv_3d_ndhwc_dhwcf": "nDHWc,zyxcf->ndhwf",
    "conv_3d_ncdhw_fcdhw": "ncDHW,fczyx->nfdhw",
    "depthwise_conv_1d_nwc_wc": "nWc,xc->nwc",
    "depthwise_conv_1d_ncw_cw": "ncW,cx->ncw",
    "depthwise_conv_1d_nwc_wcm": "nWc,xcm->nwcm",
    "depthwise_conv_2d_nhwc_hwc": "nHWc,yxc->nhwc",
    "depthwise_conv_2d_nchw_chw": "ncHW,cyx->nchw",
    "depthwise_conv_2d_nhwc_hwcm": "nHWc,yxcm->nhwcm",
    "depthwise_conv_3d_ndhwc_dhwc": "nDHWc,zyxc->ndhwc",
    "depthwise_conv_3d_ncdhw_cdhw": "ncDHW,czyx->ncdhw",
    "depthwise_conv_3d_ndhwc_dhwcm": "nDHWc,zyxcm->ndhwcm",
}
"""As in einsum. A capital is under a window: ``W`` is ``w * stride + x * dilation``."""

_WITH_ZERO_POINTS = (
    *("conv_2d_nchw_fchw", "conv_2d_ngchw_gfchw", "conv_2d_nhwc_fhwc", "conv_2d_nhwc_hwcf"),
    *("conv_2d_nhwgc_gfhwc", "conv_3d_ndhwc_dhwcf"),
    *("depthwise_conv_2d_nhwc_hwc", "depthwise_conv_2d_nhwc_hwcm"),
)
QUANTIZED = {f"{name}_q": name for name in _WITH_ZERO_POINTS} | {
    f"quantized_{name}": name for name in ("matmul", "batch_matmul")
}
"""These take two scalars more than the product that they are named after."""

_POOL_LAYOUTS = {
    "nwc": "nWc,x->nwc",
    "ncw": "ncW,x->ncw",
    "nhwc": "nHWc,yx->nhwc",
    "nchw": "ncHW,yx->nchw",
    "ndhwc": "nDHWc,zyx->ndhwc",
}
_POOL_FUNCTIONS = {
    "sum": "add",
    "max": "max_signed",
    "min": "min_signed",
    "max_unsigned": "max_unsigned",
    "min_unsigned": "min_unsigned",
}
POOLS = {
    f"pooling_{layout}_{name}": (subscripts, function)
    for layout, subscripts in _POOL_LAYOUTS.items()
    for name, function in _POOL_FUNCTIONS.items()
}

SUBSCRIPTS = (
    PRODUCTS
    | {name: PRODUCTS[plain].replace("->", ",,->") for name, plain in QUANTIZED.items()}
    | {name: subscripts for name, (subscripts, _) in POOLS.items()}
)

_TAPS = {"D": "z", "H": "y", "W": "x"}

_LOOPS = {"batch_reduce_matmul": "bmnk"}
"""Elsewhere the output's loops come first, and then the second input's."""


def spatial_rank(name: str) -> int:
    return sum(map(str.isupper, SUBSCRIPTS[name]))


def maps_of(name: str, strides: Sequence[int], dilations: Sequence[int]) -> list[AffineMap]:
    operands = re.split(",|->", SUBSCRIPTS[name])
    loops = _LOOPS.get(name) or dict.fromkeys(operands[-1] + operands[1])
    at = {letter: AffineExpr.dimension(number) for number, letter in enumerate(loops)}
    windows = filter(str.isupper, operands[0])
    for letter, stride, dilation in zip(windows, strides, dilations, strict=True):
        at[letter] = at[letter.lower()] * stride + at[_TAPS[letter]] * dilation
    return [AffineMap(len(loops), 0, tuple(at[x] for x in operand)) for operand in operands]
