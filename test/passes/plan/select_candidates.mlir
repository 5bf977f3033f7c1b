// RUN: lamina-opt %s -p nn-fuse,plan-select-candidates | filecheck %s

// CHECK:       plan.hand_written @hand_written0
// CHECK-NEXT:    nn.broadcast
// CHECK-LABEL: func.func @rows_repeat
// CHECK-NEXT:    plan.call %x callee @hand_written0
func.func @rows_repeat(%x: tensor<3x8xf32>) -> tensor<3x5x7x8xf32> {
  %y = nn.broadcast %x axes [0, 3] : tensor<3x5x7x8xf32>
  func.return %y : tensor<3x5x7x8xf32>
}

// CHECK-LABEL: func.func @fusion_comes_first
// CHECK-NEXT:    nn.group
func.func @fusion_comes_first(%x: tensor<8xf32>, %z: tensor<5x8xf32>) -> tensor<5x8xf32> {
  %wide = nn.broadcast %x axes [1] : tensor<5x8xf32>
  %y = nn.add %wide, %z : tensor<5x8xf32>
  func.return %y : tensor<5x8xf32>
}

// CHECK-LABEL: func.func @a_row_is_not_whole_vectors
// CHECK-NEXT:    nn.group
func.func @a_row_is_not_whole_vectors(%x: tensor<7xf32>) -> tensor<5x7xf32> {
  %y = nn.broadcast %x axes [1] : tensor<5x7xf32>
  func.return %y : tensor<5x7xf32>
}

// CHECK-LABEL: func.func @repeats_lie_apart
// CHECK-NEXT:    nn.group
func.func @repeats_lie_apart(%x: tensor<3x8xf32>) -> tensor<5x3x7x8xf32> {
  %y = nn.broadcast %x axes [1, 3] : tensor<5x3x7x8xf32>
  func.return %y : tensor<5x3x7x8xf32>
}
