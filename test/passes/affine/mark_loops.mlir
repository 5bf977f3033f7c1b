// RUN: lamina-opt %s -mcpu haswell -p affine-mark-loops --remarks --verify-diagnostics | filecheck %s
// RUN: lamina-opt %s -p 'affine-mark-loops{threads=false vectors=false}' | filecheck %s --check-prefix OFF

// OFF-NOT: lamina.threads
// OFF-NOT: lamina.lanes

// CHECK-LABEL: @outermost_on_threads_and_innermost_in_vectors
// CHECK: } {lamina.lanes = 8 : i64}
// CHECK-NEXT: } {lamina.threads = {{[0-9]+}} : i64}
func.func @outermost_on_threads_and_innermost_in_vectors(%a: memref<1000x1000xf32>, %x: f32) {
  affine.parallel (%i) = (0) to (1000) {
    affine.parallel (%j) = (0) to (1000) {
      affine.store %x, %a[%i, %j] : memref<1000x1000xf32>
    }
  }
  return
}

// CHECK-LABEL: @a_small_loop_stays_on_one_thread
// CHECK: } {lamina.lanes = 4 : i64}
func.func @a_small_loop_stays_on_one_thread(%a: memref<100xf64>, %x: f64) {
  affine.parallel (%i) = (0) to (100) {
    affine.store %x, %a[%i] : memref<100xf64>
  }
  return
}

// CHECK-LABEL: @only_a_sum_that_may_be_regrouped
// CHECK: } {lamina.lanes = 32 : i64}
// CHECK-NOT: lamina.lanes
func.func @only_a_sum_that_may_be_regrouped(%a: memref<1000xf32>, %first: f32) -> f32 {
  %free = affine.for %i = 0 to 1000 iter_args(%sum = %first) -> f32 {
    %x = affine.load %a[%i] : memref<1000xf32>
    %next = arith.addf %sum, %x fastmath<reassoc> : f32
    affine.yield %next : f32
  }
  // expected-remark @+1 {{not vectorised: it carries a value that is no reduction, or that lacks fastmath<reassoc>}}
  %ordered = affine.for %i = 0 to 1000 iter_args(%sum = %free) -> f32 {
    %x = affine.load %a[%i] : memref<1000xf32>
    %next = arith.addf %sum, %x : f32
    affine.yield %next : f32
  }
  return %ordered : f32
}
