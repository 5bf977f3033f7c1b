"""Compares a kernel with its own source, run by Python."""

import lamina
import numpy as np


def copies(args):
    return [x.copy() if isinstance(x, np.ndarray) else x for x in args]


def leaves(x):
    return [y for part in x for y in leaves(part)] if isinstance(x, tuple) else [x]


def assert_same(got, wanted, rtol=0.0):
    assert type(got) is type(wanted), (got, wanted)
    if isinstance(wanted, tuple | list):
        for x, y in zip(got, wanted, strict=True):
            assert_same(x, y, rtol)
    elif wanted is not None and not callable(wanted):
        got, wanted = np.asarray(got), np.asarray(wanted)
        if rtol and wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol, rtol, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)


def in_python(function, args):
    with np.errstate(all="ignore"):
        return function(*(own := copies(args))), own


def check_compiled(function, *args, rtol=0.0, **options):
    """Its results, with their types, and what it writes."""
    kernel = lamina.kernel(function, **options)
    assert_same((kernel(*(own := copies(args))), own), in_python(kernel.function, args), rtol)


def check_interpreted(function, *args, rtol=0.0):
    """The same for its IR, as text. That is much quicker."""
    kernel = lamina.kernel(function)
    text = lamina.print_module(kernel.module(*args))
    names = kernel.function.__code__.co_varnames
    feeds = dict(zip(names, own := copies(args), strict=False))
    got = lamina.interpret(text, {k: x for k, x in feeds.items() if f'name = "{k}"' in text})
    result, written = in_python(kernel.function, args)
    arrays = [x for x in written if isinstance(x, np.ndarray)]
    returned = [x for x in leaves(result) if x is not None and not any(x is y for y in arrays)]
    assert_same((got, own), (list(map(np.asarray, returned)), written), rtol)
