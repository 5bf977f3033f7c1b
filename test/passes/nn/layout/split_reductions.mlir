// RUN: lamina-opt %s -p nn-split-reductions | filecheck %s
// RUN: lamina-opt %s -p nn-split-reductions,nn-fuse | filecheck %s --check-prefix=FUSED

// CHECK-LABEL: @long_sum_has_two_levels
// CHECK: nn.reshape {{.*}} : tensor<700x700x3xf32>
// CHECK-NEXT: nn.reduce {{.*}} axes [1] : tensor<700x3xf32>
// CHECK-NEXT: nn.reduce {{.*}} axes [0] : tensor<3xf32>
// FUSED-LABEL: @long_sum_has_two_levels
// FUSED: nn.reduce
// FUSED-NEXT: nn.yield
func.func @long_sum_has_two_levels(%x: tensor<49x10000x3xf32>) -> tensor<3xf32> {
  %y = nn.reduce %x kind "add" axes [0, 1] : tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK-LABEL: @prime_length_leaves_a_rest
// CHECK: nn.slice %x starts [65536] {{.*}} : tensor<1xf32>
// CHECK: nn.max
func.func @prime_length_leaves_a_rest(%x: tensor<65537xf32>) -> tensor<f32> {
  %y = nn.reduce %x kind "max" axes [0] : tensor<f32>
  func.return %y : tensor<f32>
}

// CHECK-LABEL: @short_or_many_rows_stay
// CHECK-NEXT: nn.reduce %short
// CHECK-NEXT: nn.reduce %rows
func.func @short_or_many_rows_stay(%short: tensor<5000xf32>, %rows: tensor<37x70000xf32>) -> (tensor<f32>, tensor<37xf32>) {
  %a = nn.reduce %short kind "add" axes [0] : tensor<f32>
  %b = nn.reduce %rows kind "add" axes [1] : tensor<37xf32>
  func.return %a, %b : tensor<f32>, tensor<37xf32>
}

// CHECK-LABEL: @open_length_goes_by_rows
// CHECK-NEXT: nn.reduce %x kind "min" axes [1]
// CHECK-NEXT: nn.reduce {{.*}} axes [0] : tensor<f32>
// CHECK-NEXT: nn.reduce %narrow kind "min" axes [0, 1]
func.func @open_length_goes_by_rows(%x: tensor<?x384xf32, #nn.indices<[n]>>, %narrow: tensor<?x3xf32, #nn.indices<[n]>>) -> (tensor<f32>, tensor<f32>) {
  %a = nn.reduce %x kind "min" axes [0, 1] : tensor<f32>
  %b = nn.reduce %narrow kind "min" axes [0, 1] : tensor<f32>
  func.return %a, %b : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @columns_are_cut_between_their_axes
// CHECK-NEXT: nn.reduce %images kind "add" axes [2] : tensor<5x29x24xf32>
// CHECK-NEXT: nn.reduce {{.*}} axes [0, 1] : tensor<24xf32>
// CHECK-NEXT: nn.reduce %images kind "max" axes [0, 1, 2]
func.func @columns_are_cut_between_their_axes(%images: tensor<5x29x31x24xf32>) -> (tensor<24xf32>, tensor<24xf32>) {
  %a = nn.reduce %images kind "add" axes [0, 1, 2] : tensor<24xf32>
  %b = nn.reduce %images kind "max" axes [0, 1, 2] : tensor<24xf32>
  func.return %a, %b : tensor<24xf32>, tensor<24xf32>
}
