"""A project is written whole or not at all, and never at the cost of a user's file."""

import json
from pathlib import Path

import pytest
from lamina import LaminaError
from lamina.export.folder import MANIFEST, replace_project
from lamina.tools.compile import main
from sample_models import perceptron, saved

OLD = {"a.c": "old a", "kernels/one.c": "one", "Constant/w.bin": [b"1", memoryview(b"2")]}
NEW = {"a.c": "new a", "runtime/b.c": "b", "Constant/w.bin": b"3"}


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.name != MANIFEST)
    return {str(x.relative_to(folder)): x.is_file() and x.read_text() for x in paths}


@pytest.fixture
def folder(tmp_path):
    replace_project(tmp_path / "rt/cpu_codegen", OLD, {})
    return tmp_path / "rt/cpu_codegen"


def test_our_old_files_go_and_the_users_stay(folder):
    (folder / "notes.txt").write_text("mine")
    replace_project(folder, NEW, {})
    files = {"a.c": "new a", "runtime/b.c": "b", "Constant/w.bin": "3", "notes.txt": "mine"}
    assert contents(folder) == files | {"runtime": False, "Constant": False}


def test_an_edited_file_that_is_no_longer_needed_stays(folder):
    (folder / "kernels/one.c").write_text("tuned")
    replace_project(folder, NEW, {})
    assert (folder / "kernels/one.c").read_text() == "tuned"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("a.c", "a.c: .* it has been edited"),
        ("runtime/b.c", "b.c: .* it is not one of ours"),
        ("runtime", "cannot write the project: Not a directory"),
        (MANIFEST, "it is damaged or from a later release"),
    ],
)
def test_a_users_file_in_the_way_changes_nothing(folder, path, message):
    (folder / path).parent.mkdir(exist_ok=True)
    (folder / path).write_text("mine")
    before = contents(folder)
    with pytest.raises(LaminaError, match=message):
        replace_project(folder, NEW, {})
    assert contents(folder) == before


def test_a_manifest_reaches_nothing_outside(folder, tmp_path):
    (outside := tmp_path / "one.c").write_text("one")
    (folder / "link").symlink_to(tmp_path)
    manifest = json.loads((folder / MANIFEST).read_text())
    paths = "../../one.c", str(outside), "link/one.c"
    manifest["files"] |= dict.fromkeys(paths, manifest["files"]["kernels/one.c"])
    (folder / MANIFEST).write_text(json.dumps(manifest))
    replace_project(folder, NEW, {})
    assert outside.read_text() == "one"


@pytest.mark.parametrize("is_fresh", [True, False])
def test_an_interruption_at_any_move_changes_nothing(tmp_path, monkeypatch, is_fresh):
    folder, rename = tmp_path / "rt/cpu_codegen", Path.rename
    if not is_fresh:
        replace_project(folder, OLD, {})
    before = contents(tmp_path)
    for stop in range(len(NEW) + 1 + (0 if is_fresh else len(OLD) + 1)):

        def interrupted(source, destination, moves=iter(range(99)), stop=stop):  # noqa: B008
            if next(moves) == stop:
                raise KeyboardInterrupt
            return rename(source, destination)

        monkeypatch.setattr(Path, "rename", interrupted)
        with pytest.raises(KeyboardInterrupt):
            replace_project(folder, NEW, {})
        assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-p", "length:3"], "length"),
        (["-fpara_json_file=CMakeLists.txt"], "is in the way of the project's CMakeLists.txt"),
        (["-fpara_json_file=."], "is in the way of"),
        (["-fpara_json_file=../../model.onnx/para.json"], "cannot write"),
        (["-mtriple=aarch64-apple-darwin"], "a project runs on Linux"),
    ],
)
def test_a_failed_run_leaves_nothing(tmp_path, capsys, flags, message):
    path = saved(perceptron(), tmp_path)
    assert main([str(path), "--device=cpu", "-o", str(tmp_path / "rt"), *flags]) == 1
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]
