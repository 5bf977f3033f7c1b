// RUN: lamina-opt %s -p te-to-loops | filecheck %s

// Two rows share one load of B, and each has an accumulator.
// CHECK-LABEL: simd.kernel @register_tile
// CHECK-SAME: tasks 3 scratch_bytes 64 flops 336
// CHECK: scf.for {{.*}} -> (vector<4xf32>, vector<4xf32>)
// CHECK: simd.load %{{.*}} : vector<4xf32>
// CHECK: simd.muladd
// CHECK-NOT: simd.load %{{.*}} : vector<4xf32>
// CHECK: simd.muladd
// CHECK-NOT: scf.if
te.kernel @register_tile(%a: tensor<6x7xf32>, %b: tensor<7x4xf32>) {
  %y = te.stage nest #te.nest<axes [[0], [1]] tile [2, 4] loops [[0, 1], [1, 1]] parallel 1 lanes 4> {
    %s = te.reduce kind "add" axes [r0] extents [7] {
      %u = te.load %a[i0, r0] : f32
      %v = te.load %b[r0, i1] : f32
      %p = nn.mul %u, %v : f32
      te.yield %p
    } : f32
    te.yield %s
  } : tensor<6x4xf32>
  te.yield %y
}

// CHECK-LABEL: simd.kernel @tail_is_masked
// CHECK: scf.if
// CHECK: simd.load %{{\w+}}, %{{\w+}} : vector<4xf32>
// CHECK: else
// CHECK: simd.load %{{\w+}}, %{{\w+}}, %{{\w+}} : vector<4xf32>
te.kernel @tail_is_masked(%x: tensor<?xf32, #nn.indices<[n]>>) {
  %y = te.stage nest #te.nest<axes [[0]] tile [4] loops [[0, 1]] lanes 4> {
    %v = te.load %x[i0] : f32
    te.yield %v
  } : tensor<?xf32, #nn.indices<[n]>>
  te.yield %y
}

// A step of 16 results needs 17 elements of the first stage: two lines of scratch, not 1001.
// CHECK-LABEL: simd.kernel @scratch_holds_what_a_step_needs
// CHECK-SAME: scratch_bytes 192
// CHECK: simd.scratch
te.kernel @scratch_holds_what_a_step_needs(%x: tensor<1001xf32>) {
  %e = te.stage nest #te.nest<axes [[0]] tile [1] loops [[0, 1]] at [1, 1]> {
    %v = te.load %x[i0] : f32
    %w = nn.exp %v : f32
    te.yield %w
  } : tensor<1001xf32>
  %y = te.stage nest #te.nest<axes [[0]] tile [1] loops [[0, 16], [0, 1]] parallel 1> {
    %u = te.load %e[i0] : f32
    %v = te.load %e[i0 + 1] : f32
    %w = nn.sub %v, %u : f32
    te.yield %w
  } : tensor<1000xf32>
  te.yield %y
}

// CHECK-LABEL: simd.kernel @index_from_data_is_checked
// CHECK: simd.check
te.kernel @index_from_data_is_checked(%x: tensor<9xf32>, %i: tensor<3xi64>) {
  %y = te.stage {
    %j = te.load %i[i0] : i64
    %v = te.load %x[%j] : f32
    te.yield %v
  } : tensor<3xf32>
  te.yield %y
}

// Few rows make few tiles, and then each fetches more lines of the next panel.
// CHECK-LABEL: simd.kernel @open_rows_fetch_the_whole_next_panel
// CHECK: simd.prefetch
// CHECK-NEXT: scf.if
// CHECK-NOT: {{simd.load|scf.for}}
// CHECK-COUNT-7: simd.prefetch
// CHECK-NOT: {{simd.prefetch|scf.for}}
// CHECK: simd.load
te.kernel @open_rows_fetch_the_whole_next_panel(%w: tensor<4x64x16xf32>, %x: tensor<?x64xf32, #nn.indices<[rows]>>) {
  %y = te.stage nest #te.nest<axes [[0], [1]] tile [6, 16] loops [[1, 1], [0, 1]] parallel 1 lanes 8 unroll 8 prefetch 1> {
    %sum = te.reduce kind "add" axes [r0] extents [64] {
      %a = te.load %x[i0, r0] : f32
      %b = te.load %w[i1 floordiv 16, r0, i1 mod 16] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } : tensor<?x64xf32, #nn.indices<[rows]>>
  te.yield %y
}
