// RUN: lamina-opt %s -p 'polyhedral-detect,polyhedral-tile{sizes=10},polyhedral-parallelize{min_work=0},polyhedral-print{dependences=false}' --split-input-file --remarks --verify-diagnostics | filecheck %s
// RUN: lamina-opt %s -p 'polyhedral-detect,polyhedral-parallelize' --split-input-file | filecheck %s --check-prefix SMALL

// SMALL-NOT: threads

// CHECK: // c0: threads
// CHECK-NEXT: for (int c0 = 0; c0 <= 4; c0 += 1)
// CHECK: func.func @the_parallel_loop_moves_out
func.func @the_parallel_loop_moves_out(%a: memref<100x50xf32>) {
  affine.for %i = 1 to 100 {
    affine.for %j = 0 to 50 {
      %x = affine.load %a[%i - 1, %j] : memref<100x50xf32>
      affine.store %x, %a[%i, %j] : memref<100x50xf32>
    }
  }
  return
}

// -----

// CHECK: for (int c0 = 0; c0 <= 18; c0 += 1)
// CHECK-NEXT: // c1: threads 1
// CHECK-NEXT: for (int c1 = max(0, c0 - 9); c1 <= min(9, c0); c1 += 1)
// CHECK: func.func @a_wavefront
func.func @a_wavefront(%a: memref<100x100xf32>) {
  affine.for %i = 1 to 100 {
    affine.for %j = 1 to 100 {
      %above = affine.load %a[%i - 1, %j] : memref<100x100xf32>
      %left = affine.load %a[%i, %j - 1] : memref<100x100xf32>
      %sum = arith.addf %above, %left : f32
      affine.store %sum, %a[%i, %j] : memref<100x100xf32>
    }
  }
  return
}

// -----

// CHECK: // domain
// CHECK-NOT: threads
// CHECK: func.func @a_histogram
func.func @a_histogram(%bins: memref<100xindex>, %counts: memref<10xf32>, %one: f32) {
  affine.for %i = 0 to 100 {
    %bin = affine.load %bins[%i] : memref<100xindex>
    %count = memref.load %counts[%bin] : memref<10xf32>
    %more = arith.addf %count, %one : f32
    // expected-remark @+1 {{a loop is not threaded, for the flow dependence on counts}}
    memref.store %more, %counts[%bin] : memref<10xf32>
  }
  return
}

// -----

// CHECK: // c0: threads
// CHECK: func.func @a_scatter_that_is_promised_to_be_parallel
func.func @a_scatter_that_is_promised_to_be_parallel(%to: memref<100xindex>, %y: memref<100xindex>) {
  affine.parallel (%i) = (0) to (100) {
    %place = affine.load %to[%i] : memref<100xindex>
    memref.store %i, %y[%place] : memref<100xindex>
  }
  return
}
