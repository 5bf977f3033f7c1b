"""Programs that mix upstream's dialects, each with its arguments and what NumPy makes of them.

A reference takes the arguments, may write them, and gives the results.
"""

import re
from typing import NamedTuple

import numpy as np


def mlir(text):
    """``T3x?`` is a tensor of f32, ``M3`` a memref, ``I3`` a tensor of i32, ``%c2`` an index."""
    kinds = {"T": "tensor<{}f32>", "M": "memref<{}f32>", "I": "tensor<{}i32>"}
    text = re.sub(
        r"\b([TMI])((?:(?:\d+|\?)x?)*)(?![\w?])",
        lambda found: kinds[found[1]].format(found[2] and f"{found[2]}x"),
        text,
    )
    numbers = sorted(set(re.findall(r"%c(\d+)\b", text)))
    constants = " ".join(f"%c{n} = arith.constant {n} : index" for n in numbers)
    return re.sub(r"(func\.func .*\{)$", lambda found: f"{found[1]} {constants}", text, flags=re.M)


class Case(NamedTuple):
    text: str
    arguments: tuple
    reference: object


CASES, _RANDOM = {}, np.random.default_rng(0)


def floats(*shape):
    return _RANDOM.normal(size=shape).astype("f")


def case(text, *arguments):
    def register(reference):
        CASES[reference.__name__] = Case(mlir(text), arguments, reference)

    return register


@case(
    """func.func @main(%a: f32, %n: index, %flag: i1) -> (f32, index) {
    %i = arith.index_cast %n : index to i32
    %f = arith.sitofp %i : i32 to f32
    %p = arith.mulf %a, %f : f32
    %r = arith.select %flag, %p, %a : f32
    %m = arith.shli %n, %c2 : index
    return %r, %m : f32, index }""",
    2,
    3,
    True,
)
def scalars(a, n, flag):
    return np.float32(a * n), n << 2


@case(
    """func.func @main(%a: M?x?, %b: M?x?, %c: M?x?) {
    linalg.matmul ins(%b, %c : M?x?, M?x?) outs(%a : M?x?)
    return }""",
    floats(3, 5),
    floats(3, 4),
    floats(4, 5),
)
def linalg_on_open_memrefs(a, b, c):
    a += b @ c


@case(
    """func.func @main(%x: T3x5) -> (T3, I3) {
    %low = arith.constant dense<0xFF800000> : T3
    %none = arith.constant dense<-1> : I3
    %e = math.exp %x : T3x5
    %r:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>,
      affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%e : T3x5) outs(%low, %none : T3, I3) {
    ^bb0(%v: f32, %best: f32, %at: i32):
      %j = linalg.index 1 : index
      %k = arith.index_cast %j : index to i32
      %wins = arith.cmpf ogt, %v, %best : f32
      %m = arith.select %wins, %v, %best : f32
      %n = arith.select %wins, %k, %at : i32
      linalg.yield %m, %n : f32, i32
    } -> (T3, I3)
    %l = math.log %r#0 : T3
    return %l, %r#1 : T3, I3 }""",
    floats(3, 5),
)
def argmax_between_graphs(x):
    return x.max(1), x.argmax(1)


@case(
    """func.func @main(%x: T?) -> (T?, T?) {
    %n = tensor.dim %x, %c0 : T?
    %r = scf.for %i = %c1 to %n step %c1 iter_args(%t = %x) -> T? {
      %j = arith.subi %i, %c1 : index
      %a = tensor.extract %t[%j] : T?
      %b = tensor.extract %t[%i] : T?
      %s = arith.addf %a, %b : f32
      %u = tensor.insert %s into %t[%i] : T?
      scf.yield %u : T? }
    %d = arith.subf %r, %x : T?
    return %r, %d : T?, T? }""",
    floats(7),
)
def running_sum_by_inserts(x):
    return x.cumsum(), x.cumsum() - x


