// RUN: lamina-opt %s -p 'polyhedral-detect,polyhedral-schedule,polyhedral-print{dependences=false}' --split-input-file --remarks --verify-diagnostics | filecheck %s
// RUN: lamina-opt %s -p 'polyhedral-detect,polyhedral-schedule{fuse=false},polyhedral-print' --split-input-file | filecheck %s --check-prefix APART
// RUN: lamina-opt %s -p 'polyhedral-detect,polyhedral-schedule{max_operations=10}' --split-input-file --remarks 2>&1 | filecheck %s --check-prefix BOUND

// BOUND: kept as written by polyhedral-schedule: isl needs more than 10 operations
// BOUND-NOT: polyhedral.schedule

// CHECK: schedule: "[{ S0[i0, i1] -> [(i0)] }, { S0[i0, i1] -> [(i0 + i1)] }]"
// CHECK-NEXT: permutable: 1
// CHECK: func.func @a_stencil_is_skewed
func.func @a_stencil_is_skewed(%a: memref<100xf32>) {
  affine.for %t = 0 to 10 {
    affine.for %i = 1 to 99 {
      %left = affine.load %a[%i - 1] : memref<100xf32>
      %right = affine.load %a[%i + 1] : memref<100xf32>
      %sum = arith.addf %left, %right : f32
      affine.store %sum, %a[%i] : memref<100xf32>
    }
  }
  return
}

// -----

// CHECK: S0(c0, c1);
// CHECK-NEXT: S1(c1, c0);
// CHECK: func.func @nests_are_interchanged_and_fused
// APART: S0(c0, c1);
// APART: for (int c0
// APART: S1(c0, c1);
func.func @nests_are_interchanged_and_fused(%a: memref<8x9xf32>, %b: memref<8x9xf32>, %x: f32) {
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 9 {
      affine.store %x, %a[%i, %j] : memref<8x9xf32>
    }
  }
  affine.for %j = 0 to 9 {
    affine.for %i = 0 to 8 {
      %y = affine.load %a[%i, %j] : memref<8x9xf32>
      affine.store %y, %b[%i, %j] : memref<8x9xf32>
    }
  }
  return
}

// -----

// CHECK: S0(c0);
// CHECK-NEXT: for (int c0
// CHECK: func.func @fusion_would_break_a_dependence
func.func @fusion_would_break_a_dependence(%a: memref<9xf32>, %b: memref<9xf32>, %x: f32) {
  affine.for %i = 0 to 9 {
    affine.store %x, %a[%i] : memref<9xf32>
  }
  affine.for %i = 0 to 8 {
    %y = affine.load %a[%i + 1] : memref<9xf32>
    // expected-remark @+1 {{not fused with the nest before, for the flow dependence on a}}
    affine.store %y, %b[%i] : memref<9xf32>
  }
  return
}

// -----

// CHECK: filter: "{ S0[i0, i1] : i1 < i0 }"
// CHECK: filter: "{ S0[i0, i1 = i0] }"
// CHECK: filter: "{ S0[i0, i1] : i1 > i0 }"
// CHECK: func.func @a_loop_is_split_at_its_pivot
func.func @a_loop_is_split_at_its_pivot(%a: memref<9xf32>) {
  affine.for %k = 0 to 9 {
    affine.for %i = 0 to 9 {
      %x = affine.load %a[%i] : memref<9xf32>
      %pivot = affine.load %a[%k] : memref<9xf32>
      %y = arith.addf %x, %pivot : f32
      affine.store %y, %a[%i] : memref<9xf32>
    }
  }
  return
}
