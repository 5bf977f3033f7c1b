// RUN: lamina-opt %s -p nn-layout | filecheck %s

// The input is transposed once, for the convolution and for the skip connection.
// CHECK-LABEL: @a_residual_block_keeps_one_transpose
// CHECK-NEXT: [[X:%\w+]] = nn.transpose %x perm [0, 2, 1]
// CHECK-NOT: nn.transpose
// CHECK: nn.broadcast %bias axes [2]
// CHECK-NOT: nn.transpose
// CHECK: nn.add %{{\w+}}, [[X]]
// CHECK-NOT: nn.transpose
// CHECK: nn.reduce %{{\w+}} kind "add" axes [1]
// CHECK-NEXT: func.return
func.func @a_residual_block_keeps_one_transpose(%x: tensor<?x4x7xf32, #nn.indices<[n]>>, %w: tensor<3x4x4xf32>, %bias: tensor<4xf32>) -> tensor<?x4xf32, #nn.indices<[n]>> {
  %0 = nn.transpose %x perm [0, 2, 1] : tensor<?x7x4xf32, #nn.indices<[n]>>
  %1 = nn.conv %0, %w strides [1] dilations [1] : tensor<?x5x4xf32, #nn.indices<[n]>>
  %2 = nn.transpose %1 perm [0, 2, 1] : tensor<?x4x5xf32, #nn.indices<[n]>>
  %zero = nn.constant 0.0 : tensor<f32>
  %3 = nn.pad %2, %zero low [0, 0, 1] : tensor<?x4x7xf32, #nn.indices<[n]>>
  %4 = nn.broadcast %bias axes [1] : tensor<?x4x7xf32, #nn.indices<[n]>>
  %5 = nn.add %3, %4 : tensor<?x4x7xf32, #nn.indices<[n]>>
  %6 = nn.add %5, %x : tensor<?x4x7xf32, #nn.indices<[n]>>
  %7 = nn.reduce %6 kind "add" axes [2] : tensor<?x4xf32, #nn.indices<[n]>>
  func.return %7 : tensor<?x4xf32, #nn.indices<[n]>>
}

// CHECK-LABEL: @axes_follow_the_layout
// CHECK-NEXT: nn.pool
// CHECK-NEXT: nn.concat %{{\w+}}, %{{\w+}} axis 2 : tensor<2x5x6xf32>
// CHECK-NEXT: nn.slice %{{\w+}} starts [0, 0, 1] steps [1, 1, 1] : tensor<2x5x4xf32>
// CHECK-NEXT: nn.softmax %{{\w+}} axis 2
// CHECK-NEXT: nn.gather %{{\w+}}, %i axis 1 : tensor<2x9x4xf32>
// CHECK-NEXT: nn.broadcast %{{\w+}} axes [0, 1, 3] : tensor<2x9x2x4xf32>
// CHECK-NEXT: nn.reshape %{{\w+}} : tensor<2x18x4xf32>
// CHECK-NEXT: nn.pool
// CHECK-NEXT: func.return
func.func @axes_follow_the_layout(%x: tensor<2x7x3xf32>, %i: tensor<9xi64>) -> tensor<2x16x4xf32> {
  %0 = nn.pool %x kind "max" window [3] strides [1] dilations [1] : tensor<2x5x3xf32>
  %1 = nn.transpose %0 perm [0, 2, 1] : tensor<2x3x5xf32>
  %2 = nn.concat %1, %1 axis 1 : tensor<2x6x5xf32>
  %3 = nn.slice %2 starts [0, 1, 0] steps [1, 1, 1] : tensor<2x4x5xf32>
  %4 = nn.softmax %3 axis 1 : tensor<2x4x5xf32>
  %5 = nn.gather %4, %i axis 2 : tensor<2x4x9xf32>
  %6 = nn.broadcast %5 axes [0, 1, 2] : tensor<2x4x9x2xf32>
  %7 = nn.reshape %6 : tensor<2x4x18xf32>
  %8 = nn.transpose %7 perm [0, 2, 1] : tensor<2x18x4xf32>
  %9 = nn.pool %8 kind "max" window [3] strides [1] dilations [1] : tensor<2x16x4xf32>
  func.return %9 : tensor<2x16x4xf32>
}

