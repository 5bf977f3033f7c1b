// RUN: lamina-opt %s -p nn-recognize-attention | filecheck %s

!x = tensor<2x4x8xf32>
!t = tensor<2x8x4xf32>
!s = tensor<2x4x4xf32>

// CHECK-LABEL: @scaled_early_and_guarded
// CHECK-NEXT: nn.attention %q, %k, %v, %bias scale 2.500000e-01 : f64 guard "nans"
// CHECK-NEXT: func.return
func.func @scaled_early_and_guarded(%q: !x, %k: !x, %v: !x, %bias: !s) -> !x {
  %half = nn.constant 0.5 : !x
  %0 = nn.mul %q, %half : !x
  %1 = nn.mul %k, %half : !x
  %2 = nn.transpose %1 perm [0, 2, 1] : !t
  %3 = nn.matmul %0, %2 : !s
  %4 = nn.add %bias, %3 : !s
  %5 = nn.softmax %4 axis 2 : !s
  %6 = nn.eq %5, %5 : tensor<2x4x4xi1>
  %zero = nn.constant 0.0 : !s
  %7 = nn.select %6, %5, %zero : !s
  %y = nn.matmul %7, %v : !x
  func.return %y : !x
}

// CHECK-LABEL: @shared_heads_and_a_cap
// CHECK: nn.attention %q, %{{.*}}, %{{.*}} scale 2.000000e+00 : f64 softcap 8.000000e+00 : f64
// CHECK-NOT: nn.broadcast
// CHECK: func.return
func.func @shared_heads_and_a_cap(%q: !x, %k: tensor<4x8xf32>) -> !x {
  %0 = nn.broadcast %k axes [1, 2] : !x
  %1 = nn.transpose %0 perm [0, 2, 1] : !t
  %2 = nn.matmul %q, %1 : !s
  %four = nn.constant 4.0 : !s
  %3 = nn.div %2, %four : !s
  %4 = nn.tanh %3 : !s
  %cap = nn.constant 8.0 : !s
  %5 = nn.mul %4, %cap : !s
  %6 = nn.softmax %5 axis 2 : !s
  %y = nn.matmul %6, %0 : !x
  func.return %y : !x
}

// CHECK-LABEL: @computed_band_with_padding
// CHECK-NOT: nn.iota
// CHECK: %[[MASK:.*]] = nn.broadcast %padding axes [2]
// CHECK: nn.attention %q, %{{.*}}, %v, %[[MASK]] scale {{.*}} causal -1 fill -1.000000e+04 : f64 masking "add"
func.func @computed_band_with_padding(%q: !x, %k: !t, %v: !x, %padding: tensor<4xi1>) -> !x {
  %0 = nn.iota : tensor<4xi64>
  %i = nn.broadcast %0 axes [0] : tensor<4x4xi64>
  %j = nn.broadcast %0 axes [1] : tensor<4x4xi64>
  %1 = nn.lt %j, %i : tensor<4x4xi1>
  %2 = nn.broadcast %padding axes [1] : tensor<4x4xi1>
  %3 = nn.and %1, %2 : tensor<4x4xi1>
  %zero = nn.constant 0.0 : tensor<4x4xf32>
  %low = nn.constant -10000.0 : tensor<4x4xf32>
  %4 = nn.select %3, %zero, %low : tensor<4x4xf32>
  %5 = nn.broadcast %4 axes [1, 2] : !s
  %6 = nn.matmul %q, %k : !s
  %7 = nn.add %6, %5 : !s
  %8 = nn.softmax %7 axis 2 : !s
  %y = nn.matmul %8, %v : !x
  func.return %y : !x
}

// CHECK-LABEL: @constant_window
// CHECK: nn.attention %q, %{{.*}}, %v, %bias scale {{.*}} causal 0 window 2 fill {{.*}} masking "replace_product"
func.func @constant_window(%q: !x, %k: !t, %v: !x, %bias: !s) -> !x {
  %0 = nn.constant [false, true, true, true, false, false, true, true, true, false, false, true, true, true, false, false] : tensor<4x4xi1>
  %1 = nn.broadcast %0 axes [1, 2] : tensor<2x4x4xi1>
  %2 = nn.matmul %q, %k : !s
  %low = nn.constant -10000.0 : !s
  %3 = nn.select %1, %low, %2 : !s
  %4 = nn.add %3, %bias : !s
  %5 = nn.softmax %4 axis 2 : !s
  %y = nn.matmul %5, %v : !x
  func.return %y : !x
}

// CHECK-LABEL: @a_mask_with_a_hole_is_no_band
// CHECK: nn.attention %q, %{{.*}}, %v, %{{.*}} scale 1.000000e+00 : f64 fill
func.func @a_mask_with_a_hole_is_no_band(%q: !x, %k: !t, %v: !x) -> !x {
  %0 = nn.constant [true, false, false, false, true, true, false, false, true, false, true, false, true, true, true, true] : tensor<4x4xi1>
  %1 = nn.broadcast %0 axes [1, 2] : tensor<2x4x4xi1>
  %2 = nn.matmul %q, %k : !s
  %low = nn.constant -10000.0 : !s
  %3 = nn.select %1, %2, %low : !s
  %4 = nn.softmax %3 axis 2 : !s
  %y = nn.matmul %4, %v : !x
  func.return %y : !x
}

// CHECK-LABEL: @weights_that_are_an_output_stay
// CHECK-NOT: nn.attention
// CHECK: func.return
func.func @weights_that_are_an_output_stay(%q: !x, %k: !t, %v: !x) -> (!x, !s) {
  %0 = nn.matmul %q, %k : !s
  %1 = nn.softmax %0 axis 2 : !s
  %y = nn.matmul %1, %v : !x
  func.return %y, %1 : !x, !s
}

// CHECK-LABEL: @a_softmax_over_the_queries_stays
// CHECK-NOT: nn.attention
// CHECK: func.return
func.func @a_softmax_over_the_queries_stays(%q: !x, %k: !t, %v: !x) -> !x {
  %0 = nn.matmul %q, %k : !s
  %1 = nn.softmax %0 axis 1 : !s
  %y = nn.matmul %1, %v : !x
  func.return %y : !x
}

// CHECK-LABEL: @a_factor_after_the_bias_stays
// CHECK-NOT: nn.attention
// CHECK: func.return
func.func @a_factor_after_the_bias_stays(%q: !x, %k: !t, %v: !x, %bias: !s) -> !x {
  %0 = nn.matmul %q, %k : !s
  %1 = nn.add %0, %bias : !s
  %half = nn.constant 0.5 : !s
  %2 = nn.mul %1, %half : !s
  %3 = nn.softmax %2 axis 2 : !s
  %y = nn.matmul %3, %v : !x
  func.return %y : !x
}
