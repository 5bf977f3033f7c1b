// RUN: lamina-opt %s -p nn-repeat-padding | filecheck %s

// CHECK-LABEL: @shared_pad_is_repeated
// CHECK: %p = nn.pad %x
// CHECK-NEXT: [[OWN:%\w+]] = nn.pad %x
// CHECK-NEXT: nn.conv [[OWN]], %w
// CHECK-NEXT: nn.transpose %p
func.func @shared_pad_is_repeated(%x: tensor<2x7x3xf32>, %w: tensor<3x3x5xf32>) -> (tensor<2x7x5xf32>, tensor<3x9x2xf32>) {
  %zero = nn.constant 0.0 : tensor<f32>
  %p = nn.pad %x, %zero low [0, 1, 0] : tensor<2x9x3xf32>
  %y = nn.conv %p, %w strides [1] dilations [1] : tensor<2x7x5xf32>
  %t = nn.transpose %p perm [2, 1, 0] : tensor<3x9x2xf32>
  func.return %y, %t : tensor<2x7x5xf32>, tensor<3x9x2xf32>
}

// CHECK-LABEL: @lone_pad_stays
// CHECK: %p = nn.pad %x
// CHECK-NEXT: nn.pool %p
func.func @lone_pad_stays(%x: tensor<2x7x3xf32>) -> tensor<2x7x3xf32> {
  %zero = nn.constant 0.0 : tensor<f32>
  %p = nn.pad %x, %zero low [0, 1, 0] : tensor<2x9x3xf32>
  %y = nn.pool %p kind "add" window [3] strides [1] dilations [1] : tensor<2x7x3xf32>
  func.return %y : tensor<2x7x3xf32>
}
