import numpy as np
import pytest
from lamina.dialects.common.arrays import Array, copy_into
from lamina.errors import InvalidModelError

DATA = np.arange(100, dtype=np.float32)


@pytest.fixture
def stored(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(b"odd" + DATA.tobytes())
    return path, Array.in_file(path, 3, (4, 25), DATA.dtype)


def test_equality_is_by_bits():
    assert Array.of(np.float32([np.nan])) == Array.of(np.float32([np.nan]))
    assert Array.of(np.float32([0.0])) != Array.of(np.float32([-0.0]))
    assert Array.of(np.zeros(2, np.float32)) != Array.of(np.zeros(2, np.int32))
    assert Array.of(DATA.astype(">f4")) == Array.of(DATA)


def test_an_array_is_a_read_only_copy():
    data = DATA.copy()
    array = Array.of(data)
    data[0] = 9
    assert array.read()[0] == 0
    assert not array.read().flags.writeable


def test_a_file_is_read_at_any_offset(stored):
    _, array = stored
    assert array == Array.of(DATA.reshape(4, 25))
    np.testing.assert_array_equal(array.read(), DATA.reshape(4, 25))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(b"odd" + (DATA + 1).tobytes()), "offset 3 has changed"),
        (lambda path: path.write_bytes(b"odd"), "ends at byte 403, but the file has 3"),
        (lambda path: path.unlink(), "cannot read weights: No such file"),
    ],
)
def test_a_damaged_file_is_an_error_and_not_wrong_weights(stored, damage, message):
    path, array = stored
    damage(path)
    with pytest.raises(InvalidModelError, match=message):
        array.read()


def test_an_array_in_memory_spills_to_the_cache(cache_dir):
    path, offset = Array.of(DATA).locate()
    assert path.is_relative_to(cache_dir)
    path.write_bytes(b"cut short")
    assert Array.of(DATA).locate() == (path, offset)
    np.testing.assert_array_equal(np.fromfile(path, DATA.dtype, offset=offset), DATA)


@pytest.mark.parametrize("view", [lambda x: x, np.transpose, lambda x: x[1::2, None, -3:]])
def test_a_file_is_read_in_slabs(view, tmp_path, monkeypatch):
    data = np.arange(37 * 53, dtype=np.float32).reshape(37, 53)
    data.tofile(tmp_path / "data")
    monkeypatch.setattr("lamina.dialects.common.arrays._SLAB_BYTES", 500)
    array = Array.in_file(tmp_path / "data", 0, data.shape, data.dtype)
    assert array == Array.of(data)
    copy_into(copy := np.zeros_like(view(data)), view(array.read()))
    np.testing.assert_array_equal(copy, view(data))
