"""What a compiled graph may give.

No one tolerance suits a random graph: ``floor(exp(x))`` and ``a * b - c`` magnify a last bit
without limit. So the interpreter also runs with a few bits of noise wherever a compiler may round
in another way. An element that the noise never reaches must match bit for bit. Any other must lie
about as near as the noisy runs do.
"""

from itertools import product

import ml_dtypes
import numpy as np
from lamina.core.dtypes import F64, is_float
from lamina.dialects import nn
from lamina.dialects.entry import function_signature, main_function
from lamina.dialects.interpreter import RULES, interpret_module
from lamina.dialects.interpreter.core import Interpreter

NOISE_SEEDS = 12
"""Each runs twice, with opposite noise, so that one of the two crosses any nearby step."""
ALLOWED_SPREADS = 8

_APPROXIMATE = (nn.MulOp, nn.PowOp, nn.ExpOp, nn.LogOp, nn.TanhOp, nn.ErfOp, nn.SinOp, nn.CosOp)
_REDUCING = (nn.ReduceOp, nn.PoolOp, nn.MatmulOp, nn.ConvOp)


class _Noise:
    def __init__(self, seed, sign):
        self.numbers, self.sign = np.random.default_rng(seed), sign
        self.cancels = seed % 4 == 3  # What is nearly zero may be zero, where much is singular.
        self.inexact = set()

    def wrap(self, rule):
        def noisy(run, op, *operands):
            result = np.asarray(rule(run, op, *operands))
            tainted = not self.inexact.isdisjoint(op.operands)
            scale = _error_scale(rule, run, op, operands, result, tainted)
            if scale is not None or tainted:
                self.inexact.add(op.result)
            return result if scale is None else self.disturb(op, result, scale)

        return noisy

    def disturb(self, op, result, scale):
        limits = ml_dtypes.finfo(result.dtype)
        signs = self.sign * self.numbers.choice([-1.0, 1.0], result.shape)
        ulps = self.numbers.uniform(1, 2, result.shape) * (1 if result.itemsize == 2 else 4)
        noise = (
            signs * ulps * np.maximum(float(limits.eps) * scale, float(limits.smallest_subnormal))
        )
        if self.cancels:
            noise = np.where(abs(result.astype(F64)) <= abs(noise), -result.astype(F64), noise)
        keep = (scale == 0) | ~np.isfinite(scale)
        result = np.where(keep, result, (result.astype(F64) + noise).astype(result.dtype))
        if isinstance(op, _REDUCING):  # The order of the terms decides the sign of a zero.
            result = np.where(result == 0, (0.0 * signs).astype(result.dtype), result)
        return result


def _error_scale(rule, run, op, operands, result, tainted):
    """The magnitude that rounding errors in ``op`` are relative to. None if it is exact."""
    if not is_float(result.dtype):
        return None
    sizes = [np.abs(x.astype(F64)) for x in operands]
    if isinstance(op, _REDUCING):
        chooses = "kind" in op.properties and op.kind.data in ("max", "min")
        return np.zeros(result.shape) if chooses else np.asarray(rule(run, op, *sizes))
    if isinstance(op, nn.SinOp | nn.CosOp):
        return np.minimum(sizes[0], 1) + np.abs(result.astype(F64))
    if isinstance(op, nn.AddOp | nn.SubOp) and tainted:
        return sizes[0] + sizes[1]
    if isinstance(op, _APPROXIMATE) or (isinstance(op, nn.DivOp) and tainted):
        return np.abs(result.astype(F64))
    return None


def _noisy_run(module, feeds, noise):
    main = main_function(module)
    symbols = function_signature(main).bind_symbols([x.shape for x in feeds.values()])
    rules = {kind: noise.wrap(rule) for kind, rule in RULES.items()}
    return Interpreter(rules, symbols).block(main.body.block, list(feeds.values()))


def _identical(a, b):
    if not is_float(a.dtype):
        return a == b
    a, b = a.astype(F64), b.astype(F64)
    return ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))


class Oracle:
    def __init__(self, module, feeds):
        self.module, self.feeds = module, feeds
        self.expected = interpret_module(module, feeds)

    def objection(self, outputs):
        """What is wrong with ``outputs``, if anything."""
        for n, (got, expected) in enumerate(zip(outputs, self.expected, strict=True)):
            if (got.shape, got.dtype) != (expected.shape, expected.dtype):
                return f"y{n} is {got.dtype}{got.shape}, not {expected.dtype}{expected.shape}"
            wrong = ~_identical(got, expected)
            for seed, sign in product(range(NOISE_SEEDS), (1, -1)):
                if wrong.any():
                    noisy = _noisy_run(self.module, self.feeds, _Noise(seed, sign))[n]
                    wrong &= ~_explained(got, expected, noisy)
            if wrong.any():
                at = tuple(map(int, np.argwhere(wrong)[0]))
                return (
                    f"y{n}{list(at)} is {got[at]!r}, not {expected[at]!r} "
                    f"({wrong.sum()} of {wrong.size} elements are wrong)"
                )
        return None


def _explained(got, expected, noisy):
    reached = ~_identical(noisy, expected)
    if not is_float(expected.dtype):
        return reached
    got, expected, noisy = (x.astype(F64) for x in (got, expected, noisy))
    with np.errstate(invalid="ignore"):
        spread, error = np.abs(noisy - expected), np.abs(got - expected)
    return reached & (~np.isfinite(spread) | (error <= ALLOWED_SPREADS * spread))
