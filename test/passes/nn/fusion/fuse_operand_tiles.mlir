// RUN: lamina-opt %s -p 'nn-fuse{operand_tiles=true}' | filecheck %s

// CHECK-LABEL: @a_window_takes_its_padding_and_no_more
// CHECK:         nn.group
// CHECK-NEXT:      nn.exp
// CHECK-NEXT:      nn.yield
// CHECK:         nn.group
// CHECK:           nn.pad
// CHECK-NEXT:      nn.pool
func.func @a_window_takes_its_padding_and_no_more(%x: tensor<2x9x11x16xf32>) -> tensor<2x9x11x16xf32> {
  %zero = nn.constant 0.0 : tensor<f32>
  %e = nn.exp %x : tensor<2x9x11x16xf32>
  %p = nn.pad %e, %zero low [0, 1, 1, 0] : tensor<2x11x13x16xf32>
  %y = nn.pool %p kind "add" window [3, 3] strides [1, 1] dilations [1, 1] : tensor<2x9x11x16xf32>
  func.return %y : tensor<2x9x11x16xf32>
}

// CHECK-LABEL: @attention_of_any_length
// CHECK:           nn.matmul
// CHECK-NEXT:      nn.softmax
// CHECK-NEXT:      nn.matmul
func.func @attention_of_any_length(%q: tensor<3x70x64xf32>, %k: tensor<3x64x9000xf32>, %v: tensor<3x9000x48xf32>) -> tensor<3x70x48xf32> {
  %scores = nn.matmul %q, %k : tensor<3x70x9000xf32>
  %weights = nn.softmax %scores axis 2 : tensor<3x70x9000xf32>
  %y = nn.matmul %weights, %v : tensor<3x70x48xf32>
  func.return %y : tensor<3x70x48xf32>
}
