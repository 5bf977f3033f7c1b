"""Runs a function in eager PyTorch and through the back end, and says how the two differ."""

import logging
import warnings
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch.testing._comparison import default_tolerances
from torch.utils._pytree import tree_leaves, tree_map_only


class Outcome(NamedTuple):
    faults: list[str]
    fallbacks: list[str]
    """The log's line for each operator that ran in PyTorch."""
    graphs: int


def copied(x, dtype=None):
    """With the strides, the offset, and what else the storage holds."""
    dtype = dtype if dtype and x.is_floating_point() else x.dtype
    if x.layout != torch.strided:
        return x.detach().to(dtype, copy=True).requires_grad_(x.requires_grad)
    storage = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage()).to(dtype, copy=True)
    copy = torch.empty(0, dtype=dtype)
    copy.set_(storage.untyped_storage(), x.storage_offset(), x.shape, x.stride())
    return copy.requires_grad_(x.requires_grad)


def observed(function, arguments, dtype=None):
    """The results, the arguments afterwards, and the gradients of those that want one."""
    arguments = tree_map_only(torch.Tensor, lambda x: copied(x, dtype), arguments)
    torch.manual_seed(0)
    results = tree_leaves(function(*arguments))
    tensors = [x for x in tree_leaves(arguments) if torch.is_tensor(x)]
    ends = [y for y in results if torch.is_tensor(y) and y.requires_grad]
    leaves = [x for x in tensors if x.requires_grad]
    gradients = []
    if ends and leaves:
        generator = torch.Generator().manual_seed(0)
        adjoints = [torch.randn(y.shape, generator=generator).to(y.dtype) for y in ends]
        gradients = torch.autograd.grad(ends, leaves, adjoints, materialize_grads=True)
    return {"result": results, "argument": tensors, "gradient": [*gradients]}


def _layout(x):
    moving = [step for step, n in zip(x.stride(), x.shape, strict=True) if n > 1]
    return moving if x.numel() else []


def _are_close(got, wanted, tolerances):
    rtol, atol = tolerances.get(wanted.dtype) or default_tolerances(wanted.dtype)
    if not (wanted.is_floating_point() or wanted.is_complex()):
        return got == wanted
    wide = torch.complex128 if wanted.is_complex() else torch.float64
    return torch.isclose(got.to(wide), wanted.to(wide), rtol, atol, equal_nan=True)


def difference(got, wanted, precise, tolerances, has_values=True):
    """``precise()`` gives the result in float64, or None."""
    if not torch.is_tensor(got) or not torch.is_tensor(wanted):
        is_same = type(got) is type(wanted) and (got == wanted or (got != got and wanted != wanted))
        return None if is_same else f"{got!r}, not {wanted!r}"
    types = [(x.shape, x.dtype, x.layout, x.requires_grad) for x in (got, wanted)]
    if types[0] != types[1]:
        return "{}, not {}".format(*types)
    got, wanted = got.detach().to_dense(), wanted.detach().to_dense()
    if not has_values or (is_right := _are_close(got, wanted, tolerances)).all():
        return None
    exact = precise() if wanted.is_floating_point() else None
    if exact is not None and exact.shape == wanted.shape:
        exact = exact.detach().to_dense()
        is_right |= _are_close(got, exact.to(wanted.dtype), tolerances)
        errors = (wanted.double() - exact).abs().nan_to_num(0, 0)
        is_right |= (got.double() - exact).abs() <= errors
    if is_right.all():
        return None
    pairs = [x[~is_right][:3].tolist() for x in (got, wanted)]
    return f"{(~is_right).sum()} of {got.numel()} differ: {pairs[0]}, not {pairs[1]}"


@contextmanager
def _logged_lines():
    lines, handler, logger = [], logging.Handler(logging.WARNING), logging.getLogger("lamina")
    handler.emit = lambda record: lines.append(record.getMessage())
    logger.addHandler(handler)
    try:
        yield lines
    finally:
        logger.removeHandler(handler)


def _once(function):
    """Its result, which is None if it raises."""
    results = []

    def cached():
        if not results:
            try:
                results.append(function())
            except Exception:
                results.append(None)
        return results[0]

    return cached


def compare(function, arguments, *, tolerances=None, has_values=True, dynamic=False, before=None):
    """What PyTorch's own tracing changes or cannot do, as ``aot_eager`` shows, is no fault.

    The compiled function is first called on the arguments ``before``, if there are any.
    """

    def through(backend):
        torch._dynamo.reset()
        torch._dynamo.utils.counters.clear()
        compiled = torch.compile(function, backend=backend, dynamic=dynamic)
        if before is not None:
            observed(compiled, before)
        return observed(compiled, arguments)

    traced = _once(lambda: through("aot_eager"))
    precise = _once(lambda: observed(function, arguments, torch.float64))
    with warnings.catch_warnings(action="ignore"), _logged_lines() as lines:
        wanted = observed(function, arguments)
        try:
            got = through("lamina")
        except Exception:
            if traced() is not None:
                raise
            return Outcome([], lines, 0)
        graphs, faults = torch._dynamo.utils.counters["stats"]["unique_graphs"], []

        def fault(role, number, reference):
            x, y = got[role][number], reference[role][number]
            found = difference(
                x, y, lambda: precise() and precise()[role][number], tolerances or {}, has_values
            )
            has_strides = role != "gradient" and torch.is_tensor(y) and y.layout == torch.strided
            if not found and has_strides and _layout(x) != _layout(y):
                return f"strides {x.stride()}, not {y.stride()}"
            return found

        for role in wanted:
            assert len(got[role]) == len(wanted[role])
            for number in range(len(wanted[role])):
                found = fault(role, number, wanted)
                if found and (traced() is None or fault(role, number, traced())):
                    faults.append(f"{role} {number}: {found}")
    return Outcome(faults, [line for line in lines if "runs in PyTorch" in line], graphs)
