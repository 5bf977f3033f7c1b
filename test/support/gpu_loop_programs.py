"""Loop kernels that a GPU cuts into launches, or runs on blocks, each with its arguments."""

from copy import deepcopy

import lamina
import ml_dtypes
import numpy as np

PROGRAMS, _RANDOM = {}, np.random.default_rng(0)


def assert_agrees(text, feeds, tolerance=0, **options):
    """With the interpreter, in the results and in the arrays that are written."""
    ours, theirs = deepcopy(feeds), deepcopy(feeds)
    if options.get("device") == "rocm":
        text = text.replace("sm_80", "gfx90a")
    got = lamina.compile(text, **{"device": "cuda"} | options).run(ours)
    wanted = lamina.interpret(text, theirs)
    for x, y in zip([*got, *ours.values()], [*wanted, *theirs.values()], strict=True):
        if "plan.inline" in text:  # A tile's sums may be reordered.
            tolerance = max(float(ml_dtypes.finfo(y.dtype).eps), 1e-6)
        if tolerance:
            x, y = np.asarray(x, float), np.asarray(y, float)
            np.testing.assert_allclose(x, y, tolerance, tolerance * np.abs(y).max(initial=0))
        else:
            np.testing.assert_array_equal(x, y, strict=True)


def ptx_of(source):
    program = lamina.compile(source, device="cuda", march="sm_80")._build.program
    return "".join(code.ptx for code in program.gpu_codes.values())


def floats(*shape):
    return _RANDOM.normal(size=shape).astype("f")


def program(name, signature, body, **feeds):
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(3))
    PROGRAMS[name] = f"func.func @main{signature} {{\n{constants}{body}\n}}", feeds


def sweep(source, target):
    return f"""scf.parallel (%i) = (%c1) to (%last) step (%c1) {{
        %l = arith.subi %i, %c1 : index
        %r = arith.addi %i, %c1 : index
        %x = memref.load {source}[%l] : memref<?xf32>
        %y = memref.load {source}[%r] : memref<?xf32>
        %p = arith.mulf %x, %y : f32
        %s = arith.addf %p, %x : f32
        %w = arith.remf %s, %y : f32
        memref.store %w, {target}[%i] : memref<?xf32>
    }}"""


LAST = "%n = memref.dim %a, %c0 : memref<?xf32>\n%last = arith.subi %n, %c1 : index\n"

