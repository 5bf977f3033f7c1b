"""The gradients of a convolution, which are convolutions again."""

from __future__ import annotations

from collections.abc import Sequence

from ....core.dtypes import working_type
from ....core.index import Index
from ....dialects.nn import Tensor
from ....dialects.nn.helpers.window_gradients import Phase, Windows
from ....dialects.te import terms
from ....dialects.te.fallbacks import with_fallback
from ....dialects.te.stage_graph import axis_variables
from ....dialects.te.terms import TensorRef, Term


def conv_input_gradient(windows: Windows, g: Tensor, weight: Tensor, groups: int) -> Tensor:
    *sizes, inputs, outputs = weight.shape
    rank = len(sizes)
    apart = weight.reshape([*sizes, inputs, groups, outputs // groups])
    swapped = apart.transpose([*range(rank), rank + 2, rank + 1, rank])
    swapped = swapped.reshape([*sizes, outputs // groups, groups * inputs])

    def term(phases: Sequence[Phase], g: Tensor) -> Tensor:
        taps = swapped.slice(
            [*(x.last for x in phases), 0, 0],
            [*(x.count for x in phases), *swapped.shape[rank:]],
            [*(1 if x.count == 1 else -x.step for x in phases), 1, 1],
        )
        return g.conv(taps, [1] * rank, [x.gap for x in phases])

    fast = windows.spread(term, g)
    if 0 in (*fast.shape, *g.shape) or not windows.overhang(g.shape[1:-1]):
        return fast
    return _exact_input_gradient(fast, g, weight, windows.low, windows.strides, windows.dilations)


def _exact_input_gradient(
    fast: Tensor, g: Tensor, weight: Tensor, *geometry: Sequence[int]
) -> Tensor:
    """``fast`` is the gradient of a convolution's input, which convolved zeros around ``g``.

    ``geometry`` is the padding before the input, the strides and the dilations.
    """
    head, filters = (TensorRef(x.shape, x.dtype) for x in (g, weight))
    image, *place, channel = axis_variables(fast.shape)
    *sizes, inputs, outputs = weight.shape
    axes = list(zip(place, g.shape[1:-1], *geometry, strict=True))
    groups = 1 if inputs == fast.shape[-1] else fast.shape[-1] // inputs
    wide, per_group = working_type(g.dtype), outputs // groups

    def share(*reduced: Index) -> Term:
        *taps, output = reduced
        output += channel // inputs * per_group if groups != 1 else 0
        window, conditions = [], []
        for tap, (n, count, low, step, gap) in zip(taps, axes, strict=True):
            start = n + low - tap * gap
            window.append(start // step)
            conditions += (start, (count - 1) * step - start, -(start % step))
        a = terms.load(head, [image, *window, output])
        b = terms.load(filters, [*taps, channel % inputs if groups != 1 else channel, output])
        product = terms.cast(a, wide) * terms.cast(b, wide)
        return terms.branch(conditions, lambda: product, lambda: terms.constant(0, wide))

    exact = terms.cast(terms.reduce("add", [*sizes, per_group], share), g.dtype)
    return with_fallback(fast, exact, {head: g, filters: weight})


def conv_weight_gradient(windows: Windows, g: Tensor, x: Tensor, groups: int) -> Tensor:
    """A convolution whose batch is the channels of the padded ``x``, with ``g`` as its filters."""
    sizes, inputs, outputs = windows.sizes, x.shape[-1] // groups, g.shape[-1]
    batch, *places, _ = g.shape
    strides, dilations, spatial = windows.strides, windows.dilations, range(1, x.rank - 1)
    axes = zip(sizes, dilations, places, strides, strict=True)
    seen = [(size - 1) * gap + (n - 1) * step + 1 for size, gap, n, step in axes]
    x = x.slice([0] * x.rank, [batch, *seen, x.shape[-1]])
    batch_last = [*spatial, 0, x.rank - 1]
    if groups == 1:
        image = x.transpose([x.rank - 1, *spatial, 0])
        return image.conv(g.transpose(batch_last), dilations, strides).transpose(batch_last)
    apart = x.reshape([batch, *seen, groups, inputs])
    if inputs != 1 and isinstance(batch, int):
        image = apart.transpose([x.rank, *spatial, x.rank - 1, 0])
        image = image.reshape([inputs, *seen, groups * batch])
        return image.conv(g.transpose(batch_last), dilations, strides).transpose(batch_last)
    # The groups stay the channels, so the batch becomes one more axis of the window.
    image = apart.transpose([x.rank, *range(x.rank)])
    result = image.conv(g.reshape([batch, *places, 1, outputs]), [1, *dilations], [1, *strides])
    return result.reshape([inputs, *sizes, outputs]).transpose(batch_last)