// CHECK-LABEL: @no_transpose_is_added_on_the_way_out
// CHECK: [[Y:%\w+]] = nn.transpose
// CHECK-NEXT: nn.add [[Y]], %other
// CHECK-NEXT: func.return
func.func @no_transpose_is_added_on_the_way_out(%x: tensor<2x7x3xf32>, %other: tensor<2x3x5xf32>) -> tensor<2x3x5xf32> {
  %0 = nn.pool %x kind "max" window [3] strides [1] dilations [1] : tensor<2x5x3xf32>
  %1 = nn.transpose %0 perm [0, 2, 1] : tensor<2x3x5xf32>
  %2 = nn.add %1, %other : tensor<2x3x5xf32>
  func.return %2 : tensor<2x3x5xf32>
}

// CHECK-LABEL: @a_graph_without_windows_is_untouched
// CHECK-NEXT: nn.transpose
// CHECK-NEXT: nn.exp
func.func @a_graph_without_windows_is_untouched(%x: tensor<2x5x3xf32>) -> tensor<2x3x5xf32> {
  %0 = nn.transpose %x perm [0, 2, 1] : tensor<2x3x5xf32>
  %1 = nn.exp %0 : tensor<2x3x5xf32>
  func.return %1 : tensor<2x3x5xf32>
}

// CHECK-LABEL: @pointwise_is_a_matmul
// CHECK-NEXT: nn.reshape %x : tensor<70x3xf32>
// CHECK-NEXT: nn.reshape %w : tensor<3x4xf32>
// CHECK-NEXT: nn.matmul
func.func @pointwise_is_a_matmul(%x: tensor<2x5x7x3xf32>, %w: tensor<1x1x3x4xf32>) -> tensor<2x5x7x4xf32> {
  %0 = nn.conv %x, %w strides [1, 1] dilations [1, 1] : tensor<2x5x7x4xf32>
  func.return %0 : tensor<2x5x7x4xf32>
}

// CHECK-LABEL: @patches_are_copied_in_memory_order
// CHECK: nn.transpose %w perm [2, 0, 1, 3]
// CHECK: nn.transpose %{{\w+}} perm [0, 2, 4, 1, 3, 5] : tensor<1x5x7x3x2x4xf32>
// CHECK: nn.matmul %{{\w+}}, %{{\w+}} : tensor<35x9xf32>
func.func @patches_are_copied_in_memory_order(%x: tensor<1x3x10x28xf32>, %w: tensor<2x4x3x9xf32>) -> tensor<1x5x7x9xf32> {
  %0 = nn.transpose %x perm [0, 2, 3, 1] : tensor<1x10x28x3xf32>
  %1 = nn.conv %0, %w strides [2, 4] dilations [1, 1] : tensor<1x5x7x9xf32>
  func.return %1 : tensor<1x5x7x9xf32>
}

// CHECK-LABEL: @strided_grouped_and_dilated_convolutions_stay
// CHECK-NEXT: nn.conv
// CHECK-NEXT: nn.conv
// CHECK-NEXT: nn.conv
func.func @strided_grouped_and_dilated_convolutions_stay(%x: tensor<1x8x4xf32>, %point: tensor<1x4x6xf32>, %half: tensor<1x2x6xf32>, %pair: tensor<2x4x6xf32>) -> (tensor<1x4x6xf32>, tensor<1x8x6xf32>, tensor<1x3x6xf32>) {
  %0 = nn.conv %x, %point strides [2] dilations [1] : tensor<1x4x6xf32>
  %1 = nn.conv %x, %half strides [1] dilations [1] : tensor<1x8x6xf32>
  %2 = nn.conv %x, %pair strides [2] dilations [2] : tensor<1x3x6xf32>
  func.return %0, %1, %2 : tensor<1x4x6xf32>, tensor<1x8x6xf32>, tensor<1x3x6xf32>
}
