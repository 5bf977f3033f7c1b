// The weights' file does not exist: the pass reads only factors and biases.
// RUN: lamina-opt %s -p nn-fold-scales | filecheck %s

// CHECK-LABEL: @batch_norm_after_a_convolution
// CHECK: nn.constant [2.0, -3.0]
// CHECK-NEXT: nn.broadcast %{{\w+}} axes [2] : tensor<3x20x2xf32>
// CHECK-NEXT: [[SCALED:%\w+]] = nn.mul %w
// CHECK-NEXT: nn.conv %x, [[SCALED]]
// CHECK-NEXT: nn.constant [20.5, -59.75]
// CHECK-NEXT: nn.broadcast
// CHECK-NEXT: nn.add
// CHECK-NEXT: nn.transpose
// CHECK-NEXT: func.return
func.func @batch_norm_after_a_convolution(%x: tensor<?x7x20xf32, #nn.indices<[n]>>) -> tensor<?x2x5xf32, #nn.indices<[n]>> {
  %w = nn.constant weight("missing", 0, "0") : tensor<3x20x2xf32>
  %0 = nn.conv %x, %w strides [1] dilations [1] : tensor<?x5x2xf32, #nn.indices<[n]>>
  %bias = nn.constant [10.0, 20.0] : tensor<2xf32>
  %1 = nn.broadcast %bias axes [2] : tensor<?x5x2xf32, #nn.indices<[n]>>
  %2 = nn.add %0, %1 : tensor<?x5x2xf32, #nn.indices<[n]>>
  %3 = nn.transpose %2 perm [0, 2, 1] : tensor<?x2x5xf32, #nn.indices<[n]>>
  %scale = nn.constant [2.0, -3.0] : tensor<2xf32>
  %4 = nn.broadcast %scale axes [1] : tensor<?x2x5xf32, #nn.indices<[n]>>
  %5 = nn.mul %3, %4 : tensor<?x2x5xf32, #nn.indices<[n]>>
  %shift = nn.constant [0.5, 0.25] : tensor<2xf32>
  %6 = nn.broadcast %shift axes [1] : tensor<?x2x5xf32, #nn.indices<[n]>>
  %7 = nn.add %5, %6 : tensor<?x2x5xf32, #nn.indices<[n]>>
  func.return %7 : tensor<?x2x5xf32, #nn.indices<[n]>>
}

// CHECK-LABEL: @a_query_is_scaled_inside_a_joint_projection
// CHECK: nn.constant [0.25, 0.25, 1.0, 1.0, 1.0]
// CHECK: nn.mul %w
// CHECK-NOT: nn.div
// CHECK: func.return
func.func @a_query_is_scaled_inside_a_joint_projection(%x: tensor<3x20xf32>) -> (tensor<3x2xf32>, tensor<3x3xf32>) {
  %w = nn.constant weight("missing", 0, "0") : tensor<20x5xf32>
  %joint = nn.matmul %x, %w : tensor<3x5xf32>
  %q = nn.slice %joint starts [0, 0] steps [1, 1] : tensor<3x2xf32>
  %k = nn.slice %joint starts [0, 2] steps [1, 1] : tensor<3x3xf32>
  %four = nn.constant 4.0 : tensor<3x2xf32>
  %scaled = nn.div %q, %four : tensor<3x2xf32>
  func.return %scaled, %k : tensor<3x2xf32>, tensor<3x3xf32>
}

// CHECK-LABEL: @overlapping_slices_stay
// CHECK: nn.matmul %x, %w
// CHECK: nn.div
func.func @overlapping_slices_stay(%x: tensor<3x20xf32>) -> (tensor<3x2xf32>, tensor<3x3xf32>) {
  %w = nn.constant weight("missing", 0, "0") : tensor<20x5xf32>
  %joint = nn.matmul %x, %w : tensor<3x5xf32>
  %q = nn.slice %joint starts [0, 0] steps [1, 1] : tensor<3x2xf32>
  %k = nn.slice %joint starts [0, 1] steps [1, 1] : tensor<3x3xf32>
  %four = nn.constant 4.0 : tensor<3x2xf32>
  %scaled = nn.div %q, %four : tensor<3x2xf32>
  func.return %scaled, %k : tensor<3x2xf32>, tensor<3x3xf32>
}

// CHECK-LABEL: @a_factor_per_row_stays
// CHECK: nn.matmul %x, %w
// CHECK: nn.mul %product, %factor
func.func @a_factor_per_row_stays(%x: tensor<2x50xf32>) -> tensor<2x2xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<50x2xf32>
  %product = nn.matmul %x, %w : tensor<2x2xf32>
  %vector = nn.constant [2.0, 3.0] : tensor<2xf32>
  %factor = nn.broadcast %vector axes [0] : tensor<2x2xf32>
  %a = nn.mul %product, %factor : tensor<2x2xf32>
  func.return %a : tensor<2x2xf32>
}