@case(
    """func.func @main(%a: T6x4, %b: T4x5) -> T6x5 {
    %z = arith.constant dense<0.0> : T6x5
    %r = scf.for %i = %c0 to %c6 step %c4 iter_args(%t = %z) -> T6x5 {
      %n = affine.min affine_map<(i) -> (4, 6 - i)>(%i)
      %p = tensor.extract_slice %a[%i, 0] [%n, 4] [1, 1] : T6x4 to T?x4
      %o = tensor.extract_slice %t[%i, 0] [%n, 5] [1, 1] : T6x5 to T?x5
      %m = linalg.matmul ins(%p, %b : T?x4, T4x5) outs(%o : T?x5) -> T?x5
      %u = tensor.insert_slice %m into %t[%i, 0] [%n, 5] [1, 1] : T?x5 into T6x5
      scf.yield %u : T6x5 }
    return %r : T6x5 }""",
    floats(6, 4),
    floats(4, 5),
)
def tiled_matmul(a, b):
    return a @ b


@case(
    """func.func @main(%a: T4x3) -> T4x3 {
    %r = scf.forall (%i) in (4) shared_outs(%o = %a) -> T4x3 {
      %row = tensor.extract_slice %a[%i, 0] [1, 3] [1, 1] : T4x3 to T3
      %s = linalg.softmax dimension(0) ins(%row : T3) outs(%row : T3) -> T3
      %t = nn.tanh %s : T3
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %t into %o[%i, 0] [1, 3] [1, 1] : T3 into T4x3 } }
    return %r : T4x3 }""",
    floats(4, 3),
)
def forall_with_nn_inside(a):
    return np.tanh(np.exp(a) / np.exp(a).sum(1, keepdims=True))


@case(
    """func.func @main(%x: M?x?, %y: M?x?) {
    linalg.softmax dimension(1) ins(%x : M?x?) outs(%y : M?x?)
    return }""",
    floats(2, 3),
    floats(2, 3),
)
def softmax_on_memrefs(x, y):
    y[...] = np.exp(x) / np.exp(x).sum(1, keepdims=True)


@case(
    """func.func @main(%a: M4x4, %w: T4x4) -> T4x4 {
    %before = bufferization.to_tensor %a : M4x4 to T4x4
    %one = arith.constant 1.0 : f32
    memref.store %one, %a[%c1, %c2] : M4x4
    %after = bufferization.to_tensor %a : M4x4 to T4x4
    %p = nn.matmul %after, %w : T4x4
    bufferization.materialize_in_destination %p in writable %a : (T4x4, M4x4) -> ()
    %r = nn.neg %before : T4x4
    return %r : T4x4 }""",
    floats(4, 4),
    floats(4, 4),
)
def memref_through_the_graph(a, w):
    result, a[1, 2] = -a, 1
    a[...] = a @ w
    return result


@case(
    """func.func @main(%x: T4) -> (T4, T4) {
    %e = math.exp %x : T4
    %m = bufferization.to_buffer %e : T4 to memref<4xf32, strided<[?], offset: ?>>
    %z = arith.constant 0.0 : f32
    memref.store %z, %m[%c0] : memref<4xf32, strided<[?], offset: ?>>
    %t = bufferization.to_tensor %m : memref<4xf32, strided<[?], offset: ?>> to T4
    return %e, %t : T4, T4 }""",
    floats(4),
)
def a_buffer_of_a_tensor_is_a_copy(x):
    return np.exp(x), np.exp(x) * [0, 1, 1, 1]


@case(
    """func.func @main(%a: M4, %b: M4, %c: M4, %flag: i1) {
    %p = arith.select %flag, %a, %b : M4
    %v = memref.subview %p[1] [2] [1] : M4 to memref<2xf32, strided<[1], offset: 1>>
    %x = memref.load %c[%c0] : M4
    linalg.fill ins(%x : f32) outs(%v : memref<2xf32, strided<[1], offset: 1>>)
    return }""",
    floats(4),
    floats(4),
    floats(4),
    False,
)
def written_through_aliases(a, b, c, flag):
    b[1:3] = c[0]


