// RUN: lamina-opt %s -mcpu=haswell -p nn-channels-first | filecheck %s

// CHECK-LABEL: @separable_filter_loses_its_transposes
// CHECK-NOT: nn.transpose
// CHECK: te.compute
// CHECK: te.load %{{\w+}}[0, i1, i2 + r1, i3 + r0]
// CHECK-NOT: nn.transpose
// CHECK: nn.pad {{.*}} low [0, 0, 0, 2] : tensor<1x3x16x44xf32>
// CHECK-NEXT: te.compute
// CHECK-NOT: nn.transpose
// CHECK: nn.add %{{\w+}}, %skip : tensor<1x3x16x40xf32>
// CHECK-NEXT: func.return
func.func @separable_filter_loses_its_transposes(%x: tensor<1x3x20x42xf32>, %v: tensor<5x3x1x3xf32>, %w: tensor<1x5x1x3xf32>, %skip: tensor<1x3x16x40xf32>) -> tensor<1x3x16x40xf32> {
  %zero = nn.constant 0.0 : tensor<f32>
  %t = nn.transpose %x perm [0, 2, 3, 1] : tensor<1x20x42x3xf32>
  %a = nn.conv %t, %v strides [1, 1] dilations [1, 1] : tensor<1x16x40x3xf32>
  %p = nn.pad %a, %zero low [0, 0, 2, 0] : tensor<1x16x44x3xf32>
  %b = nn.conv %p, %w strides [1, 1] dilations [1, 1] : tensor<1x16x40x3xf32>
  %s = nn.transpose %skip perm [0, 2, 3, 1] : tensor<1x16x40x3xf32>
  %c = nn.add %b, %s : tensor<1x16x40x3xf32>
  %y = nn.transpose %c perm [0, 3, 1, 2] : tensor<1x3x16x40xf32>
  func.return %y : tensor<1x3x16x40xf32>
}

// CHECK-LABEL: @a_reader_of_channels_last_keeps_the_layout
// CHECK-NOT: te.compute
func.func @a_reader_of_channels_last_keeps_the_layout(%x: tensor<1x8x42xf32>, %w: tensor<3x1x8xf32>) -> (tensor<1x8x40xf32>, tensor<1x40x8xf32>) {
  %t = nn.transpose %x perm [0, 2, 1] : tensor<1x42x8xf32>
  %a = nn.conv %t, %w strides [1] dilations [1] : tensor<1x40x8xf32>
  %y = nn.transpose %a perm [0, 2, 1] : tensor<1x8x40xf32>
  func.return %y, %a : tensor<1x8x40xf32>, tensor<1x40x8xf32>
}

// CHECK-LABEL: @short_rows_and_strides_keep_the_layout
// CHECK-NOT: te.compute
func.func @short_rows_and_strides_keep_the_layout(%x: tensor<1x64x9x9xf32>, %w: tensor<7x7x1x64xf32>) -> (tensor<1x64x3x3xf32>, tensor<1x64x2x2xf32>) {
  %t = nn.transpose %x perm [0, 2, 3, 1] : tensor<1x9x9x64xf32>
  %a = nn.conv %t, %w strides [1, 1] dilations [1, 1] : tensor<1x3x3x64xf32>
  %b = nn.conv %t, %w strides [2, 2] dilations [1, 1] : tensor<1x2x2x64xf32>
  %y = nn.transpose %a perm [0, 3, 1, 2] : tensor<1x64x3x3xf32>
  %z = nn.transpose %b perm [0, 3, 1, 2] : tensor<1x64x2x2xf32>
  func.return %y, %z : tensor<1x64x3x3xf32>, tensor<1x64x2x2xf32>
}
