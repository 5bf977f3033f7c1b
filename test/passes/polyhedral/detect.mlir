// RUN: lamina-opt %s -p polyhedral-detect --split-input-file --remarks --verify-diagnostics | filecheck %s

// CHECK-LABEL: @a_carried_scalar_becomes_an_array
// CHECK: %[[SUMS:.*]] = memref.alloc() : memref<8xf32>
// CHECK: affine.store %zero, %[[SUMS]][%[[I:.*]]]
// CHECK: {polyhedral.statement = "S0"}
// CHECK: affine.load %[[SUMS]][%[[I]]]
// CHECK: affine.store %{{.*}}, %[[SUMS]][%[[I]]]
// CHECK: {polyhedral.statement = "S1"}
// CHECK: affine.store %{{.*}}, %y[%[[I]]]
// CHECK: {polyhedral.statement = "S2"}
// CHECK: {polyhedral.schedule = ""}
// CHECK-NEXT: memref.dealloc %[[SUMS]]
func.func @a_carried_scalar_becomes_an_array(%a: memref<8x8xf32>, %y: memref<8xf32>, %zero: f32) {
  affine.for %i = 0 to 8 {
    %total = affine.for %j = 0 to 8 iter_args(%sum = %zero) -> f32 {
      %x = affine.load %a[%i, %j] : memref<8x8xf32>
      %next = arith.addf %sum, %x : f32
      affine.yield %next : f32
    }
    affine.store %total, %y[%i] : memref<8xf32>
  }
  return
}

// -----

// CHECK-LABEL: @a_loop_over_time_gets_no_array
// CHECK: memref.alloca() : memref<f32>
// CHECK-NOT: memref.alloc()
func.func @a_loop_over_time_gets_no_array(%a: memref<8xf32>, %steps: index) {
  affine.for %t = 0 to %steps {
    %first = affine.load %a[0] : memref<8xf32>
    affine.for %i = 0 to 8 {
      %x = affine.load %a[%i] : memref<8xf32>
      %y = arith.subf %x, %first : f32
      affine.store %y, %a[%i] : memref<8xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @a_swap_is_one_statement
// CHECK: affine.for %{{.*}} = 0 to 4
// CHECK: affine.store
// CHECK-NEXT: affine.store
// CHECK: {polyhedral.statement = "S0"}
// CHECK-NOT: polyhedral.statement
func.func @a_swap_is_one_statement(%a: memref<8xf32>) {
  affine.for %i = 0 to 8 step 2 {
    %x = affine.load %a[%i] : memref<8xf32>
    %y = affine.load %a[%i + 1] : memref<8xf32>
    affine.store %y, %a[%i] : memref<8xf32>
    affine.store %x, %a[%i + 1] : memref<8xf32>
  }
  return
}

// -----

// CHECK-LABEL: @a_loop_that_prints_stays
// CHECK-NOT: polyhedral
func.func @a_loop_that_prints_stays(%a: memref<8xf32>, %x: f32) {
  // expected-remark @+1 {{not scheduled: it holds a vector.print}}
  affine.for %i = 0 to 8 {
    affine.store %x, %a[%i] : memref<8xf32>
    vector.print %x : f32
  }
  return
}
