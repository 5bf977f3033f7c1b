"""PyTorch's own database of operators and sample inputs, through the back end.

``pytest -s -m ""`` also prints the share of operators that compile with no fall back.
"""

import warnings
from collections import Counter
from functools import cache

import pytest
from sampling import sampled

torch = pytest.importorskip("torch")

from torch_comparison import compare, observed  # noqa: E402

PARTS = 100
CASES = {
    "float32": (torch.float32, 4),
    "int64": (torch.int64, 1),
    "float64": (torch.float64, 1),
    "bfloat16": (torch.bfloat16, 1),
    "gradient": (torch.float32, 2),
    "dynamic": (torch.float32, 1),
}
"""The type of each case's samples, and how many it takes."""


@cache
def operators():
    """Not at collection, since the import takes seconds."""
    with warnings.catch_warnings(action="ignore"):
        from torch.testing._internal import common_methods_invocations as database

    # Dynamo would give up at this wrapper's seeding, and ``observed`` seeds every call anyway.
    database.wrapper_set_seed = lambda operator, *args, **keywords: operator(*args, **keywords)
    return database.op_db


def declared_tolerances(info):
    """The widest that the entry declares, for any device: Lamina too sums in its own order."""
    found = {}
    for entry in info.decorators:
        for decorator in getattr(entry, "decorators", [entry]):
            overrides = getattr(decorator, "d", {}).items()
            for dtype, x in overrides:
                given = (x.rtol, x.atol) if hasattr(x, "atol") else (0, x)
                known = found.get(dtype) or torch.testing._comparison.default_tolerances(dtype)
                found[dtype] = tuple(map(max, known, given))
    return found


def samples(info, case, function):
    """Spread over those that eager takes. The one of a single sample has elements, if any has."""
    dtype, count = CASES[case]
    wants_gradient = case == "gradient"
    if dtype not in info.supported_dtypes("cpu") or (wants_gradient and not info.supports_autograd):
        return []
    torch.manual_seed(0)
    given = info.sample_inputs("cpu", dtype, requires_grad=wants_gradient)
    usable = [((x.input, *x.args), x.kwargs) for x in given]
    if count < 3:
        sized = [x for x in usable if torch.is_tensor(x[0][0]) and x[0][0].numel() > 1]
        usable = sized or usable
    numbers = sorted({(2 * n + 1) * len(usable) // (2 * count) for n in range(count)})
    return [usable[n] for n in numbers if usable and runs(function, usable[n])]


def runs(function, sample):
    try:
        observed(function, [sample])
    except Exception:  # Some samples are meant for other tests, and some have no gradient.
        return False
    return True


def check(info, case):
    """The outcome, or None if the operator has no such case."""
    operator = info.op

    def call(arguments, keywords):
        return operator(*arguments, **keywords)

    def function(*samples):
        return [call(*sample) for sample in samples]

    with warnings.catch_warnings(action="ignore"):
        chosen = samples(info, case, function)
    if not chosen:
        return None
    has_values = "empty" not in info.name and not info.has_nondeterministic_output
    return compare(
        function,
        chosen,
        tolerances=declared_tolerances(info),
        has_values=has_values,
        dynamic=case == "dynamic",
    )


@pytest.fixture(scope="module")
def tally():
    counts = Counter()
    yield counts
    for case in (case for case in CASES if counts[case, "captured"]):
        whole, captured = counts[case, "whole"], counts[case, "captured"]
        print(f"\n{case}: {whole} of {captured} captured operators compile with no fall back")


@pytest.mark.parametrize("part", sampled(range(PARTS), one_in=PARTS))
@pytest.mark.parametrize("case", sampled(CASES, one_in=4))
def test_operators_match_eager(case, part, tally):
    faults = {}
    for info in operators()[part::PARTS]:
        if outcome := check(info, case):
            tally[case, "captured"] += bool(outcome.graphs)
            tally[case, "whole"] += bool(outcome.graphs) and not outcome.fallbacks
            if outcome.faults:
                faults[info.full_name] = outcome.faults
    assert faults == {}
