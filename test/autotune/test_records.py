"""Records outlive their process, and survive each other and damage."""

import inspect
import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import lamina
import pytest
from lamina import autotune
from lamina.autotune.records import Budget, Record, Records
from sample_models import assert_close, perceptron, rows, saved
from tuning import PRODUCT, kernel_texts, records_in

SMALL = PRODUCT.format(m=13, k=24, n=40)
RECORD = Record("some-cpu", "a kernel", ("a schedule",), 2.0, 1.0, Budget(8))
TUNING = {"kernel_tuning": True, "kernel_tuning_steps": 1}

PRELUDE = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[1] / "support")!r})
import lamina, pytest, tuning
from sample_models import perceptron
stopwatch = tuning.Stopwatch().install(pytest.MonkeyPatch())
"""


def in_a_process(script):
    return subprocess.run([sys.executable, "-c", PRELUDE + script], capture_output=True, text=True)


def built(**options):
    from lamina import te

    a, b = te.placeholder((11, 32), "float32", "a"), te.placeholder((32, 48), "float32", "b")
    k = te.reduce_axis((0, 32), "k")
    c = te.compute((11, 48), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), "c")
    return lamina.build(te.create_schedule(c.op), [a, b, c], polyhedral=True, **options)


@pytest.mark.slow
def test_a_second_process_reuses_every_record(stopwatch, cache_dir, caplog):
    untuned = kernel_texts(lamina.compile(perceptron()))
    script = f"""{inspect.getsource(built)}
built(**{TUNING})
print(repr(tuning.kernel_texts(lamina.compile(perceptron(), **{TUNING}))))"""
    first = in_a_process(script)
    assert first.returncode == 0, first.stderr
    assert [bool(record["choice"]) for record in records_in(cache_dir)] == [True] * 3
    for options in ({}, TUNING):
        caplog.clear()
        model = lamina.compile(perceptron(), min_log_level=1, **options)
        built(min_log_level=1, **options)
        assert repr(kernel_texts(model)) == first.stdout.strip() != repr(untuned)
        assert "1 of 1 kernels have tuning records" in caplog.messages
    assert not stopwatch.timed
    assert_close(model.run(rows(5)), lamina.interpret(perceptron(), rows(5)))


def test_a_cached_model_hides_no_newer_record(stopwatch, cache_dir, tmp_path, caplog):
    def compiled():
        caplog.clear()
        model = lamina.compile(path, min_log_level=1)
        return kernel_texts(model), "the whole model is in the cache" in caplog.messages

    path = saved(perceptron(), tmp_path)
    untuned, _ = compiled()
    assert compiled() == (untuned, True)
    tuned = kernel_texts(lamina.compile(perceptron(), **TUNING))
    assert [compiled(), compiled()] == [(tuned, False), (tuned, True)]

    lamina.compile(SMALL, **TUNING)
    assert compiled() == (tuned, True), "another kernel's record does not concern it"

    stopwatch.rule = lambda space, schedule, sizes: 1.0 if schedule == space.start else 2.0
    lamina.compile(perceptron(), kernel_tuning=True, kernel_tuning_steps=2)
    assert compiled() == (untuned, False)
    shutil.rmtree(cache_dir / "tuning")
    assert compiled() == (untuned, True)


@pytest.mark.slow
def test_killing_the_tuner_loses_only_the_kernel_that_it_was_on(stopwatch, cache_dir):
    killed = in_a_process(f"""
import os, signal
def rule(space, schedule, sizes):
    if schedule != space.start and len(tried := tried_on.union([space])) > 1:
        os.kill(os.getpid(), signal.SIGKILL)
    if schedule != space.start:
        tried_on.add(space)
    return tuning.any_change_wins(space, schedule, sizes)
stopwatch.rule, tried_on = rule, set()
lamina.compile(perceptron(), **{TUNING})""")
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert [bool(record["choice"]) for record in records_in(cache_dir)] == [True]
    lamina.compile(perceptron(), **TUNING)
    assert len({name for name, _ in stopwatch.timed}) == 1
    assert len(records_in(cache_dir)) == 2


def test_a_reader_sees_whole_records_among_concurrent_writers(caplog):
    records = Records(RECORD.hardware)
    records.put(RECORD)

    def write_and_read(number):
        records.put(replace(RECORD, choice=(str(number) * 2000,)))
        records.put(replace(RECORD, subject=f"kernel {number}"))
        return records.get(RECORD.key)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(write_and_read, range(100)))
    assert len(list(records.folder.iterdir())) == 101
    assert not caplog.messages


def test_merging_keeps_the_faster(cache_dir, tmp_path, monkeypatch):
    mine = [RECORD, replace(RECORD, subject="second"), replace(RECORD, subject="third")]
    theirs = [
        replace(mine[0], choice=("faster",), after=0.5),
        replace(mine[1], choice=("slower",), after=1.5),
        replace(RECORD, hardware="other-cpu"),
    ]
    for folder, records in [(tmp_path / "theirs", theirs), (cache_dir, mine)]:
        monkeypatch.setenv("LAMINA_CACHE_DIR", str(folder))
        for record in records:
            Records(record.hardware).put(record)

    (damaged := tmp_path / "theirs/tuning/z.json").write_text("{")
    with pytest.raises(lamina.InvalidModelError, match=r"z\.json: the tuning record is damaged"):
        autotune.merge_records(tmp_path / "theirs")
    assert len(records_in(cache_dir)) == 3
    damaged.unlink()

    assert autotune.merge_records(tmp_path / "theirs") == 2
    for record in (theirs[0], mine[1], mine[2], theirs[2]):
        assert Records(record.hardware).get(record.key) == record


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda text: text[:50], "is damaged"),
        (lambda text: "[]", "not a tuning record"),
        (lambda text: text.replace("nn.mul", "nn.add"), "belongs elsewhere"),
        (lambda text: text.replace("axes [[0], [1]]", "axes [[0]]"), "schedule is not valid"),
    ],
)
def test_a_damaged_record_is_ignored_and_replaced(change, warning, stopwatch, cache_dir, caplog):
    untuned, tuned = (kernel_texts(lamina.compile(SMALL, **x)) for x in ({}, TUNING))
    (path,) = (cache_dir / "tuning").rglob("*.json")
    path.write_text(change(path.read_text()))
    assert kernel_texts(lamina.compile(SMALL)) == untuned
    assert warning in caplog.text
    assert kernel_texts(lamina.compile(SMALL, **TUNING)) == tuned
    assert kernel_texts(lamina.compile(SMALL)) == tuned


def test_a_record_of_a_later_release_is_left_alone(caplog):
    records = Records(RECORD.hardware)
    records.put(RECORD)
    (path,) = records.folder.iterdir()
    path.write_text(later := json.dumps({"version": 2}))
    assert records.get(RECORD.key) is None
    records.put(RECORD)
    assert path.read_text() == later
    assert "upgrade Lamina" in caplog.text


def test_tuning_still_applies_where_records_cannot_be_written(stopwatch, cache_dir, caplog):
    untuned = kernel_texts(lamina.compile(SMALL))
    (cache_dir / "tuning").write_text("a file in the folder's way")
    assert kernel_texts(lamina.compile(SMALL, **TUNING)) != untuned
    assert "a tuning record is not kept" in caplog.text


def test_records_are_for_one_number_of_threads(stopwatch):
    untuned = kernel_texts(lamina.compile(SMALL))
    lamina.compile(SMALL, thread_num_per_node=1, **TUNING)
    texts = [kernel_texts(lamina.compile(SMALL, thread_num_per_node=n)) for n in (1, 3)]
    assert [text == untuned for text in texts] == [False, True]
