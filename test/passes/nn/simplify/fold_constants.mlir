// RUN: lamina-opt %s -p nn-fold-constants | filecheck %s --check-prefixes CHECK,ALL
// RUN: lamina-opt %s -p 'nn-fold-constants{shapes_only=true}' | filecheck %s --check-prefixes CHECK,SHAPES

// CHECK-LABEL: @shape_arithmetic_always_folds
// CHECK-NEXT: nn.extents values [n * 2, 15]
// CHECK-NEXT: nn.cast
// CHECK-NEXT: func.return
func.func @shape_arithmetic_always_folds(%x: tensor<?x5xf32, #nn.indices<[n]>>) -> tensor<2xi32> {
  %shape = nn.extents values [n, 5] : tensor<2xi64>
  %narrow = nn.cast %shape : tensor<2xi32>
  %factors = nn.constant [2, 3] : tensor<2xi32>
  %a = nn.mul %narrow, %factors : tensor<2xi32>
  func.return %a : tensor<2xi32>
}

// CHECK-LABEL: @floats_fold_on_request
// ALL-NEXT: nn.constant [-inf, inf, 0.25]
// ALL-NEXT: nn.constant 3.0
// ALL-NEXT: func.return
// SHAPES: nn.div
// SHAPES: nn.sqrt
func.func @floats_fold_on_request() -> (tensor<3xf32>, tensor<?x100xf32, #nn.indices<[n]>>) {
  %one = nn.constant 1.0 : tensor<3xf32>
  %divisors = nn.constant [-0.0, 0.0, 4.0] : tensor<3xf32>
  %a = nn.div %one, %divisors : tensor<3xf32>
  %nine = nn.constant 9.0 : tensor<?x100xf32, #nn.indices<[n]>>
  %b = nn.sqrt %nine : tensor<?x100xf32, #nn.indices<[n]>>
  func.return %a, %b : tensor<3xf32>, tensor<?x100xf32, #nn.indices<[n]>>
}

// CHECK-LABEL: @integers_keep_every_bit_and_truncate
// CHECK-NEXT: nn.constant [9007199254740993, -3, 0]
func.func @integers_keep_every_bit_and_truncate() -> tensor<3xi64> {
  %a = nn.constant [9007199254740993, -7, 5] : tensor<3xi64>
  %b = nn.constant [1, 2, 0] : tensor<3xi64>
  %c = nn.div %a, %b : tensor<3xi64>
  func.return %c : tensor<3xi64>
}

// The file does not exist, so reading it would fail.
// CHECK-LABEL: @a_weight_is_not_read
// CHECK: nn.reduce
func.func @a_weight_is_not_read() -> tensor<f32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<100xf32>
  %a = nn.reduce %w kind "add" axes [0] : tensor<f32>
  func.return %a : tensor<f32>
}

// CHECK-LABEL: @a_bias_stays_a_broadcast
// CHECK: nn.broadcast
func.func @a_bias_stays_a_broadcast() -> tensor<3x2xf32> {
  %bias = nn.constant [1.0, 2.0] : tensor<2xf32>
  %a = nn.broadcast %bias axes [1] : tensor<3x2xf32>
  func.return %a : tensor<3x2xf32>
}

// CHECK-LABEL: @a_bad_index_is_left_to_fail_the_call
// CHECK: nn.gather
func.func @a_bad_index_is_left_to_fail_the_call() -> tensor<i64> {
  %table = nn.constant [1, 2] : tensor<2xi64>
  %index = nn.constant 2 : tensor<i64>
  %a = nn.gather %table, %index axis 0 : tensor<i64>
  func.return %a : tensor<i64>
}

// CHECK-LABEL: @an_undecided_comparison_stays
// CHECK: nn.lt
func.func @an_undecided_comparison_stays(%x: tensor<?xf32, #nn.indices<[n]>>) -> tensor<i1> {
  %n = nn.extents values [n] : tensor<i64>
  %four = nn.constant 4 : tensor<i64>
  %a = nn.lt %n, %four : tensor<i1>
  func.return %a : tensor<i1>
}
