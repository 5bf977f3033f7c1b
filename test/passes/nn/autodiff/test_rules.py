"""Each rule agrees with finite differences, and so does the gradient of what it builds."""

import pytest
from gradient_cases import CASES
from gradient_checks import assert_matches_differences, differentiated, random_feeds


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_finite_differences(name, order):
    function, shapes = CASES[name]
    assert_matches_differences(differentiated(function, shapes, order), random_feeds(shapes))
