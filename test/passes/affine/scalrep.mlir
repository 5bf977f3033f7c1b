// RUN: lamina-opt %s -p affine-scalrep | filecheck %s

// The loop may not run at all, and then must not touch the element.
// CHECK-LABEL: @other_elements_are_read
// CHECK: affine.if affine_set<(d0) : (d0 - 1 >= 0)>(%i)
// CHECK-NEXT: %[[FIRST:.*]] = affine.load %x[%i]
// CHECK-NEXT: %[[LAST:.*]] = affine.for %j = {{.*}} iter_args(%[[SUM:.*]] = %[[FIRST]])
// CHECK-NEXT: affine.load %x[%j]
// CHECK-NEXT: arith.addf %[[SUM]]
// CHECK: affine.store %[[LAST]], %x[%i]
func.func @other_elements_are_read(%x: memref<8xf32>) {
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      %a = affine.load %x[%i] : memref<8xf32>
      %b = affine.load %x[%j] : memref<8xf32>
      %c = arith.addf %a, %b : f32
      affine.store %c, %x[%i] : memref<8xf32>
    }
  }
  return
}

// CHECK-LABEL: @the_same_element_may_be_read_by_another_name
// CHECK-NOT: iter_args
func.func @the_same_element_may_be_read_by_another_name(%x: memref<8xf32>) {
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %a = affine.load %x[%i] : memref<8xf32>
      %b = affine.load %x[%j] : memref<8xf32>
      %c = arith.addf %a, %b : f32
      affine.store %c, %x[%i] : memref<8xf32>
    }
  }
  return
}
