// RUN: lamina-opt %s -mcpu haswell -p 'polyhedral-detect,polyhedral-vectorize,polyhedral-print{dependences=false}' --split-input-file --remarks --verify-diagnostics | filecheck %s
// RUN: lamina-opt %s -p 'polyhedral-detect,polyhedral-vectorize{lanes=2}' --split-input-file | filecheck %s --check-prefix TWO

// TWO: mark: 'lanes 2'

// CHECK: // c1: lanes 8
// CHECK-NEXT: for (int c1 = 0; c1 <= 49; c1 += 1)
// CHECK-NEXT: S0(c1, c0);
// CHECK: func.func @the_loop_along_rows_moves_in
func.func @the_loop_along_rows_moves_in(%a: memref<100x50xf32>) {
  affine.for %j = 0 to 50 {
    affine.for %i = 1 to 100 {
      %x = affine.load %a[%i - 1, %j] : memref<100x50xf32>
      affine.store %x, %a[%i, %j] : memref<100x50xf32>
    }
  }
  return
}

// -----

// CHECK: // c0: lanes 4
// CHECK-NEXT: for (int c0 = 0; c0 <= 99; c0 += 1)
// CHECK-NEXT: for (int c1 = 0; c1 <= 49; c1 += 1)
// CHECK: func.func @each_row_of_an_ordered_sum_takes_a_lane
func.func @each_row_of_an_ordered_sum_takes_a_lane(%a: memref<100x50xf64>, %y: memref<100xf64>) {
  affine.for %i = 0 to 100 {
    affine.for %j = 0 to 50 {
      %x = affine.load %a[%i, %j] : memref<100x50xf64>
      %old = affine.load %y[%i] : memref<100xf64>
      %new = arith.addf %old, %x : f64
      affine.store %new, %y[%i] : memref<100xf64>
    }
  }
  return
}

// -----

// CHECK: mark: "unroll 4"
// CHECK: for (int c2 = 4 * c0; c2 <= 4 * c0 + 3; c2 += 1)
// CHECK-NEXT: S0(c2, c1 - c2);
// CHECK: func.func @rows_are_jammed_along_a_wavefront
func.func @rows_are_jammed_along_a_wavefront(%a: memref<100x100xf32>) {
  affine.for %i = 1 to 100 {
    affine.for %j = 1 to 100 {
      %above = affine.load %a[%i - 1, %j] : memref<100x100xf32>
      %left = affine.load %a[%i, %j - 1] : memref<100x100xf32>
      %ratio = arith.divf %above, %left : f32
      // expected-remark @+1 {{not vectorised, for the flow dependence on a}}
      affine.store %ratio, %a[%i, %j] : memref<100x100xf32>
    }
  }
  return
}

// -----

// CHECK: mark: "lanes 32"
// CHECK: func.func @vectors_share_a_loop_over_picked_rows
func.func @vectors_share_a_loop_over_picked_rows(%first: index, %end: index, %picks: memref<9xindex>, %x: memref<9x100xf32>, %y: memref<100xf32>) {
  %one = arith.constant 1 : index
  affine.for %j = 0 to 100 {
    %old = affine.load %y[%j] : memref<100xf32>
    %sum = scf.for %k = %first to %end step %one iter_args(%s = %old) -> f32 {
      %row = memref.load %picks[%k] : memref<9xindex>
      %term = memref.load %x[%row, %j] : memref<9x100xf32>
      %new = arith.addf %s, %term : f32
      scf.yield %new : f32
    }
    affine.store %sum, %y[%j] : memref<100xf32>
  }
  return
}

// -----

// CHECK: // domain
// CHECK-NOT: lanes
// CHECK: func.func @a_recurrence
func.func @a_recurrence(%a: memref<100xf32>) {
  affine.for %i = 1 to 100 {
    %x = affine.load %a[%i - 1] : memref<100xf32>
    // expected-remark @+1 {{not vectorised, for the flow dependence on a}}
    affine.store %x, %a[%i] : memref<100xf32>
  }
  return
}
