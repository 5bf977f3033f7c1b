// RUN: lamina-opt %s --split-input-file --device cuda -p lamina-plan | filecheck %s

// The shapes give the number of steps, and no launch needs the step's number.
// CHECK-LABEL: func.func @main(%counted:
// CHECK:         plan.loop %{{.*}} count 9 {
// CHECK-NEXT:      plan.launch @loops() into
// CHECK-NEXT:      plan.launch @loops_1() into
// CHECK-NEXT:    }
func.func @main(%counted: memref<8xf32>) {
  affine.for %t = 0 to 9 {
    affine.parallel (%i) = (0) to (4) {
      %x = affine.load %counted[%i + 4] : memref<8xf32>
      affine.store %x, %counted[%i] : memref<8xf32>
    }
    affine.parallel (%i) = (0) to (4) {
      %x = affine.load %counted[3 - %i] : memref<8xf32>
      affine.store %x, %counted[%i + 4] : memref<8xf32>
    }
  }
  return
}

// -----

// The host reads a flag at each step. The pivot crosses in a buffer, since the sweep replaces it.
// CHECK-LABEL: func.func @main(%pivots:
// CHECK:         plan.launch @loops(
// CHECK-NEXT:    plan.loop %{{[a-z0-9_]+}} {
// CHECK-NEXT:      plan.break_unless
// CHECK-NEXT:      plan.launch @loops_1(
// CHECK-NEXT:      plan.launch @loops_2(
// CHECK-NEXT:      plan.launch @loops_3(
// CHECK-NEXT:    }
func.func @main(%pivots: memref<8xf32>, %steps: index) {
  affine.for %t = 0 to %steps {
    %pivot = affine.load %pivots[%t] : memref<8xf32>
    affine.parallel (%i) = (0) to (8) {
      %x = affine.load %pivots[%i] : memref<8xf32>
      %y = arith.divf %x, %pivot : f32
      affine.store %y, %pivots[%i] : memref<8xf32>
    }
  }
  return
}

// -----

// Workers reduce their shares, and then one thread combines them.
// CHECK-LABEL: func.func private @loops({{.*}}%terms:
// CHECK:         scf.parallel
// CHECK:           scf.for {{.*}} iter_args
// CHECK:           memref.store
// CHECK:       func.func private @loops_1(
// CHECK-NOT:     scf.parallel
// CHECK:         scf.for {{.*}} iter_args
func.func @main(%terms: memref<9000xf32>) -> f32 {
  %sum = affine.parallel (%i) = (0) to (9000) reduce ("addf") -> f32 {
    %x = affine.load %terms[%i] : memref<9000xf32>
    affine.yield %x : f32
  }
  return %sum : f32
}

// -----

// CHECK-LABEL: func.func @main(%without_a_parallel_loop:
// CHECK-NOT:     plan.loop
// CHECK:         plan.launch @loops(
// CHECK-NOT:     plan.launch
func.func @main(%without_a_parallel_loop: memref<8xf32>) {
  affine.for %i = 1 to 8 {
    %x = affine.load %without_a_parallel_loop[%i - 1] : memref<8xf32>
    affine.store %x, %without_a_parallel_loop[%i] : memref<8xf32>
  }
  return
}
