// RUN: lamina-opt %s -mcpu=znver4 -p te-schedule | filecheck %s

// Neighbouring rows share their loads, so the tile is tall, and a column's taps are written out.
// CHECK-LABEL: te.kernel @filter_of_each_plane
// CHECK: axes {{\[\[}}0], [1], [2]] tile [1, 14, 16] {{.*}} lanes 16 unroll 5
te.kernel @filter_of_each_plane(%x: tensor<8x32x68xf32>, %w: tensor<8x5x5xf32>) {
  %y = te.stage {
    %sum = te.reduce kind "add" axes [r0, r1] extents [5, 5] {
      %a = te.load %x[i0, i1 + r1, i2 + r0] : f32
      %b = te.load %w[i0, r1, r0] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } : tensor<8x28x64xf32>
  te.yield %y
}
