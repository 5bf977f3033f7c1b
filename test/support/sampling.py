import pytest


def sampled(values, one_in):
    """Parameters that are too slow to try all in CI. ``make test-all`` tries the others."""
    rows = (value if isinstance(value, tuple) else (value,) for value in values)
    return [
        pytest.param(*row, marks=pytest.mark.slow if number % one_in else ())
        for number, row in enumerate(rows)
    ]
