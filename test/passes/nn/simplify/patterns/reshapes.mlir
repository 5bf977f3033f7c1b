// RUN: lamina-opt %s -p nn-canonicalize | filecheck %s

// CHECK-LABEL: @transposes_compose
// CHECK-NEXT: nn.transpose %x perm [2, 1, 0]
// CHECK-NEXT: func.return
func.func @transposes_compose(%x: tensor<2x3x5xf32>) -> tensor<5x3x2xf32> {
  %a = nn.transpose %x perm [1, 2, 0] : tensor<3x5x2xf32>
  %b = nn.transpose %a perm [1, 0, 2] : tensor<5x3x2xf32>
  func.return %b : tensor<5x3x2xf32>
}

// CHECK-LABEL: @only_moving_unit_axes_is_a_reshape
// CHECK-NEXT: nn.reshape %x
// CHECK-NEXT: nn.transpose %x
func.func @only_moving_unit_axes_is_a_reshape(%x: tensor<3x1x3xf32>) -> (tensor<1x3x3xf32>, tensor<3x1x3xf32>) {
  %a = nn.transpose %x perm [1, 0, 2] : tensor<1x3x3xf32>
  %b = nn.transpose %x perm [2, 1, 0] : tensor<3x1x3xf32>
  func.return %a, %b : tensor<1x3x3xf32>, tensor<3x1x3xf32>
}

// CHECK-LABEL: @transposes_compose_across_merged_heads
// CHECK-NEXT: nn.transpose %x perm [0, 2, 3, 1]
// CHECK-NEXT: func.return
func.func @transposes_compose_across_merged_heads(%x: tensor<2x?x3x5xf32, #nn.indices<[n]>>) -> tensor<2x3x5x?xf32, #nn.indices<[n]>> {
  %a = nn.transpose %x perm [0, 2, 1, 3] : tensor<2x3x?x5xf32, #nn.indices<[n]>>
  %b = nn.reshape %a : tensor<6x?x5xf32, #nn.indices<[n]>>
  %c = nn.transpose %b perm [0, 2, 1] : tensor<6x5x?xf32, #nn.indices<[n]>>
  %d = nn.reshape %c : tensor<2x3x5x?xf32, #nn.indices<[n]>>
  func.return %d : tensor<2x3x5x?xf32, #nn.indices<[n]>>
}

// CHECK-LABEL: @a_reshape_that_mixes_axes_separates_transposes
// CHECK-NEXT: nn.transpose
// CHECK-NEXT: nn.reshape
// CHECK-NEXT: nn.transpose
func.func @a_reshape_that_mixes_axes_separates_transposes(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %a = nn.transpose %x perm [1, 0] : tensor<3x2xf32>
  %b = nn.reshape %a : tensor<2x3xf32>
  %c = nn.transpose %b perm [1, 0] : tensor<3x2xf32>
  func.return %c : tensor<3x2xf32>
}

// CHECK-LABEL: @reshapes_cancel_around_work_on_rows
// CHECK-NEXT: nn.broadcast %bias axes [1] : tensor<6x5xf32>
// CHECK-NEXT: nn.add %x, %{{\w+}} : tensor<6x5xf32>
// CHECK-NEXT: nn.softmax %{{\w+}} axis 1 : tensor<6x5xf32>
// CHECK-NEXT: func.return
func.func @reshapes_cancel_around_work_on_rows(%x: tensor<6x5xf32>, %bias: tensor<5xf32>) -> tensor<6x5xf32> {
  %a = nn.reshape %x : tensor<2x3x5xf32>
  %b = nn.broadcast %bias axes [2] : tensor<2x3x5xf32>
  %c = nn.add %a, %b : tensor<2x3x5xf32>
  %d = nn.softmax %c axis 2 : tensor<2x3x5xf32>
  %e = nn.reshape %d : tensor<6x5xf32>
  func.return %e : tensor<6x5xf32>
}

// CHECK-LABEL: @a_residual_in_memory_takes_the_flatter_shape
// CHECK-NEXT: nn.reshape %skip : tensor<6x5xf32>
// CHECK-NEXT: nn.add %x, %{{\w+}} : tensor<6x5xf32>
// CHECK-NEXT: nn.reshape
func.func @a_residual_in_memory_takes_the_flatter_shape(%x: tensor<6x5xf32>, %skip: tensor<2x3x5xf32>) -> tensor<2x3x5xf32> {
  %a = nn.reshape %x : tensor<2x3x5xf32>
  %b = nn.add %a, %skip : tensor<2x3x5xf32>
  func.return %b : tensor<2x3x5xf32>
}

// CHECK-LABEL: @work_on_part_of_a_split_axis_stays
// CHECK: nn.add %a, %b : tensor<2x3x5xf32>
// CHECK-NEXT: nn.reduce %a kind "max" axes [1]
func.func @work_on_part_of_a_split_axis_stays(%x: tensor<6x5xf32>, %bias: tensor<3xf32>) -> (tensor<2x3x5xf32>, tensor<2x5xf32>) {
  %a = nn.reshape %x : tensor<2x3x5xf32>
  %b = nn.broadcast %bias axes [1] : tensor<2x3x5xf32>
  %c = nn.add %a, %b : tensor<2x3x5xf32>
  %d = nn.reduce %a kind "max" axes [1] : tensor<2x5xf32>
  func.return %c, %d : tensor<2x3x5xf32>, tensor<2x5xf32>
}

// CHECK-LABEL: @a_softmax_over_merged_axes_stays
// CHECK: nn.softmax %a axis 1
func.func @a_softmax_over_merged_axes_stays(%x: tensor<2x3x5xf32>) -> tensor<2x15xf32> {
  %a = nn.reshape %x : tensor<2x15xf32>
  %b = nn.softmax %a axis 1 : tensor<2x15xf32>
  func.return %b : tensor<2x15xf32>
}

// CHECK-LABEL: @reshape_stays_with_a_routine
// CHECK-NEXT: nn.scan
// CHECK-NEXT: nn.reshape
// CHECK-NEXT: nn.exp
func.func @reshape_stays_with_a_routine(%x: tensor<3x5xf32>) -> tensor<15xf32> {
  %s = nn.scan %x kind "add" axis 0 : tensor<3x5xf32>
  %r = nn.reshape %s : tensor<15xf32>
  %y = nn.exp %r : tensor<15xf32>
  func.return %y : tensor<15xf32>
}
