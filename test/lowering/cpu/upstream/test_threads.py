"""A kernel of one task shares its parallel loops with the pool."""

import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import lamina
import numpy as np
import pytest
from projects.building import build, export
from projects.library import Library

SIZE = 200_003
T, M = f"tensor<{SIZE}xf32>", f"memref<{SIZE}xf32>"
GATHERS = f"""func.func @main(%x: {T}, %at: memref<{SIZE}xindex>, %steps: index) -> ({T}, index) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant {SIZE} : index
  %before = nn.add %x, %x : {T}
  %from = bufferization.to_buffer %before : {T} to {M}
  %to = memref.alloc() : {M}
  %total = scf.for %t = %c0 to %steps step %c1 iter_args(%sum = %c0) -> index {{
    %more = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%sum) -> index {{
      %j = memref.load %at[%i] : memref<{SIZE}xindex>
      %y = memref.load %from[%j] : {M}
      memref.store %y, %to[%i] : {M}
      scf.reduce(%j : index) {{
      ^bb0(%a: index, %b: index):
        %c = arith.addi %a, %b : index
        scf.reduce.return %c : index }} }}
    scf.yield %more : index }}
  %gathered = bufferization.to_tensor %to : {M} to {T}
  %after = nn.neg %gathered : {T}
  return %after, %total : {T}, index }}"""
X, AT = np.arange(SIZE, dtype="f"), np.random.default_rng(0).permutation(SIZE)


def check(outputs, steps):
    np.testing.assert_array_equal(outputs[0], -2 * X[AT])
    assert outputs[1] == steps * AT.sum()


@pytest.mark.parametrize("threads", [1, 3])
def test_loops_between_other_launches_in_calls_at_once(threads):
    model = lamina.compile(GATHERS, thread_num_per_node=threads)
    with ThreadPoolExecutor(10) as callers:  # More than the pool has boards for.
        for steps, outputs in enumerate(callers.map(lambda n: model(X, AT, n), range(1, 21)), 1):
            check(outputs, steps)


def test_a_failure_on_any_thread_reaches_the_caller():
    model = lamina.compile(GATHERS, thread_num_per_node=3)
    for place in (0, SIZE // 2, SIZE - 1):
        (at := AT.copy())[place] = -5
        with pytest.raises(
            lamina.InputError, match=r":11:7: memref.load: index -5 is out of range"
        ):
            model(X, at, 2)
    check(model(X, AT, 1), 1)


def test_a_saved_kernel_starts_the_workers(tmp_path):
    text = """func.func @main(%a: memref<?xf32>, %x: f32) {
        %zero = arith.constant 0 : index
        %n = memref.dim %a, %zero : memref<?xf32>
        affine.for %i = 0 to %n { affine.store %x, %a[%i] : memref<?xf32> }
        return }"""
    lamina.compile(text).save(path := tmp_path / "fill.lamina")
    script = f"""import lamina, numpy, threading
lamina.load({str(path)!r}, thread_num_per_node=2)(a := numpy.zeros(10**6, "f"), 2.0)
print(int(a.sum()), threading.active_count())"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2000000 2\n"


def test_memory_is_freed_without_a_dealloc_and_after_a_failure():
    model = lamina.compile("""func.func @main(%at: index, %x: i8) {
        affine.for %t = 0 to 8 {
          %m = memref.alloc() : memref<20000000xi8>
          affine.for %i = 0 to 20000000 step 4096 { affine.store %x, %m[%i] : memref<20000000xi8> }
          %y = memref.load %m[%at] : memref<20000000xi8>
          %same = arith.cmpi eq, %x, %y : i8
          cf.assert %same, "lost" }
        return }""")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(20):
        model(4096, 1)
        with pytest.raises(lamina.InputError):
            model(-1, 1)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000


@pytest.mark.slow
def test_a_c_project_runs_them_and_reports_the_line(tmp_path):
    (source := tmp_path / "gathers.mlir").write_text(GATHERS)
    with Library(build(export(source, tmp_path / "project"))) as library:
        check(library.run({"x": X, "at": AT, "steps": np.array(3)}), 3)
        with pytest.raises(Exception, match=f"mlir:11:7: memref.load: index {SIZE} is out"):
            library.run({"x": X, "at": AT + 1, "steps": np.array(1)})
