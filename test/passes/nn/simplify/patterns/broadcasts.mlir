// RUN: lamina-opt %s -p nn-canonicalize | filecheck %s

// CHECK-LABEL: @work_is_done_on_the_small_shape
// CHECK-NEXT: nn.constant 2.0 : tensor<3xf32>
// CHECK-NEXT: nn.mul %v, %{{\w+}} : tensor<3xf32>
// CHECK-NEXT: nn.exp %{{\w+}} : tensor<3xf32>
// CHECK-NEXT: nn.broadcast %{{\w+}} axes [1]
// CHECK-NEXT: func.return
func.func @work_is_done_on_the_small_shape(%v: tensor<3xf32>) -> tensor<?x3xf32, #nn.indices<[n]>> {
  %a = nn.broadcast %v axes [1] : tensor<?x3xf32, #nn.indices<[n]>>
  %two = nn.constant 2.0 : tensor<?x3xf32, #nn.indices<[n]>>
  %b = nn.mul %a, %two : tensor<?x3xf32, #nn.indices<[n]>>
  %c = nn.exp %b : tensor<?x3xf32, #nn.indices<[n]>>
  func.return %c : tensor<?x3xf32, #nn.indices<[n]>>
}

// CHECK-LABEL: @an_outer_sum_needs_both_axes
// CHECK: nn.add %rows, %columns : tensor<3x3xf32>
func.func @an_outer_sum_needs_both_axes(%v: tensor<3xf32>) -> tensor<3x3xf32> {
  %rows = nn.broadcast %v axes [0] : tensor<3x3xf32>
  %columns = nn.broadcast %v axes [1] : tensor<3x3xf32>
  %a = nn.add %rows, %columns : tensor<3x3xf32>
  func.return %a : tensor<3x3xf32>
}

// CHECK-LABEL: @movement_goes_first
// CHECK-NEXT: nn.transpose %m perm [1, 0] : tensor<3x2xf32>
// CHECK-NEXT: nn.slice %{{\w+}} starts [1, 0] steps [1, 1] : tensor<2x2xf32>
// CHECK-NEXT: nn.broadcast %{{\w+}} axes [0, 2] : tensor<2x4x2xf32>
// CHECK-NEXT: func.return
func.func @movement_goes_first(%m: tensor<2x3xf32>) -> tensor<2x4x2xf32> {
  %unit = nn.reshape %m : tensor<2x1x3xf32>
  %a = nn.broadcast %unit axes [0, 1, 2] : tensor<2x5x3xf32>
  %b = nn.broadcast %a axes [0, 2, 3] : tensor<2x7x5x3xf32>
  %c = nn.reshape %b : tensor<2x35x3xf32>
  %d = nn.transpose %c perm [2, 1, 0] : tensor<3x35x2xf32>
  %e = nn.slice %d starts [1, 9, 0] steps [1, -2, 1] : tensor<2x4x2xf32>
  func.return %e : tensor<2x4x2xf32>
}

// CHECK-LABEL: @a_reshape_that_interleaves_repeats_stays
// CHECK-NEXT: nn.broadcast
// CHECK-NEXT: nn.reshape
func.func @a_reshape_that_interleaves_repeats_stays(%v: tensor<3xf32>) -> tensor<6xf32> {
  %a = nn.broadcast %v axes [0] : tensor<3x2xf32>
  %b = nn.reshape %a : tensor<6xf32>
  func.return %b : tensor<6xf32>
}

// CHECK-LABEL: @a_repeated_index_is_looked_up_once
// CHECK-NEXT: nn.gather %table, %i axis 0 : tensor<2x5xf32>
// CHECK-NEXT: nn.broadcast %{{\w+}} axes [1, 2] : tensor<3x2x5xf32>
func.func @a_repeated_index_is_looked_up_once(%table: tensor<7x5xf32>, %i: tensor<2xi64>) -> tensor<3x2x5xf32> {
  %a = nn.broadcast %i axes [1] : tensor<3x2xi64>
  %b = nn.gather %table, %a axis 0 : tensor<3x2x5xf32>
  func.return %b : tensor<3x2x5xf32>
}

// CHECK-LABEL: @a_scalar_constant_becomes_a_splat
// CHECK-NEXT: nn.constant -0.0 : tensor<?x3xf32, #nn.indices<[n]>>
// CHECK-NEXT: func.return
func.func @a_scalar_constant_becomes_a_splat() -> tensor<?x3xf32, #nn.indices<[n]>> {
  %a = nn.constant [-0.0] : tensor<1xf32>
  %b = nn.broadcast %a axes [1] : tensor<?x3xf32, #nn.indices<[n]>>
  func.return %b : tensor<?x3xf32, #nn.indices<[n]>>
}

// CHECK-LABEL: @zeros_of_both_signs_are_no_splat
// CHECK-NEXT: nn.constant [0.0, -0.0]
func.func @zeros_of_both_signs_are_no_splat() -> tensor<2xf32> {
  %a = nn.constant [0.0, -0.0] : tensor<2xf32>
  func.return %a : tensor<2xf32>
}
