"""A kernel gives Python's result, or an error that shows the line."""

import re
import runpy

import lamina
import numpy as np
import pytest
from random_kernels import function_from

X, M = np.arange(4, dtype=np.float32), np.ones((3, 4), np.float32)
K = np.array([1, 9, -9], np.int32)

REFUSED = {
    "a comprehension is not": "y = [a for a in x]  # !",
    "'try' is not supported": "try:  # !\n pass\nfinally:\n pass",
    "use assert": "raise ValueError  # !",
    "print is not supported": "print(x[0])  # !",
    "rand is not supported": "x[0] = np.random.rand()  # !",
    "np.sort is not supported": "x[:] = np.sort(x)  # !",
    "np.exp with out= is not": "np.exp(x, out=x)  # !",
    "'missing' is not defined": "x[0] = missing  # !",
    "'t' is not assigned here": "x[0] = t  # !\nt = 1",
    "'t' must keep one type, but is int32 on one path and float64": (
        "t = k[0]\nfor i in range(3):  # !\n t = t + x[i]\nx[0] = t"
    ),
    "is a 1-dimensional array of float32 on one path": "t = x[0]\nif t:  # !\n t = x\nx[0] = t",
    "the result must keep one type": "if x[0]:  # !\n return x[0]\nreturn k[0]",
    "an index must be an integer, got float32": "x[x[0]] = 1  # !",
    "3 indices are too many": "m[0, 0, 0] = 1  # !",
    "use .any() or .all()": "if x > 0:  # !\n pass",
    "float64 cannot update an array of int32": "k += 0.5  # !",
    "Python integer 300 out of bounds for uint8": "k[0] = np.uint8(k[0]) + 300  # !",
    "'t' is assigned in a parallel loop": (
        "t = 0.0\nfor i in lamina.parallel(range(4)):\n t = t * 2 + x[i]  # !\nx[0] = t"
    ),
    "'last' is assigned in a parallel loop": (
        "for i in lamina.parallel(range(4)):\n last = x[i]\nx[0] = last  # !"
    ),
    "every iteration of the parallel loop would update m[0, 1]": (
        "for i in lamina.parallel(range(4)):\n if x[i]:\n  m[0, 1] += x[i]  # !"
    ),
    "every iteration of the parallel loop would update x": (
        "for i in lamina.parallel(range(3)):\n x += m[i]  # !"
    ),
    "cannot be left by break": "for i in lamina.parallel(range(4)):  # !\n break",
    "may share its memory with 'm'": "row = m[0] if x[0] else x * 2\nrow[0] = 1  # !",
    "may share its memory with 'flat'": "flat = m[1:].ravel()\nm[1, 0] = 5  # !\nx[0] = flat[0]",
    "TABLE is a constant": "TABLE[0] = 1  # !",
    "make it an array": "x[0] = (1, 2)[k[0]]  # !",
    "main calls itself": "main(x, m, k)  # !",
    "needs a shape that is known before": "for i in range(3):  # !\n t = x[:i] * 2\nx[0] = t.sum()",
}

FAILING = {
    "index 9 is out of range for an axis of 4": "x[k[1]] = 1  # !",
    "index -9 is out of range for an axis of 4": "for i in range(2, 3):\n x[0] = x[k[i]]  # !",
    "index 4 is out of range for an axis of 4": "for i in range(len(x)):\n x[i] = x[i + 1]  # !",
    "index 2 is out of range for an axis of 2": "x[0] = x[1:3][k[0] + 1]  # !",
    "index 9 is out of range for an axis of 3": "x[:] = m[k[1]] * 2  # !",
    "index 9 is out of range": "x[:3] = x[k]  # !",
    "the shapes differ along an axis": "x[:] = x + m[:, 0]  # !",
    "an integer is divided by zero": "k[0] = 1 // (len(x) - 4)  # !",
    "must fit in 64 bits": "t = 1\nfor i in range(70):\n t *= len(x)  # !\nk[0] = t % 7",
    "out of range for uint8": "k[0] = np.uint8(k[0]) + len(x) * 100  # !",
    "the step of a range cannot be zero": "for i in range(0, 4, k[0] - 1):  # !\n x[i] = 0",
    "'t' has not been assigned": "if x[0]:\n t = 1\nx[0] = t  # !",
    "a size cannot be negative": "x[0] = np.zeros(k[2]).sum()  # !",
    "np.max needs at least one element": "x[0] = x[k[1] :].max()  # !",
    "it needs 3 items to unpack": "a, b, c = x  # !",
    "x is too short": "assert len(x) > 4, 'x is too short'  # !",
    "ended without a result": "if x[0]:  # !\n return 1",
}


def kernel_with(body):
    """And the place of the line that is marked."""
    lines = ["def main(x, m, k):", *(f" {line}" for line in body.splitlines())]
    function = function_from("\n".join(lines) + "\n", "user.py", TABLE=np.zeros(2))
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith("# !"))
    return lamina.kernel(function), rf"user\.py:{number}:\d+: ", lines[number - 1].strip()


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_unsupported_shows_its_line(message):
    kernel, place, line = kernel_with(REFUSED[message])
    pattern = rf"^{place}.*{re.escape(message)}.*\n    {re.escape(line)}$"
    with pytest.raises(lamina.UnsupportedError, match=pattern):
        kernel.module(X, M, K)


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("message", FAILING)
def test_where_python_fails_so_does_the_kernel(message, compiled):
    kernel, place, _ = kernel_with(FAILING[message])
    feeds = {"x": X.copy(), "m": M.copy(), "k": K.copy()}
    with pytest.raises(lamina.InputError, match=f"{place}.*{re.escape(message)}"):
        kernel(**feeds) if compiled else lamina.interpret(kernel.module(**feeds), feeds)


def test_an_error_in_a_callee_names_the_call():
    source = "def inner(x):\n return x.foo\ndef main(x):\n return 1 + inner(x)\n"
    with pytest.raises(
        lamina.UnsupportedError, match=r"(?s)^user\.py:2:9: .*called at user\.py:4:13$"
    ):
        lamina.kernel(function_from(source, "user.py"))(X)


def test_a_function_without_source_is_refused():
    with pytest.raises(lamina.UnsupportedError, match="cannot read the source of <lambda>"):
        lamina.kernel(eval("lambda x: x[0]"))(X)


def test_a_file_that_has_changed_since_its_import_is_not_trusted(tmp_path):
    (path := tmp_path / "user.py").write_text("def main(x):\n    return x + 1\n")
    first, second = (runpy.run_path(str(path))["main"] for _ in range(2))
    lamina.kernel(first).module(1)
    path.write_text("def main(x):\n    return x - 10\n")
    lamina.kernel(first).module(1)
    with pytest.raises(lamina.UnsupportedError, match="has not changed since its import"):
        lamina.kernel(second).module(1)
