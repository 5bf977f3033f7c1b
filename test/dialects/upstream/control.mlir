// RUN: lamina-opt %s | filecheck %s

// CHECK: scf.execute_region {
// CHECK: scf.yield
// CHECK: } {note = "region"}
// CHECK: init (%x, %w) -> (f32, i32) {
// CHECK: in (4, %n) shared_outs(%o = %t) -> (tensor<4x8xf32>) {
// CHECK: arith.addi %v, %later

func.func private @external(index) -> index
func.func @structured(%n: index, %c: i1, %x: f32, %w: i32, %t: tensor<4x8xf32>, %row: tensor<8xf32>) {
  %sum = scf.for %i = %w to %w step %w iter_args(%s = %x) -> f32 : i32 {
    scf.yield %s : f32
  } {note = "for"}
  scf.if %c {
    %called = func.call @external(%n) : (index) -> index
  } {note = "if"}
  %chosen = scf.if %c -> f32 {
    scf.yield %x : f32
  } else {
    scf.yield %sum : f32
  }
  scf.while : () -> () {
    scf.condition(%c)
  } do {
    scf.yield
  }
  %last = scf.while (%i = %n) : (index) -> f32 {
    scf.condition(%c) %x : f32
  } do {
  ^bb0(%y: f32):
    scf.yield %n : index
  } attributes {note = "while"}
  scf.execute_region {
    cf.br ^next
  ^next:
    scf.yield
  } {note = "region"}
  %value = scf.execute_region -> f32 {
    scf.yield %x : f32
  }
  scf.index_switch %n case -1 {
    scf.yield
  } default {
  }
  %picked = scf.index_switch %n {note = "switch"} -> f32 case 2 {
    scf.yield %x : f32
  } default {
    scf.yield %sum : f32
  }
  scf.parallel (%i, %j) = (%n, %n) to (%n, %n) step (%n, %n) {
  } {note = "parallel"}
  %totals:2 = scf.parallel (%i) = (%n) to (%n) step (%n) init (%x, %w) -> (f32, i32) {
    scf.reduce(%x, %w : f32, i32) {
    ^bb0(%a: f32, %b: f32):
      scf.reduce.return %a : f32
    }, {
    ^bb0(%a: i32, %b: i32):
      scf.reduce.return %b : i32
    }
  }
  scf.forall (%i) = (1) to (%n) step (2) {
  }
  %filled = scf.forall (%i, %j) in (4, %n) shared_outs(%o = %t) -> tensor<4x8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %row into %o[%i, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<4x8xf32>
    }
  } {note = "forall"}
  return
}
func.func @blocks(%c: i1, %w: i32) -> i32 {
  cf.assert %c, "must hold"
  cf.br ^defines
^uses(%v: i32):
  %sum = arith.addi %v, %later : i32
  return %sum : i32
^defines:
  %later = arith.constant 1 : i32
  cf.cond_br %c, ^uses(%w : i32), ^switches
^switches:
  cf.switch %w : i32, [default: ^uses(%w : i32), 1: ^defines, -2: ^uses(%later : i32)]
}
