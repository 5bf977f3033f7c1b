// RUN: lamina-opt %s -mcpu=haswell -p nn-winograd | filecheck %s
// RUN: lamina-opt %s -mcpu=haswell -p "nn-winograd{variable_weights=true}" | filecheck %s --check-prefix=VARIABLE

// CHECK-LABEL: @large_image_takes_large_tiles
// CHECK: [[U:%\w+]] = nn.reshape %{{\w+}} : tensor<6x6x48x64xf32>
// CHECK: [[ENERGY:%\w+]] = nn.pad %{{\w+}}, %{{\w+}} low [0, 1, 1] : tensor<1x34x26xf32>
// CHECK-NEXT: [[DIRECT:%\w+]] = te.compute (%{{\w+}} = [[ENERGY]])
// CHECK: } : tensor<1x8x6xi1>
// CHECK: [[X:%\w+]] = nn.pad %x, %{{\w+}} low [0, 1, 1, 0] : tensor<1x34x26x48xf32>
// CHECK-NEXT: nn.winograd [[X]], [[U]], %w, [[DIRECT]] : tensor<1x29x23x64xf32>
func.func @large_image_takes_large_tiles(%x: tensor<1x29x23x48xf32>) -> tensor<1x29x23x64xf32> {
  %zero = nn.constant 0.0 : tensor<f32>
  %w = nn.constant weight("missing", 0, "0") : tensor<3x3x48x64xf32>
  %p = nn.pad %x, %zero low [0, 1, 1, 0] : tensor<1x31x25x48xf32>
  %y = nn.conv %p, %w strides [1, 1] dilations [1, 1] : tensor<1x29x23x64xf32>
  func.return %y : tensor<1x29x23x64xf32>
}

// CHECK-LABEL: @small_image_takes_small_weights
// CHECK: tensor<4x4x384x512xf32>
// CHECK: nn.winograd
func.func @small_image_takes_small_weights(%x: tensor<1x10x12x384xf32>) -> tensor<1x8x10x512xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<3x3x384x512xf32>
  %y = nn.conv %x, %w strides [1, 1] dilations [1, 1] : tensor<1x8x10x512xf32>
  func.return %y : tensor<1x8x10x512xf32>
}

// CHECK-LABEL: @dilated_phases_become_a_batch
// CHECK: nn.pad %x, %{{\w+}} low [0, 0, 0, 0] : tensor<1x32x24x96xf32>
// CHECK: nn.transpose %{{\w+}} perm [0, 2, 4, 1, 3, 5] : tensor<1x2x3x16x8x96xf32>
// CHECK: nn.pad %{{\w+}}, %{{\w+}} low [0, 1, 1, 0] : tensor<6x18x10x96xf32>
// CHECK-NEXT: nn.winograd {{.*}} : tensor<6x16x8x96xf32>
// CHECK: nn.slice {{.*}} : tensor<1x31x23x96xf32>
func.func @dilated_phases_become_a_batch(%x: tensor<1x31x23x96xf32>) -> tensor<1x31x23x96xf32> {
  %zero = nn.constant 0.0 : tensor<f32>
  %w = nn.constant weight("missing", 0, "0") : tensor<3x3x96x96xf32>
  %p = nn.pad %x, %zero low [0, 2, 3, 0] : tensor<1x35x29x96xf32>
  %y = nn.conv %p, %w strides [1, 1] dilations [2, 3] : tensor<1x31x23x96xf32>
  func.return %y : tensor<1x31x23x96xf32>
}

// CHECK-LABEL: @phases_smaller_than_a_tile_stay
// CHECK-NOT: nn.winograd
func.func @phases_smaller_than_a_tile_stay(%x: tensor<1x37x37x96xf32>) -> tensor<1x13x13x96xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<3x3x96x96xf32>
  %y = nn.conv %x, %w strides [1, 1] dilations [12, 12] : tensor<1x13x13x96xf32>
  func.return %y : tensor<1x13x13x96xf32>
}

// CHECK-LABEL: @padding_is_found_behind_a_transpose
// CHECK: [[T:%\w+]] = nn.transpose %x perm [0, 2, 3, 1] : tensor<1x29x23x48xf32>
// CHECK: nn.pad [[T]], %{{\w+}} low [0, 1, 1, 0] : tensor<1x34x26x48xf32>
func.func @padding_is_found_behind_a_transpose(%x: tensor<1x48x29x23xf32>) -> tensor<1x29x23x64xf32> {
  %zero = nn.constant 0.0 : tensor<f32>
  %w = nn.constant weight("missing", 0, "0") : tensor<3x3x48x64xf32>
  %p = nn.pad %x, %zero low [0, 0, 1, 1] : tensor<1x48x31x25xf32>
  %t = nn.transpose %p perm [0, 2, 3, 1] : tensor<1x31x25x48xf32>
  %y = nn.conv %t, %w strides [1, 1] dilations [1, 1] : tensor<1x29x23x64xf32>
  func.return %y : tensor<1x29x23x64xf32>
}

// CHECK-LABEL: @strided_thin_or_variable_convolutions_stay
// CHECK-NOT: nn.winograd
func.func @strided_thin_or_variable_convolutions_stay(%x: tensor<1x31x25x48xf32>, %rgb: tensor<1x31x25x3xf32>, %given: tensor<3x3x48x64xf32>) -> (tensor<1x29x12x64xf32>, tensor<1x29x23x64xf32>, tensor<1x29x23x64xf32>) {
  %w = nn.constant weight("missing", 0, "0") : tensor<3x3x48x64xf32>
  %thin = nn.constant weight("missing", 0, "1") : tensor<3x3x3x64xf32>
  %a = nn.conv %x, %w strides [1, 2] dilations [1, 1] : tensor<1x29x12x64xf32>
  %b = nn.conv %rgb, %thin strides [1, 1] dilations [1, 1] : tensor<1x29x23x64xf32>
  %c = nn.conv %x, %given strides [1, 1] dilations [1, 1] : tensor<1x29x23x64xf32>
  func.return %a, %b, %c : tensor<1x29x12x64xf32>, tensor<1x29x23x64xf32>, tensor<1x29x23x64xf32>
}

// VARIABLE-LABEL: @variable_weights_are_packed_and_then_transformed
// VARIABLE: nn.pack %w : tensor<4x3x3x48x16xf32>
// VARIABLE: nn.matmul {{.*}} : tensor<4x36x768xf32>
// VARIABLE: nn.unpack %{{\w+}} : tensor<3x3x48x64xf32>
// VARIABLE-NEXT: [[U:%\w+]] = nn.unpack %{{\w+}} : tensor<6x6x48x64xf32>
// VARIABLE: nn.winograd %x, [[U]]
func.func @variable_weights_are_packed_and_then_transformed(%x: tensor<2x34x26x48xf32>, %w: tensor<3x3x48x64xf32>) -> tensor<2x32x24x64xf32> {
  %y = nn.conv %x, %w strides [1, 1] dilations [1, 1] : tensor<2x32x24x64xf32>
  func.return %y : tensor<2x32x24x64xf32>
}

// VARIABLE-LABEL: @few_tiles_do_not_pay_for_transforming_weights
// VARIABLE-NOT: nn.winograd
func.func @few_tiles_do_not_pay_for_transforming_weights(%x: tensor<1x9x9x384xf32>, %w: tensor<3x3x384x512xf32>) -> tensor<1x7x7x512xf32> {
  %y = nn.conv %x, %w strides [1, 1] dilations [1, 1] : tensor<1x7x7x512xf32>
  func.return %y : tensor<1x7x7x512xf32>
}
