from itertools import cycle

from lamina.runtime.program import Launch
from lamina.runtime.timing import median_timings

A, B = (Launch(name, (), (), 1) for name in "ab")


def test_only_the_calls_that_went_the_way_of_the_first_count():
    calls = cycle([[(A, 9.0)], [(B, 50.0)], [(A, 2.0)], [(A, 70.0), (B, 70.0)], [(A, 1.0)]])
    assert median_timings(calls.__next__) == [(A, 2.0)]
