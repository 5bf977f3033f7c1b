// RUN: lamina-opt %s -mcpu=haswell -p nn-pack-weights,nn-fuse,nn-to-te,te-inline,te-schedule | filecheck %s

// With one channel, the next row reads at this step what this row reads at the next.
// CHECK-LABEL: te.kernel @conv(
// CHECK: tile [6, 16] {{.*}} lanes 8{{( prefetch 1)?}}>
// CHECK-LABEL: te.kernel @conv_1(
// CHECK: tile [6, 16] {{.*}} lanes 8 unroll 8
func.func @main(%mono: tensor<1x999x1xf32>, %deep: tensor<1x999x24xf32>) -> (tensor<1x960x32xf32>, tensor<1x960x32xf32>) {
  %v = nn.constant weight("missing", 0, "0") : tensor<40x1x32xf32>
  %w = nn.constant weight("missing", 0, "1") : tensor<40x24x32xf32>
  %a = nn.conv %mono, %v strides [1] dilations [1] : tensor<1x960x32xf32>
  %b = nn.conv %deep, %w strides [1] dilations [1] : tensor<1x960x32xf32>
  func.return %a, %b : tensor<1x960x32xf32>, tensor<1x960x32xf32>
}
