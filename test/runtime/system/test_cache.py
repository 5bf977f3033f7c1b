import hashlib
import json
import os
import time

import pytest
from lamina import LaminaError
from lamina.runtime.system.cache import Store, compiler_fingerprint, make_key, max_bytes

DATA = bytes(range(256)) * 20


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store", 40_000)


def test_an_entry_is_its_data_and_a_json_file_with_its_sha256(store):
    assert store.read("a", ".o") is None
    store.write("a", ".o", DATA, {"tasks": "n * 3"})
    assert store.path("a", ".o").read_bytes() == DATA
    description = json.loads(store.path("a", ".json").read_text())
    assert description["sha256"] == hashlib.sha256(DATA).hexdigest()
    data, metadata = store.read("a", ".o")
    assert (data, metadata["tasks"]) == (DATA, "n * 3")


@pytest.mark.parametrize("suffix", [".o", ".json"])
def test_no_flipped_bit_or_truncation_goes_unnoticed(store, suffix):
    store.write("a", ".o", DATA[:50], {"tasks": "12"})
    whole, path = store.read("a", ".o"), store.path("a", suffix)
    content = path.read_bytes()
    for position in range(len(content)):
        flipped = bytearray(content)
        flipped[position] ^= 1 << position % 8
        for damaged in (flipped, content[:position]):
            path.write_bytes(damaged)
            assert store.read("a", ".o") in (None, whole)
    assert store.read("a", ".o") is None


def test_an_entry_under_another_key_is_a_miss(store):
    store.write("a", ".o", DATA, {})
    for suffix in (".o", ".json"):
        store.path("a", suffix).rename(store.path("b", suffix))
    assert store.read("b", ".o") is None


def test_the_least_recently_used_entries_go_first(store):
    for age, key in enumerate("cba", 1):
        store.write(key, ".o", DATA * 2, {})
        for suffix in (".o", ".json"):
            os.utime(store.path(key, suffix), (age, age))
        if key == "b":
            assert store.read("c", ".o")
    assert [key for key in "abc" if store.read(key, ".o")] == ["a", "c"]
    assert sum(path.stat().st_size for path in store.folder.iterdir()) <= store.max_bytes


def test_an_entry_that_cannot_fit_evicts_nothing(store):
    store.write("small", ".o", DATA, {})
    store.write("large", ".o", DATA * 10, {})
    assert store.read("small", ".o") and not store.read("large", ".o")


def test_only_old_partial_files_are_swept(store):
    store.folder.mkdir()
    old, new = store.folder / ".1.partial", store.folder / ".2.partial"
    for path in (old, new):
        path.write_bytes(DATA)
    os.utime(old, (time.time() - 7200,) * 2)
    store.trim()
    assert list(store.folder.iterdir()) == [new]


def test_keys_differ_with_their_parts_and_with_the_compiler(monkeypatch):
    keys = {make_key("ab", "c"), make_key("a", "bc"), make_key("ab", "c", {"cse": False})}
    monkeypatch.setattr("lamina.runtime.system.cache.compiler_fingerprint", lambda: "edited")
    assert len(keys | {make_key("ab", "c")}) == 4


@pytest.mark.parametrize(
    ("name", "is_source"),
    [
        ("autodiff.py", True),
        ("te/ops.py", True),
        ("te/templates/cpu/device.c", True),
        ("te/__pycache__/ops.pyc", False),
        ("test/test_ops.py", False),
    ],
)
def test_the_fingerprint_covers_all_the_source(name, is_source, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "lamina.runtime.system.cache.__file__", str(tmp_path / "runtime/system/cache.py")
    )
    for path in (tmp_path / "te" / "__init__.py", tmp_path / name):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("old")
    before = compiler_fingerprint.__wrapped__()
    (tmp_path / name).write_text("new")
    assert (compiler_fingerprint.__wrapped__() != before) == is_source


def test_the_bound_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("LAMINA_CACHE_MAX_MB", "12")
    assert Store.for_models().max_bytes + 16 * Store.for_kernel("0").max_bytes == 12_000_000
    monkeypatch.setenv("LAMINA_CACHE_MAX_MB", "lots")
    with pytest.raises(LaminaError, match="LAMINA_CACHE_MAX_MB must be a whole number"):
        max_bytes()


def test_a_folder_is_listed_only_now_and_then_and_stays_within_its_bound(tmp_path, monkeypatch):
    store, listings, scan = Store(tmp_path, 64 * 8192), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listings.append(folder) or scan(folder))
    for number in range(200):
        store.write(f"{number:03}", ".o", b"code", {})
        assert len(os.listdir(tmp_path)) <= 2 * 64
    assert len(listings) == 40
    assert store.read("199", ".o")


def test_trimming_passes_over_a_file_that_another_process_has_removed(tmp_path):
    (tmp_path / "gone.o").symlink_to(tmp_path / "nothing")  # Listed, but without a status.
    (tmp_path / "large.o").write_bytes(bytes(1 << 16))
    Store(tmp_path, 1 << 15).trim()
    assert not (tmp_path / "large.o").exists()
