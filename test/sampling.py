import pytest


def sampled(values, one_in):
    """Parameters that are too slow to try all in CI. ``make test-all`` tries the others."""
    return [
        pytest.param(value, marks=pytest.mark.slow if number % one_in else ())
        for number, value in enumerate(values)
    ]
