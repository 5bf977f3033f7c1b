from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st
from lamina.core.index import evaluate, symbol
from lamina.passes.plan.packing import Lifetime, pack
from lamina.runtime.system.memory import ALIGNMENT, aligned

N, M = symbol("n"), symbol("m")
UNITS = [1, N, M, N * M, (N + 1) // 2, (N + 2) * (M + 3)]


@st.composite
def lifetimes(draw, units):
    first = draw(st.integers(0, 20))
    size = draw(st.sampled_from(units)) * draw(st.sampled_from([0, 4, 64, 100, 128, 192, 640]))
    return Lifetime(aligned(size), first, first + draw(st.integers(0, 12)))


def meet(a, b):
    return a.first <= b.last and b.first <= a.last


@given(st.lists(lifetimes(UNITS), max_size=25), st.integers(0, 40), st.integers(0, 40))
def test_live_blocks_never_overlap_at_any_size(blocks, n, m):
    offsets, total = pack(blocks)
    symbols = {"n": n, "m": m}
    spans = [
        (evaluate(offset, symbols), evaluate(offset + block.size, symbols))
        for block, offset in zip(blocks, offsets, strict=True)
    ]
    assert all(start % ALIGNMENT == 0 and end <= evaluate(total, symbols) for start, end in spans)
    for (a, (a_start, a_end)), (b, (b_start, b_end)) in combinations(
        zip(blocks, spans, strict=True), 2
    ):
        assert not meet(a, b) or min(a_end, b_end) <= max(a_start, b_start)


@given(st.lists(lifetimes([1]), max_size=25))
def test_each_block_takes_the_lowest_gap_that_larger_ones_leave(blocks):
    blocks.sort(key=lambda block: (-block.size, block.first))
    expected = []
    for block in blocks:
        start = 0
        placed = zip(expected, blocks, strict=False)
        for offset, size in sorted((o, other.size) for o, other in placed if meet(block, other)):
            if offset < start + block.size:
                start = max(start, offset + size)
        expected.append(start)
    assert pack(blocks)[0] == expected


def test_a_long_chain_with_a_fan_in_needs_only_what_is_live():
    chain = [Lifetime(128, step, step + 1) for step in range(2000)]
    kept = [Lifetime(64, step, 2000) for step in range(2000)]
    assert pack(chain + kept)[1] == 2 * 128 + 2000 * 64