@case(
    """func.func @main(%a: M4, %n: index) {
    %t = memref.alloc() : M4
    %r:2 = scf.for %k = %c0 to %n step %c1 iter_args(%p = %a, %q = %t) -> (M4, M4) {
      linalg.add ins(%p, %p : M4, M4) outs(%q : M4)
      scf.yield %q, %p : M4, M4 }
    memref.copy %r#0, %a : M4 to M4
    memref.dealloc %t : M4
    return }""",
    floats(4),
    3,
)
def two_buffers_take_turns(a, n):
    a *= 8


@case(
    """func.func @main(%a: M?) -> (M?, memref<2xf32, strided<[2]>>) {
    %n = memref.dim %a, %c0 : M?
    %m = arith.addi %n, %c1 : index
    %t = memref.alloc(%m) : M?
    %one = arith.constant 1.0 : f32
    linalg.fill ins(%one : f32) outs(%t : M?)
    affine.for %i = 0 to %n {
      %x = affine.load %a[%i] : M?
      affine.store %x, %t[%i + 1] : M? }
    %v = memref.subview %t[0] [2] [2] : M? to memref<2xf32, strided<[2]>>
    return %t, %v : M?, memref<2xf32, strided<[2]>> }""",
    floats(3),
)
def returned_memrefs(a):
    return np.r_[1, a], np.r_[1, a[1]]


@case(
    """func.func @main(%a: M2, %n: index) -> (M?, T?) {
    %m = memref.alloc(%n) : M?
    %x = memref.load %a[%c0] : M2
    linalg.fill ins(%x : f32) outs(%m : M?)
    memref.store %x, %a[%c1] : M2
    %k = arith.addi %n, %c2 : index
    %t = tensor.splat %x[%k] : T?
    return %m, %t : M?, T? }""",
    floats(2),
    3,
)
def sizes_from_a_scalar(a, n):
    a[1] = a[0]
    return np.full(n, a[0]), np.full(n + 2, a[0])


@case(
    """func.func @main(%x: T8) -> T? {
    %zero = arith.constant 0.0 : f32
    %e = tensor.empty() : T8
    %r:2 = scf.for %i = %c0 to %c8 step %c1 iter_args(%t = %e, %n = %c0) -> (T8, index) {
      %v = tensor.extract %x[%i] : T8
      %keep = arith.cmpf ogt, %v, %zero : f32
      %s:2 = scf.if %keep -> (T8, index) {
        %u = tensor.insert %v into %t[%n] : T8
        %m = arith.addi %n, %c1 : index
        scf.yield %u, %m : T8, index
      } else { scf.yield %t, %n : T8, index }
      scf.yield %s#0, %s#1 : T8, index }
    %kept = tensor.extract_slice %r#0[0] [%r#1] [1] : T8 to T?
    %root = math.sqrt %kept : T?
    return %root : T? }""",
    floats(8),
)
def size_from_data(x):
    return np.sqrt(x[x > 0])


@case(
    """func.func @main(%x: T?, %n: index) -> T? {
    %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> T? {
      %u = tensor.concat dim(0) %t, %x : (T?, T?) -> T?
      scf.yield %u : T? }
    %s = arith.negf %r : T?
    return %s : T? }""",
    floats(2),
    3,
)
def a_tensor_that_grows(x, n):
    return -np.tile(x, 4)


@case(
    """func.func @main(%x: T?, %n: index) -> T? {
    %one = arith.constant 1.0 : f32
    cf.br ^head(%c0, %x : index, T?)
    ^head(%i: index, %t: T?):
    %more = arith.cmpi slt, %i, %n : index
    cf.cond_br %more, ^body(%t : T?), ^exit
    ^body(%s: T?):
    %u = tensor.insert %one into %s[%i] : T?
    %j = arith.addi %i, %c1 : index
    %low = arith.index_cast %i : index to i32
    cf.switch %low : i32, [default: ^head(%j, %u : index, T?), 1: ^head(%j, %t : index, T?)]
    ^exit:
    %r = arith.addf %t, %x : T?
    return %r : T? }""",
    floats(5),
    3,
)
def branches_on_tensors(x, n):
    return x + np.where([1, 0, 1, 0, 0], 1, x)


