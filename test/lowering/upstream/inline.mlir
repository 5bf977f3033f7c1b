// RUN: lamina-opt %s -p func-inline --split-input-file | filecheck %s

// CHECK-NOT: @square
// CHECK-LABEL: @calls_of_calls
// CHECK-NEXT: %[[Y:.*]] = nn.mul %x, %x
// CHECK-NEXT: %r = nn.mul %[[Y]], %[[Y]]
// CHECK-NEXT: return %r
func.func private @square(%a: tensor<2xf32>) -> tensor<2xf32> {
  %y = nn.mul %a, %a : tensor<2xf32>
  return %y : tensor<2xf32>
}
func.func private @fourth(%a: tensor<2xf32>) -> tensor<2xf32> {
  %y = func.call @square(%a) : (tensor<2xf32>) -> tensor<2xf32>
  %z = func.call @square(%y) : (tensor<2xf32>) -> tensor<2xf32>
  return %z : tensor<2xf32>
}
func.func @calls_of_calls(%x: tensor<2xf32>) -> tensor<2xf32> {
  %r = func.call @fourth(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %r : tensor<2xf32>
}

// -----

// CHECK-LABEL: @several_blocks
// CHECK-NEXT: %r = scf.execute_region
// CHECK-NEXT: cf.cond_br %flag
// CHECK: scf.yield %x
// CHECK: scf.yield %y
func.func private @choose(%c: i1, %a: f32, %b: f32) -> f32 {
  cf.cond_br %c, ^first, ^second
^first:
  return %a : f32
^second:
  return %b : f32
}
func.func @several_blocks(%flag: i1, %x: f32, %y: f32) -> f32 {
  %r = func.call @choose(%flag, %x, %y) : (i1, f32, f32) -> f32
  return %r : f32
}

// -----

// CHECK: func.func private @external
// CHECK: func.func private @recursion_stays_1
// CHECK: call @recursion_stays_1
// CHECK: func.func @recursion_stays(
// CHECK-NEXT: call @external
// CHECK-NEXT: call @recursion_stays_1
func.func private @external()
func.func @recursion_stays() {
  func.call @external() : () -> ()
  func.call @recursion_stays() : () -> ()
  return
}