// CHECK-LABEL: @an_infinite_factor_stays
// CHECK: nn.matmul %x, %w
// CHECK: nn.mul %product, %factor
func.func @an_infinite_factor_stays(%x: tensor<2x50xf32>) -> tensor<2x2xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<50x2xf32>
  %product = nn.matmul %x, %w : tensor<2x2xf32>
  %vector = nn.constant [inf, 2.0] : tensor<2xf32>
  %factor = nn.broadcast %vector axes [1] : tensor<2x2xf32>
  %a = nn.mul %product, %factor : tensor<2x2xf32>
  func.return %a : tensor<2x2xf32>
}

// CHECK-LABEL: @a_factor_that_could_overflow_a_weight_stays
// CHECK: nn.matmul %x, %w
// CHECK: nn.mul %product, %factor
func.func @a_factor_that_could_overflow_a_weight_stays(%x: tensor<2x50xf32>) -> tensor<2x2xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<50x2xf32>
  %product = nn.matmul %x, %w : tensor<2x2xf32>
  %vector = nn.constant [1e+30, 2.0] : tensor<2xf32>
  %factor = nn.broadcast %vector axes [1] : tensor<2x2xf32>
  %a = nn.mul %product, %factor : tensor<2x2xf32>
  func.return %a : tensor<2x2xf32>
}

// CHECK-LABEL: @a_zero_factor_stays
// CHECK: nn.matmul %x, %w
// CHECK: nn.mul %product, %factor
func.func @a_zero_factor_stays(%x: tensor<2x50xf32>) -> tensor<2x2xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<50x2xf32>
  %product = nn.matmul %x, %w : tensor<2x2xf32>
  %vector = nn.constant [0.0, 2.0] : tensor<2xf32>
  %factor = nn.broadcast %vector axes [1] : tensor<2x2xf32>
  %a = nn.mul %product, %factor : tensor<2x2xf32>
  func.return %a : tensor<2x2xf32>
}

// CHECK-LABEL: @a_negative_factor_keeps_the_sign_of_zero
// CHECK: nn.matmul %x, %w
// CHECK: nn.mul %product, %factor
func.func @a_negative_factor_keeps_the_sign_of_zero(%x: tensor<2x50xf32>) -> tensor<2x2xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<50x2xf32>
  %product = nn.matmul %x, %w : tensor<2x2xf32>
  %vector = nn.constant [-2.0, 3.0] : tensor<2xf32>
  %factor = nn.broadcast %vector axes [1] : tensor<2x2xf32>
  %a = nn.mul %product, %factor : tensor<2x2xf32>
  func.return %a : tensor<2x2xf32>
}

// CHECK-LABEL: @a_constant_numerator_stays
// CHECK: nn.matmul %x, %w
// CHECK: nn.div %factor, %product
func.func @a_constant_numerator_stays(%x: tensor<2x50xf32>) -> tensor<2x2xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<50x2xf32>
  %product = nn.matmul %x, %w : tensor<2x2xf32>
  %vector = nn.constant [2.0, 3.0] : tensor<2xf32>
  %factor = nn.broadcast %vector axes [1] : tensor<2x2xf32>
  %a = nn.div %factor, %product : tensor<2x2xf32>
  func.return %a : tensor<2x2xf32>
}

// CHECK-LABEL: @integer_division_stays
// CHECK: nn.matmul %x, %w
// CHECK: nn.div %product, %factor
func.func @integer_division_stays(%x: tensor<2x50xi32>) -> tensor<2x2xi32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<50x2xi32>
  %product = nn.matmul %x, %w : tensor<2x2xi32>
  %vector = nn.constant [2, 3] : tensor<2xi32>
  %factor = nn.broadcast %vector axes [1] : tensor<2x2xi32>
  %a = nn.div %product, %factor : tensor<2x2xi32>
  func.return %a : tensor<2x2xi32>
}

// CHECK-LABEL: @half_precision_weights_are_not_rounded_again
// CHECK: nn.matmul %x, %w
// CHECK: nn.mul %product, %factor
func.func @half_precision_weights_are_not_rounded_again(%x: tensor<2x50xf16>) -> tensor<2x2xf16> {
  %w = nn.constant weight("missing", 0, "0") : tensor<50x2xf16>
  %product = nn.matmul %x, %w : tensor<2x2xf16>
  %vector = nn.constant [2.0, 3.0] : tensor<2xf16>
  %factor = nn.broadcast %vector axes [1] : tensor<2x2xf16>
  %a = nn.mul %product, %factor : tensor<2x2xf16>
  func.return %a : tensor<2x2xf16>
}

// CHECK-LABEL: @a_second_user_needs_the_unscaled_product
// CHECK: nn.matmul %x, %w
// CHECK: nn.mul %product, %factor
func.func @a_second_user_needs_the_unscaled_product(%x: tensor<2x50xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %w = nn.constant weight("missing", 0, "0") : tensor<50x2xf32>
  %product = nn.matmul %x, %w : tensor<2x2xf32>
  %vector = nn.constant [2.0, 3.0] : tensor<2xf32>
  %factor = nn.broadcast %vector axes [1] : tensor<2x2xf32>
  %a = nn.mul %product, %factor : tensor<2x2xf32>
  func.return %a, %product : tensor<2x2xf32>, tensor<2x2xf32>
}