@case(
    """memref.global "private" constant @table : M3 = dense<[1.0, 2.0, 4.0]>
    func.func private @walk(%t: T3, %n: index) -> T3 {
      %done = arith.cmpi eq, %n, %c0 : index
      cf.cond_br %done, ^stop, ^go
      ^stop: return %t : T3
      ^go:
      %m = arith.subi %n, %c1 : index
      %g = memref.get_global @table : M3
      %v = memref.load %g[%m] : M3
      %w = arith.constant dense<[3.0, 5.0, 7.0]> : T3
      %u = tensor.insert %v into %t[%m] : T3
      %p = nn.add %u, %w : T3
      %r = func.call @walk(%p, %m) : (T3, index) -> T3
      return %r : T3 }
    func.func @main(%x: T3) -> T3 {
      %r = func.call @walk(%x, %c2) : (T3, index) -> T3
      return %r : T3 }""",
    floats(3),
)
def recursion_with_constants(x):
    return np.array([4, 12, x[2] + 14])


@case(
    """func.func @main(%n: i32) -> i32 {
    %one = arith.constant 1 : i32
    %small = arith.cmpi sle, %n, %one : i32
    %r = scf.if %small -> i32 { scf.yield %one : i32 } else {
      %m = arith.subi %n, %one : i32
      %f = func.call @main(%m) : (i32) -> i32
      %p = arith.muli %f, %n : i32
      scf.yield %p : i32 }
    return %r : i32 }""",
    5,
)
def main_calls_itself(n):
    return 120


@case(
    """func.func private @clip(%x: f32) -> f32 {
      %zero = arith.constant 0.0 : f32
      %low = arith.cmpf olt, %x, %zero : f32
      cf.cond_br %low, ^a, ^b
      ^a: return %zero : f32
      ^b: return %x : f32 }
    func.func @main(%m: M?, %t: T4) -> T4 {
      %n = memref.dim %m, %c0 : M?
      scf.for %i = %c0 to %n step %c1 {
        %x = memref.load %m[%i] : M?
        %y = func.call @clip(%x) : (f32) -> f32
        memref.store %y, %m[%i] : M? }
      %r = linalg.map ins(%t : T4) outs(%t : T4) (%x: f32) {
        %y = func.call @clip(%x) : (f32) -> f32
        linalg.yield %y : f32 }
      return %r : T4 }""",
    floats(5),
    floats(4),
)
def callee_of_several_blocks(m, t):
    np.maximum(m, 0, out=m)
    return np.maximum(t, 0)


@case(
    """func.func @main(%v: vector<2x4xf32>, %t: T8) -> (vector<2x4xf32>, T8) {
    %pad = arith.constant 0.0 : f32
    %w = arith.mulf %v, %v : vector<2x4xf32>
    %x = vector.transfer_read %t[%c2], %pad : T8, vector<4xf32>
    %u = vector.transfer_write %x, %t[%c0] : vector<4xf32>, T8
    %mask = vector.create_mask %c1 : vector<4xi1>
    %s = vector.transfer_write %x, %u[%c4], %mask : vector<4xf32>, T8
    return %w, %s : vector<2x4xf32>, T8 }""",
    floats(2, 4),
    floats(8),
)
def vectors_and_tensors(v, t):
    return v * v, np.r_[t[2:6], t[2], t[5:]]


