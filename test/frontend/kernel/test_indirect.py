"""Indices and bounds that come from data, in loops that are reordered and vectorised."""

import lamina
import numpy as np
import pytest

STARTS = np.array([0, 3, 3, 2, 7], np.int32)
COLUMNS = np.array([4, -1, 0, 2, -5, 1, 1], np.int32)


@lamina.kernel
def add_rows(starts, columns, x, y):
    for i in range(y.shape[0]):
        for k in range(starts[i], starts[i + 1]):
            row = columns[k]
            for j in range(y.shape[1]):
                y[i, j] = y[i, j] * 2 + x[row, j]


@pytest.mark.parametrize("width", [0, 1, 16, 64, 135])
def test_rows_are_updated_in_order(width):
    x, y = np.random.default_rng(0).standard_normal((2, 5, width), np.float32)
    add_rows.function(STARTS, COLUMNS, x, expected := y[:4].copy())
    add_rows(STARTS, COLUMNS, x, y[:4])
    np.testing.assert_array_equal(y[:4], expected)


@pytest.mark.parametrize(
    ("columns", "widths", "message"),
    [
        (COLUMNS - 1, (70, 70), "index -6 is out of range for an axis of 5"),
        (COLUMNS[:6], (0, 0), "index 6 is out of range for an axis of 6"),
        (COLUMNS, (127, 128), "index 127 is out of range for an axis of 127"),
        (COLUMNS, (3, 128), "index 3 is out of range for an axis of 3"),
        (COLUMNS, (69, 70), "index 69 is out of range for an axis of 69"),
    ],
)
def test_every_index_is_still_checked(columns, widths, message):
    x, y = np.ones((5, widths[0]), np.float32), np.ones((4, widths[1]), np.float32)
    with pytest.raises(lamina.InputError, match=message):
        add_rows(STARTS, columns, x, y)


def test_a_count_takes_indices_from_both_ends():
    @lamina.kernel
    def count(values, counts):
        for i in range(len(values)):
            counts[values[i]] += 1

    count(COLUMNS, counts := np.zeros(5, np.int32))
    assert counts.tolist() == [2, 2, 1, 0, 2]


def test_a_scan_and_a_sort_take_any_length():
    @lamina.kernel
    def running(x):
        return np.cumsum(x), np.argsort(x)

    x = np.random.default_rng(0).permutation(300)
    np.testing.assert_array_equal(running(x), running.function(x))
