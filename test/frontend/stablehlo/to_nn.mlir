// RUN: lamina-opt %s -p stablehlo-to-nn --split-input-file | filecheck %s

// CHECK-LABEL: @main
// CHECK-SAME: tensor<?x3xf32, #nn.indices<[rows]>>
// CHECK-SAME: tensor<?x3xf32, #nn.indices<[rows]>>
// CHECK: nn.add
// CHECK-NOT: @sum
func.func @main(%x: tensor<?x3xf32>, %y: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %a = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x3xf32>) -> tensor<i32>
  %b = stablehlo.get_dimension_size %y, dim = 0 : (tensor<?x3xf32>) -> tensor<i32>
  %same = stablehlo.compare EQ, %b, %a : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%same) : (tensor<i1>) -> ()
  %z = func.call @sum(%a, %x, %y) : (tensor<i32>, tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x3xf32>
  func.return %z : tensor<?x3xf32>
}
func.func private @sum(%rows: tensor<i32> {jax.global_constant = "rows"}, %x: tensor<?x3xf32>, %y: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %z = stablehlo.add %x, %y : tensor<?x3xf32>
  func.return %z : tensor<?x3xf32>
}

// -----

// A loop that counts, and writes one row in each step, stacks its rows.
// CHECK-LABEL: @main
// CHECK: nn.loop count 4
// CHECK-NOT: nn.update_slice
func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %rows = %x) : tensor<i32>, tensor<4xi32> cond {
    %end = stablehlo.constant dense<4> : tensor<i32>
    %go = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %row = stablehlo.reshape %next : (tensor<i32>) -> tensor<1xi32>
    %new = stablehlo.dynamic_update_slice %rows, %row, %i : (tensor<4xi32>, tensor<1xi32>, tensor<i32>) -> tensor<4xi32>
    stablehlo.return %next, %new : tensor<i32>, tensor<4xi32>
  }
  func.return %r#1 : tensor<4xi32>
}

// -----

// One whose end changes does not count.
// CHECK-LABEL: @main
// CHECK: nn.loop conditional
func.func @main() -> tensor<i32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %nine = stablehlo.constant dense<9> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %end = %nine) : tensor<i32>, tensor<i32> cond {
    %go = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %less = stablehlo.subtract %end, %one : tensor<i32>
    stablehlo.return %next, %less : tensor<i32>, tensor<i32>
  }
  func.return %r#0 : tensor<i32>
}