@case(
    """func.func @main(%x: T?x3, %k: index) -> (T?, T2x2) {
    %p = tensor.pad %x low[%k, 0] high[0, 1] {
    ^bb0(%i: index, %j: index):
      %n = arith.index_cast %i : index to i32
      %f = arith.sitofp %n : i32 to f32
      tensor.yield %f : f32
    } : T?x3 to T?x4
    %flat = tensor.collapse_shape %p [[0, 1]] : T?x4 into T?
    %g = tensor.generate {
    ^bb0(%i: index, %j: index):
      %a = arith.shli %i, %j : index
      %v = tensor.extract %flat[%a] : T?
      %w = math.atan %v : f32
      tensor.yield %w : f32
    } : T2x2
    return %flat, %g : T?, T2x2 }""",
    floats(2, 3),
    0,
)
def pad_and_generate(x, k):
    flat = np.c_[x, [0, 1]].reshape(-1)
    return flat, np.arctan(flat[[[0, 0], [1, 2]]])


@case(
    """func.func @main(%x: T3, %y: T3, %n: index) -> (T3, T3) {
    %r:3 = scf.while (%i = %c0, %a = %x, %b = %y) : (index, T3, T3) -> (T3, index, T3) {
      %more = arith.cmpi ult, %i, %n : index
      scf.condition(%more) %b, %i, %a : T3, index, T3
    } do {
    ^bb0(%b: T3, %i: index, %a: T3):
      %s = arith.addf %a, %b : T3
      %j = arith.addi %i, %c1 : index
      scf.yield %j, %b, %s : index, T3, T3 }
    %odd = arith.cmpi eq, %r#1, %c3 : index
    %p = scf.if %odd -> T3 {
      %q = arith.negf %r#0 : T3
      scf.yield %q : T3
    } else { scf.yield %r#0 : T3 }
    return %p, %r#2 : T3, T3 }""",
    floats(3),
    floats(3),
    3,
)
def control_flow_of_a_graph(x, y, n):
    return -(2 * x + 3 * y), x + 2 * y


@case(
    """func.func @main(%x: T3x2, %m: M2, %flag: tensor<i1>) {
    affine.for %k = 0 to 2 {
      %h = bufferization.to_tensor %m : M2 to T2
      %last, %all = nn.loop count 3 backward carry (%s = %h) scan (%row = %x) {
        %w = nn.constant [1.0, 2.0] : T2
        %p = nn.mul %row, %w : T2
        %n = nn.add %s, %p : T2
        nn.yield %n, %n
      } : T2, T3x2
      %top = nn.reduce %all kind "add" axes [0] : T2
      %r = nn.if %flag then (%a = %top) { nn.yield %a } else (%b = %last) { nn.yield %b } : T2
      bufferization.materialize_in_destination %r in writable %m : (T2, M2) -> () }
    return }""",
    floats(3, 2),
    floats(2),
    np.True_,
)
def graph_control_inside_loops(x, m, flag):
    for _ in range(2):
        m[...] = (m + (x * [1, 2])[::-1].cumsum(0)).sum(0)


@case(
    """func.func @main(%x: tensor<?x2xf32, #nn.indices<[batch]>>, %m: M2) {
    affine.for %k = 0 to 2 {
      %e = nn.exp %x : tensor<?x2xf32, #nn.indices<[batch]>>
      %s = nn.reduce %e kind "add" axes [0] : T2
      %v = tensor.extract %s[%k] : T2
      affine.store %v, %m[%k] : M2 }
    return }""",
    floats(3, 2),
    floats(2),
)
def named_dimensions_inside_loops(x, m):
    m[...] = np.exp(x).sum(0)


@case(
    """func.func @main(%at: memref<4xindex>, %t: tensor<4xindex>) -> tensor<4xindex> {
    %r = affine.for %i = 0 to 4 iter_args(%s = %t) -> tensor<4xindex> {
      %j = affine.load %at[%i] : memref<4xindex>
      %u = tensor.insert %i into %s[%j] : tensor<4xindex>
      affine.store %i, %at[%i] : memref<4xindex>
      affine.yield %u : tensor<4xindex> }
    return %r : tensor<4xindex> }""",
    np.array([2, 0, 2, 1]),
    np.array([9, 9, 9, 9]),
)
def elements_of_index(at, t):
    at[...] = range(4)
    return np.array([1, 3, 2, 9])
