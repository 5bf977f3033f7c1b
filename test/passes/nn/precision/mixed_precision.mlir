// RUN: lamina-opt %s -p nn-mixed-precision | filecheck %s

// CHECK-LABEL: @halves_are_read_as_they_are
// CHECK-NEXT: %[[T:.*]] = nn.transpose %w perm [1, 0] : tensor<7x3xf16>
// CHECK-NEXT: nn.mixed_matmul %x, %[[T]] : tensor<5x3xf32>
func.func @halves_are_read_as_they_are(%x: tensor<5x7xf16>, %w: tensor<3x7xf16>) -> tensor<5x3xf32> {
  %a = nn.cast %x : tensor<5x7xf32>
  %wide = nn.cast %w : tensor<3x7xf32>
  %b = nn.transpose %wide perm [1, 0] : tensor<7x3xf32>
  %y = nn.matmul %a, %b : tensor<5x3xf32>
  func.return %y : tensor<5x3xf32>
}

// CHECK-LABEL: @zeros_are_padded_in_16_bits
// CHECK: %[[P:.*]] = nn.pad %x, {{.*}} : tensor<1x11x3xbf16>
// CHECK-NEXT: nn.mixed_conv %[[P]], %w strides [2] {{.*}} : tensor<1x5x5xf32>
func.func @zeros_are_padded_in_16_bits(%x: tensor<1x9x3xbf16>, %w: tensor<3x3x5xbf16>) -> tensor<1x5x5xf32> {
  %a = nn.cast %x : tensor<1x9x3xf32>
  %b = nn.cast %w : tensor<3x3x5xf32>
  %zero = nn.constant 0.0 : tensor<f32>
  %padded = nn.pad %a, %zero low [0, 1, 0] : tensor<1x11x3xf32>
  %y = nn.conv %padded, %b strides [2] dilations [1] : tensor<1x5x5xf32>
  func.return %y : tensor<1x5x5xf32>
}

// CHECK-LABEL: @operands_that_need_more_bits_stay
// CHECK-NOT: nn.mixed
func.func @operands_that_need_more_bits_stay(%x: tensor<5x7xf16>, %v: tensor<7x3xbf16>, %w: tensor<6x3xf16>, %any: tensor<7x3xf32>) -> (tensor<5x3xf32>, tensor<5x3xf32>, tensor<5x3xf32>) {
  %a = nn.cast %x : tensor<5x7xf32>
  %b = nn.cast %v : tensor<7x3xf32>
  %c = nn.cast %w : tensor<6x3xf32>
  %tenth = nn.constant 0.1 : tensor<f32>
  %padded = nn.pad %c, %tenth low [1, 0] : tensor<7x3xf32>
  %y = nn.matmul %a, %b : tensor<5x3xf32>
  %z = nn.matmul %a, %padded : tensor<5x3xf32>
  %r = nn.matmul %a, %any : tensor<5x3xf32>
  func.return %y, %z, %r : tensor<5x3xf32>, tensor<5x3xf32>, tensor<5x3xf32>
}
