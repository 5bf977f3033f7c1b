// RUN: lamina-opt %s -mcpu=haswell -p nn-fuse,nn-to-te,te-inline,te-schedule | filecheck %s

// Tasks take rows and channels. None takes part of the width, where the first product is slower.
// CHECK: te.kernel
// CHECK: tile [6, 16]
// CHECK: loops {{\[(\[[02], [0-9]+\], )+\[0, 1\], .*}} parallel {{[12]}} lanes 8
func.func @main(%x: tensor<1x113x113x16xf32>, %panels: tensor<6x1x1x16x16xf32>, %d: tensor<3x3x1x96xf32>) -> tensor<1x56x56x96xf32> {
  %w = nn.unpack %panels : tensor<1x1x16x96xf32>
  %wide = nn.conv %x, %w strides [1, 1] dilations [1, 1] : tensor<1x113x113x96xf32>
  %y = nn.conv %wide, %d strides [2, 2] dilations [1, 1] : tensor<1x56x56x96xf32>
  func.return %y : tensor<1x56x56x96xf32>
}
