"""What each named operation of ``linalg`` stands for: indexing maps, and an expression."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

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
    "contract": "",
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

_TAPS = {"D": "z", "H": "y", "W": "x"}

_POOL_LAYOUTS = {
    "nwc": "nWc,x->nwc",
    "ncw": "ncW,x->ncw",
    "nhwc": "nHWc,yx->nhwc",
    "nchw": "ncHW,yx->nchw",
    "ndhwc": "nDHWc,zyx->ndhwc",
}
POOLS = {
    f"pooling_{layout}_{name}": (subscripts, kind)
    for layout, subscripts in _POOL_LAYOUTS.items()
    for name, kind in {"sum": "add", "max": "max", "min": "min"}.items()
}

ELEMENTWISE = (
    *("abs", "add", "ceil", "copy", "div", "div_unsigned", "erf", "exp", "floor", "log", "max"),
    *("min", "mul", "negf", "powf", "reciprocal", "round", "rsqrt", "select", "sqrt", "square"),
    *("sub", "tanh"),
)

_OTHERS = ("broadcast", "elementwise", "fill", "generic", "map", "reduce", "softmax", "transpose")

NAMES = (*PRODUCTS, *POOLS, *ELEMENTWISE, *_OTHERS)


def maps_of(subscripts: str, strides: Sequence[int], dilations: Sequence[int]) -> list[AffineMap]:
    operands = re.split(",|->", subscripts)
    loops = list(dict.fromkeys(operands[-1] + "".join(filter(str.islower, subscripts))))
    at: Mapping[str, AffineExpr] = {x: AffineExpr.dimension(n) for n, x in enumerate(loops)}
    for axis, letter in enumerate(filter(str.isupper, subscripts)):
        stride, dilation = (x[axis] if x else 1 for x in (strides, dilations))
        at = {**at, letter: at[letter.lower()] * stride + at[_TAPS[letter]] * dilation}
    return [AffineMap(len(loops), 0, tuple(at[x] for x in operand)) for operand in operands]
