// RUN: lamina-opt %s -p nn-canonicalize | filecheck %s

// CHECK-LABEL: @steps_multiply
// CHECK-NEXT: nn.slice %x starts [9] steps [-3] : tensor<4xf32>
// CHECK-NEXT: func.return
func.func @steps_multiply(%x: tensor<11xf32>) -> tensor<4xf32> {
  %a = nn.slice %x starts [10] steps [-1] : tensor<11xf32>
  %b = nn.slice %a starts [1] steps [3] : tensor<4xf32>
  func.return %b : tensor<4xf32>
}

// CHECK-LABEL: @a_reversal_is_no_identity
// CHECK-NEXT: %a = nn.slice %x starts [2] steps [-1]
// CHECK-NEXT: func.return %a, %x
func.func @a_reversal_is_no_identity(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %a = nn.slice %x starts [2] steps [-1] : tensor<3xf32>
  %b = nn.slice %x starts [0] steps [1] : tensor<3xf32>
  func.return %a, %b : tensor<3xf32>, tensor<3xf32>
}

// CHECK-LABEL: @only_a_slice_within_one_part_skips_the_concat
// CHECK-NEXT: %joined = nn.concat %x, %y axis 0
// CHECK-NEXT: nn.slice %y starts [1] steps [-1]
// CHECK-NEXT: nn.slice %joined starts [3] steps [-1]
func.func @only_a_slice_within_one_part_skips_the_concat(%x: tensor<3xf32>, %empty: tensor<0xf32>, %y: tensor<5xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %joined = nn.concat %x, %empty, %y axis 0 : tensor<8xf32>
  %a = nn.slice %joined starts [4] steps [-1] : tensor<2xf32>
  %b = nn.slice %joined starts [3] steps [-1] : tensor<2xf32>
  func.return %a, %b : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @only_pads_with_one_fill_join
// CHECK: nn.pad %x, %zero low [3] : tensor<7xf32>
// CHECK-NEXT: nn.pad %inner, %minus_zero low [2]
func.func @only_pads_with_one_fill_join(%x: tensor<3xf32>) -> (tensor<7xf32>, tensor<7xf32>) {
  %zero = nn.constant 0.0 : tensor<f32>
  %minus_zero = nn.constant -0.0 : tensor<f32>
  %inner = nn.pad %x, %zero low [1] : tensor<4xf32>
  %a = nn.pad %inner, %zero low [2] : tensor<7xf32>
  %b = nn.pad %inner, %minus_zero low [2] : tensor<7xf32>
  func.return %a, %b : tensor<7xf32>, tensor<7xf32>
}

// CHECK-LABEL: @a_constant_index_slices
// CHECK-NEXT: nn.slice %x starts [0, 4] steps [1, 1] : tensor<2x1xf32>
// CHECK-NEXT: nn.reshape
func.func @a_constant_index_slices(%x: tensor<2x5xf32>) -> tensor<2xf32> {
  %last = nn.constant -1 : tensor<i64>
  %a = nn.gather %x, %last axis 1 : tensor<2xf32>
  func.return %a : tensor<2xf32>
}

// CHECK-LABEL: @an_index_that_may_be_out_of_range_stays
// CHECK: nn.gather
func.func @an_index_that_may_be_out_of_range_stays(%x: tensor<?xf32, #nn.indices<[n]>>) -> tensor<f32> {
  %third = nn.constant 2 : tensor<i64>
  %a = nn.gather %x, %third axis 0 : tensor<f32>
  func.return %a : tensor<f32>
}

// CHECK-LABEL: @only_a_grid_in_order_is_the_identity
// CHECK: %b = nn.gather %x, %columns, %rows
// CHECK-NEXT: func.return %x, %b
func.func @only_a_grid_in_order_is_the_identity(%x: tensor<?x?xf32, #nn.indices<[n, n]>>) -> (tensor<?x?xf32, #nn.indices<[n, n]>>, tensor<?x?xf32, #nn.indices<[n, n]>>) {
  %count = nn.iota : tensor<?xi64, #nn.indices<[n]>>
  %rows = nn.broadcast %count axes [0] : tensor<?x?xi64, #nn.indices<[n, n]>>
  %columns = nn.broadcast %count axes [1] : tensor<?x?xi64, #nn.indices<[n, n]>>
  %a = nn.gather %x, %rows, %columns axis 0 : tensor<?x?xf32, #nn.indices<[n, n]>>
  %b = nn.gather %x, %columns, %rows axis 0 : tensor<?x?xf32, #nn.indices<[n, n]>>
  func.return %a, %b : tensor<?x?xf32, #nn.indices<[n, n]>>, tensor<?x?xf32, #nn.indices<[n, n]>>
}

// CHECK-LABEL: @a_wide_concat_becomes_a_tree
// CHECK-NEXT: [[FIRST:%\w+]] = nn.concat {{.*}} : tensor<64xf32>
// CHECK-NEXT: [[REST:%\w+]] = nn.concat %x, %y axis 0
// CHECK-NEXT: nn.concat [[FIRST]], [[REST]] axis 0
func.func @a_wide_concat_becomes_a_tree(%x: tensor<1xf32>, %y: tensor<3xf32>) -> tensor<68xf32> {
  %a = nn.concat
    %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x,
    %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x,
    %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %y
    axis 0 : tensor<68xf32>
  func.return %a : tensor<68xf32>
}

// CHECK-LABEL: @many_open_lengths_make_a_tree_sooner
// CHECK-NEXT: [[FIRST:%\w+]] = nn.concat %x, %x,
// CHECK-NEXT: nn.concat [[FIRST]], %y axis 0
!long = tensor<?xf32, #nn.indices<[n00 + n01 + n02 + n03 + n04 + n05 + n06 + n07 + n08 + n09 + n10 + n11 + n12 + n13 + n14 + n15 + n16 + n17 + n18 + n19 + n20 + n21 + n22 + n23 + n24 + n25 + n26 + n27 + n28 + n29 + n30 + n31]>>
!all = tensor<?xf32, #nn.indices<[n00 * 32 + n01 * 32 + n02 * 32 + n03 * 32 + n04 * 32 + n05 * 32 + n06 * 32 + n07 * 32 + n08 * 32 + n09 * 32 + n10 * 32 + n11 * 32 + n12 * 32 + n13 * 32 + n14 * 32 + n15 * 32 + n16 * 32 + n17 * 32 + n18 * 32 + n19 * 32 + n20 * 32 + n21 * 32 + n22 * 32 + n23 * 32 + n24 * 32 + n25 * 32 + n26 * 32 + n27 * 32 + n28 * 32 + n29 * 32 + n30 * 32 + n31 * 32 + n32]>>
func.func @many_open_lengths_make_a_tree_sooner(%x: !long, %y: tensor<?xf32, #nn.indices<[n32]>>) -> !all {
  %a = nn.concat
    %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x,
    %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %y
    axis 0 : !all
  func.return %a : !all
}
