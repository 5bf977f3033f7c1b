// RUN: lamina-opt %s -p te-to-simt | filecheck %s

// The last three elements make no whole vector.
// CHECK-LABEL: simt.kernel @vectors_and_a_tail({{.*}}) blocks 5 threads 256
// CHECK:         scf.if
// CHECK:           simt.load {{.*}} : f32, f32, f32, f32
// CHECK:         scf.for
// CHECK:           simt.load {{.*}} : f32{{$}}
te.kernel @vectors_and_a_tail(%x: tensor<4099xf32>) {
  %y = te.stage {
    %v = te.load %x[i0] : f32
    te.yield %v
  } : tensor<4099xf32>
  te.yield %y
}

// CHECK-LABEL: simt.kernel @offsets_that_fit_are_narrow
// CHECK-NOT:     i64
te.kernel @offsets_that_fit_are_narrow(%x: tensor<32767x65536xi8>) {
  %y = te.stage {
    %v = te.load %x[i0, 5] : i8
    te.yield %v
  } : tensor<32767xi8>
  te.yield %y
}

// CHECK-LABEL: simt.kernel @offsets_that_do_not_are_wide
// CHECK:         simt.index {{.*}} value v0 * 256 + v1 : i32
// CHECK:         simt.index {{.*}} value v0 * 65536 + 5 : i64
te.kernel @offsets_that_do_not_are_wide(%x: tensor<32769x65536xi8>) {
  %y = te.stage {
    %v = te.load %x[i0, 5] : i8
    te.yield %v
  } : tensor<32769xi8>
  te.yield %y
}

// Two waves share each row: five shuffles, and then shared memory.
// CHECK-LABEL: simt.kernel @team({{.*}}) blocks 5 threads 128
// CHECK:         simt.alloc : memref<4xf32, "shared">
// CHECK-COUNT-5: simt.shuffle
// CHECK-NOT:     simt.shuffle
// CHECK:         simt.barrier
te.kernel @team(%x: tensor<9x1000xf32>) {
  %y = te.stage {
    %sum = te.reduce kind "add" axes [r0] extents [1000] {
      %v = te.load %x[i0, r0] : f32
      te.yield %v
    } : f32
    te.yield %sum
  } attributes {simt.schedule = #simt.schedule<rows teams 2 members 64 vector 4>} : tensor<9xf32>
  te.yield %y
}

// CHECK-LABEL: simt.kernel @outputs_share_out_the_blocks({{.*}}) blocks 4 threads 256
// CHECK-COUNT-2: simt.store
te.kernel @outputs_share_out_the_blocks(%x: tensor<3072xf32>) {
  %a = te.stage {
    %v = te.load %x[i0] : f32
    te.yield %v
  } : tensor<3072xf32>
  %b = te.stage {
    %v = te.index value i0 : i64
    te.yield %v
  } : tensor<6xi64>
  te.yield %a, %b
}
