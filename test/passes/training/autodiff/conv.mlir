// RUN: lamina-opt %s -p nn-autodiff | filecheck %s

// The input's gradient has a convolution for each phase of the stride: one tap, and then two.
// Neither multiplies an inserted zero or computes the padding.
// CHECK: %y = nn.conv
// CHECK: [[MIDDLE:%\w+]] = nn.slice %{{\w+}} starts [1, 0, 0] steps [1, 1, 1] : tensor<1x7x5xf32>
// CHECK-NEXT: nn.conv %{{\w+}}, [[MIDDLE]] strides [1] dilations [1] : tensor<3x4x5xf32>
// CHECK: [[ENDS:%\w+]] = nn.slice %{{\w+}} starts [2, 0, 0] steps [-2, 1, 1] : tensor<2x7x5xf32>
// CHECK-NEXT: nn.conv %{{\w+}}, [[ENDS]] strides [1] dilations [1] : tensor<3x4x5xf32>
// CHECK: nn.concat {{.*}} axis 2 : tensor<3x4x2x5xf32>

// Results that are not finite are computed again, without the zeros after the last window.
// CHECK: nn.select {{.*}}unlikely

// The weight's is one convolution, in which the stride and the dilation change places.
// CHECK: nn.conv {{.*}} strides [1] dilations [2] : tensor<5x3x7xf32>
// CHECK-NOT: nn.conv
func.func @main(%x: tensor<3x8x5xf32>, %w: tensor<3x5x7xf32>) -> tensor<3x4x7xf32> {
  %zero = nn.constant 0.0 : tensor<f32>
  %p = nn.pad %x, %zero low [0, 1, 0] : tensor<3x10x5xf32>
  %y = nn.conv %p, %w strides [2] dilations [1] : tensor<3x4x7xf32>
  func.return %y : tensor<3x4x7xf32>
}
