// RUN: lamina-opt %s -p loops-to-simt | filecheck %s

// CHECK-LABEL: simt.kernel @a_nest_is_one_grid_with_no_checks({{.*}}) blocks 3 threads 128
// CHECK:         simt.has_failed
// CHECK:         scf.for
// CHECK-NOT:     {{scf.for|simt.report}}
// CHECK:           nn.mul
// CHECK-NOT:     {{scf.for|simt.report}}
func.func private @a_nest_is_one_grid_with_no_checks(%a: memref<10x30xf32>) attributes {plan.kernel} {
  affine.parallel (%i) = (0) to (10) {
    affine.parallel (%j) = (0) to (30) {
      %x = affine.load %a[%i, %j] : memref<10x30xf32>
      %y = arith.mulf %x, %x : f32
      affine.store %y, %a[%i, %j] : memref<10x30xf32>
    }
  }
  return
}

// CHECK-LABEL: simt.kernel @a_triangle_is_rows_of_threads({{.*}}) blocks 1 threads 128
// CHECK:         scf.for
// CHECK:           scf.for
func.func private @a_triangle_is_rows_of_threads(%a: memref<30x30xf32>) attributes {plan.kernel} {
  %zero = arith.constant 0.0 : f32
  affine.parallel (%i) = (0) to (30) {
    affine.parallel (%j) = (0) to (%i) {
      affine.store %zero, %a[%i, %j] : memref<30x30xf32>
    }
  }
  return
}

// CHECK-LABEL: simt.kernel @other_work_keeps_it_on_one_thread({{.*}}) blocks 1 threads 1
// CHECK:         simt.report {{.*}} message "{{.*}}:39:5: affine.store: index %lld is out of range for an axis of %lld"
// CHECK-NEXT:    simt.exit
func.func private @other_work_keeps_it_on_one_thread(%a: memref<8xf32>) attributes {plan.kernel} {
  %x = affine.load %a[0] : memref<8xf32>
  affine.parallel (%i) = (0) to (8) {
    affine.store %x, %a[%i + 1] : memref<8xf32>
  }
  return
}
