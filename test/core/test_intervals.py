from hypothesis import given
from hypothesis import strategies as st
from lamina.core.intervals import IntervalMap

RANGES = st.tuples(st.integers(0, 20), st.integers(0, 20))


@given(st.lists(RANGES), RANGES)
def test_it_agrees_with_a_value_for_each_byte(assigned, asked):
    intervals, plain = IntervalMap(-1), [-1] * 20
    for value, (start, end) in enumerate(assigned):
        intervals.assign(start, end, value)
        plain[start:end] = [value] * (end - start)
    found = [value for start, end, value in intervals.pieces(*asked) for _ in range(start, end)]
    assert found == plain[slice(*asked)]
