// RUN: lamina-opt %s -p nn-to-te | filecheck %s

// Equal groups share a kernel. One that differs only in an attribute does not.
// CHECK: te.kernel @transpose(%{{\w+}}: tensor<3x3x5xf32>)
// CHECK: te.load %{{\w+}}[i1, i0, i2] : f32
// CHECK: te.kernel @transpose_1(
// CHECK: te.load %{{\w+}}[i0, i1, i2] : f32
// CHECK: te.kernel @conv(
// CHECK: te.reduce kind "add" axes [r0, r1] extents [3, 5]
// CHECK-NEXT: te.load %{{\w+}}[i0, r0, r1] : f32
// CHECK-NOT: te.kernel
// CHECK-LABEL: func.func @main
// CHECK-NEXT: [[A:%\w+]] = te.call @transpose(%x) covers ["first"]
// CHECK-NEXT: [[B:%\w+]] = te.call @transpose([[A]])
// CHECK-NEXT: te.call @transpose_1([[B]])
// CHECK-NEXT: te.call @conv(
// What is in no group is left alone.
// CHECK-NEXT: nn.reshape
func.func @main(%x: tensor<3x3x5xf32>) -> tensor<15xf32> {
  %a = nn.group (%0 = %x) {
    %1 = nn.transpose %0 perm [1, 0, 2] : tensor<3x3x5xf32> loc("first")
    nn.yield %1
  } : tensor<3x3x5xf32>
  %b = nn.group (%0 = %a) {
    %1 = nn.transpose %0 perm [1, 0, 2] : tensor<3x3x5xf32>
    nn.yield %1
  } : tensor<3x3x5xf32>
  %c = nn.group (%0 = %b) {
    %1 = nn.transpose %0 perm [0, 1, 2] : tensor<3x3x5xf32>
    nn.yield %1
  } : tensor<3x3x5xf32>
  %d = nn.group (%0 = %c) {
    %w = nn.constant 2.0 : tensor<3x5x5xf32>
    %1 = nn.conv %0, %w strides [2] dilations [1] : tensor<3x1x5xf32>
    nn.yield %1
  } : tensor<3x1x5xf32>
  %e = nn.reshape %d : tensor<15xf32>
  func.return %e : tensor<15xf32>
}
