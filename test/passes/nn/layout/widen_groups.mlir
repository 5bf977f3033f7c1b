// RUN: lamina-opt %s -mcpu=haswell -p nn-widen-groups | filecheck %s

// CHECK-LABEL: @nine_channels_become_sixteen
// CHECK: nn.pad {{.*}} : tensor<3x7x5x16xf32>
// CHECK: nn.conv {{.*}} : tensor<1x11x80xf32>
// CHECK: nn.slice {{.*}} : tensor<1x11x5x9xf32>
func.func @nine_channels_become_sixteen(%x: tensor<1x13x35xf32>, %w: tensor<3x7x45xf32>) -> tensor<1x11x45xf32> {
  %y = nn.conv %x, %w strides [1] dilations [1] : tensor<1x11x45xf32>
  func.return %y : tensor<1x11x45xf32>
}

// CHECK-LABEL: @whole_vectors_dense_and_depthwise_stay
// CHECK-NOT: nn.pad
func.func @whole_vectors_dense_and_depthwise_stay(%x: tensor<1x13x35xf32>, %four: tensor<3x7x20xf32>, %dense: tensor<3x35x9xf32>, %own: tensor<3x1x105xf32>) -> (tensor<1x11x20xf32>, tensor<1x11x9xf32>, tensor<1x11x105xf32>) {
  %a = nn.conv %x, %four strides [1] dilations [1] : tensor<1x11x20xf32>
  %b = nn.conv %x, %dense strides [1] dilations [1] : tensor<1x11x9xf32>
  %c = nn.conv %x, %own strides [1] dilations [1] : tensor<1x11x105xf32>
  func.return %a, %b, %c : tensor<1x11x20xf32>, tensor<1x11x9xf32>, tensor<1x11x105xf32>
}
