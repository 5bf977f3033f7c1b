import os
import signal
import subprocess
import sys

import pytest
from lamina import LaminaError
from lamina.runtime.system.files import cache_dir, protect, staging_in, write_atomically


@pytest.fixture(params=["unnamed", "named"])
def either_kind(request, monkeypatch):
    """Some file systems have no files without names."""
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE")


def write(path, data=b"new", **keywords):
    with write_atomically(path, **keywords) as file:
        file.write(data)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o755, 0o444])
def test_a_file_keeps_its_mode(mode, tmp_path, either_kind):
    write(path := tmp_path / "file", b"old")
    path.chmod(mode)
    write(path)
    assert (path.stat().st_mode & 0o777, path.read_bytes()) == (mode, b"new")
    assert os.listdir(tmp_path) == ["file"]


def test_a_new_file_follows_the_umask(tmp_path, either_kind):
    before = os.umask(0o027)
    try:
        write(tmp_path / "file")
    finally:
        os.umask(before)
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o640


def test_nobody_else_can_read_a_private_file_while_it_is_written(tmp_path, either_kind):
    (tmp_path / "file").touch(0o600)
    with write_atomically(tmp_path / "file") as file:
        assert os.fstat(file.fileno()).st_mode & 0o077 == 0


def test_the_data_is_synced_before_the_rename_and_the_folder_after(tmp_path, monkeypatch):
    write(path := tmp_path / "file", b"old")
    seen = []
    monkeypatch.setattr(os, "fsync", lambda fd: seen.append((os.fstat(fd), path.read_bytes())))
    write(path, b"newer")
    assert [(status.st_ino, data) for status, data in seen] == [
        (path.stat().st_ino, b"old"),
        (tmp_path.stat().st_ino, b"newer"),
    ]
    assert seen[0][0].st_size == 5


def test_a_failed_write_leaves_the_old_file_alone(tmp_path, either_kind):
    write(path := tmp_path / "file", b"old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (os.listdir(tmp_path), path.read_bytes()) == (["file"], b"old")


def test_what_a_killed_writer_left_goes_with_the_next_write(tmp_path):
    script = """
import os, pathlib, sys
from lamina.runtime.system.files import staging_in, write_atomically
folder = pathlib.Path(sys.argv[1])
del os.O_TMPFILE
with staging_in(folder) as staging, write_atomically(folder / "file") as file:
    (staging / "part").touch()
    file.write(bytes(100_000))
    os.kill(os.getpid(), 9)"""
    assert subprocess.call([sys.executable, "-c", script, tmp_path]) == -signal.SIGKILL
    assert len(os.listdir(tmp_path)) == 2
    (tmp_path / ".notes.partial").write_text("the user's")
    write(tmp_path / "other")
    assert sorted(os.listdir(tmp_path)) == [".notes.partial", "other"]


def test_a_live_writer_keeps_its_files(tmp_path, either_kind):
    with staging_in(tmp_path) as staging, write_atomically(tmp_path / "slow") as file:
        (staging / "part").touch()
        file.write(bytes(100_000))
        write(tmp_path / "quick")
        assert (staging / "part").exists()
    assert sorted(os.listdir(tmp_path)) == ["quick", "slow"]


def test_a_source_is_not_replaced_under_any_of_its_names(tmp_path):
    write(source := tmp_path / "source", b"old")
    protect(source)
    (tmp_path / "link").symlink_to(source)
    for path in (source, tmp_path / "link"):
        with pytest.raises(LaminaError, match="refusing to overwrite the model's source"):
            write(path)
    with pytest.raises(LaminaError, match="refusing"):
        write(source.rename(tmp_path / "moved"))
    assert (tmp_path / "moved").read_bytes() == b"old"
    write(source)


def test_the_default_cache_is_private(tmp_path, monkeypatch):
    monkeypatch.delenv("LAMINA_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_dir().stat().st_mode & 0o777 == 0o700