program(
    "time_steps_from_a_scalar",
    "(%a: memref<?xf32>, %b: memref<?xf32>, %steps: index)",
    f"""{LAST}
    scf.for %t = %c0 to %steps step %c1 {{ {sweep("%a", "%b")} {sweep("%b", "%a")} }}
    return""",
    a=floats(300),
    b=floats(300),
    steps=3,
)
program(
    "buffers_that_swap",
    "(%a: memref<?xf32>, %b: memref<?xf32>) -> f32",
    f"""{LAST} %c3 = arith.constant 3 : index
    %new, %old = scf.for %t = %c0 to %c3 step %c1 iter_args(%u = %a, %v = %b)
        -> (memref<?xf32>, memref<?xf32>) {{
      {sweep("%u", "%v")}
      scf.yield %v, %u : memref<?xf32>, memref<?xf32>
    }}
    %first = memref.load %new[%c1] : memref<?xf32>
    return %first : f32""",
    a=floats(200),
    b=floats(200),
)
program(
    "cholesky",
    "(%a: memref<?x?xf64>)",
    """%n = memref.dim %a, %c0 : memref<?x?xf64>
    affine.for %j = 0 to %n {
      %d = affine.load %a[%j, %j] : memref<?x?xf64>
      %root = math.sqrt %d : f64
      affine.store %root, %a[%j, %j] : memref<?x?xf64>
      affine.parallel (%i) = (%j + 1) to (symbol(%n)) {
        %x = affine.load %a[%i, %j] : memref<?x?xf64>
        %y = arith.divf %x, %root : f64
        affine.store %y, %a[%i, %j] : memref<?x?xf64>
      }
      affine.if affine_set<(j)[n] : (n - j - 2 >= 0)>(%j)[%n] {
        affine.parallel (%i) = (%j + 1) to (symbol(%n)) {
          affine.parallel (%k) = (%j + 1) to (symbol(%n)) {
            %x = affine.load %a[%i, %j] : memref<?x?xf64>
            %y = affine.load %a[%k, %j] : memref<?x?xf64>
            %z = affine.load %a[%i, %k] : memref<?x?xf64>
            %p = arith.mulf %x, %y : f64
            %s = arith.subf %z, %p : f64
            affine.store %s, %a[%i, %k] : memref<?x?xf64>
          }
        }
      }
    }
    return""",
    a=np.cov(floats(14, 40)),
)
program(
    "until_a_reduction_is_small",
    "(%a: memref<?xi32>) -> (i32, i32)",
    """%n = memref.dim %a, %c0 : memref<?xi32>
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %limit = arith.constant 9000 : i32
    %steps, %sum = scf.while (%k = %zero) : (i32) -> (i32, i32) {
      %total = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%one) -> i32 {
        %x = memref.load %a[%i] : memref<?xi32>
        scf.reduce(%x : i32) { ^bb0(%p: i32, %q: i32):
          %r = arith.addi %p, %q : i32
          scf.reduce.return %r : i32 }
      }
      %go = arith.cmpi sgt, %total, %limit : i32
      scf.condition(%go) %k, %total : i32, i32
    } do { ^bb0(%k: i32, %unused: i32):
      scf.forall (%i) in (%n) {
        %x = memref.load %a[%i] : memref<?xi32>
        %y = arith.shrsi %x, %one : i32
        memref.store %y, %a[%i] : memref<?xi32>
      }
      %next = arith.addi %k, %one : i32
      scf.yield %next : i32
    }
    return %steps, %sum : i32, i32""",
    a=_RANDOM.integers(0, 20, 5000).astype("i"),
)
program(
    "a_temporary_for_each_row",
    "(%a: memref<?x?xf32>)",
    """%m = memref.dim %a, %c0 : memref<?x?xf32>
    %n = memref.dim %a, %c1 : memref<?x?xf32>
    %last = arith.subi %n, %c1 : index
    %back = arith.constant -1 : index
    scf.parallel (%i) = (%c0) to (%m) step (%c1) {
      %t = memref.alloc(%n) : memref<?xf32>
      %row = memref.subview %a[%i, %last] [1, %n] [1, %back]
          : memref<?x?xf32> to memref<?xf32, strided<[?], offset: ?>>
      memref.copy %row, %t : memref<?xf32, strided<[?], offset: ?>> to memref<?xf32>
      scf.for %j = %c0 to %n step %c1 {
        %x = memref.load %t[%j] : memref<?xf32>
        memref.store %x, %a[%i, %j] : memref<?x?xf32>
      }
      memref.dealloc %t : memref<?xf32>
    }
    return""",
    a=floats(4200, 5),
)
program(
    "sparse_matvec",
    "(%starts: memref<?xi32>, %columns: memref<?xi32>, %x: memref<?xf16>, %y: memref<?xf16>)",
    """%n = memref.dim %y, %c0 : memref<?xf16>
    %zero = arith.constant 0.0 : f16
    %one = arith.constant 1 : i32
    scf.parallel (%i) = (%c0) to (%n) step (%c1) {
      %next = arith.addi %i, %c1 : index
      %first = memref.load %starts[%i] : memref<?xi32>
      %end = memref.load %starts[%next] : memref<?xi32>
      %sum = scf.for %k = %first to %end step %one iter_args(%s = %zero) -> f16 : i32 {
        %at = arith.index_cast %k : i32 to index
        %column = memref.load %columns[%at] : memref<?xi32>
        %j = arith.index_cast %column : i32 to index
        %v = memref.load %x[%j] : memref<?xf16>
        %t = arith.addf %s, %v : f16
        scf.yield %t : f16
      }
      memref.store %sum, %y[%i] : memref<?xf16>
    }
    return""",
    starts=np.sort(_RANDOM.integers(0, 900, 151)).astype("i"),
    columns=_RANDOM.integers(0, 70, 900).astype("i"),
    x=floats(70).astype("e"),
    y=np.zeros(150, "e"),
)

TILED = """
builtin.module attributes {lamina.stage = "kernels", lamina.gpu = {arch = "sm_80"}} {
func.func private @loops(
    %a: memref<?x?xTYPE> {nn.shape = #nn.indices<[n, d]>},
    %b: memref<?x?xTYPE> {nn.shape = #nn.indices<[d, d]>},
    %c: memref<?x?xTYPE> {nn.shape = #nn.indices<[n, d]>}) attributes {plan.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %n = memref.dim %a, %c0 : memref<?x?xTYPE>
  %d = memref.dim %a, %c1 : memref<?x?xTYPE>
  scf.parallel (%i) = (%c0) to (%n) step (%c64) {
    %left = arith.subi %n, %i : index
    %m = arith.minsi %left, %c64 : index
    %x = memref.subview %a[%i, 0] [%m, %d] [1, 1]
        : memref<?x?xTYPE> to memref<?x?xTYPE, strided<[?, 1], offset: ?>>
    %y = memref.subview %c[%i, 0] [%m, %d] [1, 1]
        : memref<?x?xTYPE> to memref<?x?xTYPE, strided<[?, 1], offset: ?>>
    %t = memref.alloc(%m, %d) : memref<?x?xTYPE>
    plan.inline %x, %b, %t, %m names [t] {
      te.kernel @tile(%p: tensor<?x?xTYPE, #nn.indices<[min(64, t), d]>>,
                      %q: tensor<?x?xTYPE, #nn.indices<[d, d]>>) {
        %wide = te.stage {
          %0 = te.load %q[i0, i1] : TYPE
          %1 = nn.cast %0 : f32
          te.yield %1
        } : tensor<?x?xf32, #nn.indices<[d, d]>>
        %product = te.stage {
          %0 = te.reduce kind "add" axes [r0] extents [d] {
            %1 = te.load %p[i0, r0] : TYPE
            %2 = nn.cast %1 : f32
            %3 = te.load %wide[r0, i1] : f32
            %4 = nn.mul %2, %3 : f32
            te.yield %4
          } : f32
          te.yield %0
        } : tensor<?x?xf32, #nn.indices<[min(64, t), d]>>
        %peak = te.stage {
          %0 = te.reduce kind "max" axes [r0] extents [d] {
            %1 = te.load %product[i0, r0] : f32
            te.yield %1
          } : f32
          te.yield %0
        } : tensor<?xf32, #nn.indices<[min(64, t)]>>
        %lowered = te.stage {
          %0 = te.load %product[i0, i1] : f32
          %1 = te.load %peak[i0] : f32
          %2 = nn.sub %0, %1 : f32
          %3 = nn.cast %2 : TYPE
          te.yield %3
        } : tensor<?x?xTYPE, #nn.indices<[min(64, t), d]>>
        te.yield %lowered
      }
    }
    %corner = memref.load %t[%c0, %c1] : memref<?x?xTYPE>
    memref.store %corner, %t[%c0, %c0] : memref<?x?xTYPE>
    memref.copy %t, %y : memref<?x?xTYPE> to memref<?x?xTYPE, strided<[?, 1], offset: ?>>
    memref.dealloc %t : memref<?x?xTYPE>
    scf.reduce
  }
  func.return
}
func.func @main(%a: tensor<?x?xTYPE, #nn.indices<[n, d]>>,
                %b: tensor<?x?xTYPE, #nn.indices<[d, d]>>)
    -> tensor<?x?xTYPE, #nn.indices<[n, d]>> {
  %c = plan.call %a, %b callee @loops : tensor<?x?xTYPE, #nn.indices<[n, d]>>
  func.return %c : tensor<?x?xTYPE, #nn.indices<[n, d]>>
}
}
"""
for _type, _dtype in {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}.items():
    _feeds = {"a": floats(75, 70).astype(_dtype), "b": floats(70, 70).astype(_dtype)}
    PROGRAMS[f"tiles_of_{_type}"] = TILED.replace("TYPE", _type), _feeds
