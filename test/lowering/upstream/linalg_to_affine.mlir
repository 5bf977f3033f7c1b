// RUN: lamina-opt %s -p linalg-to-affine | filecheck %s

// CHECK-LABEL: @in_order
// CHECK: cf.assert %{{.*}}, "linalg.matvec needs one extent for axis 1 of operand 0 and axis 0 of operand 1"
// CHECK-NEXT: affine.for %[[I:.*]] = 0 to 2 {
// CHECK-NEXT: affine.for %[[K:.*]] = 0 to %{{.*}} {
// CHECK-NEXT: affine.load %a[%[[I]], %[[K]]]
// CHECK-NOT: fastmath
// CHECK: affine.store %{{.*}}, %y[%[[I]]]
func.func @in_order(%a: memref<2x?xf32>, %x: memref<?xf32>, %y: memref<2xf32>) {
  linalg.matvec ins(%a, %x : memref<2x?xf32>, memref<?xf32>) outs(%y : memref<2xf32>)
  return
}

// CHECK-LABEL: @marked_sum
// CHECK: arith.mulf {{.*}} fastmath<reassoc,contract>
// CHECK-NEXT: arith.addf {{.*}} fastmath<reassoc,contract>
func.func @marked_sum(%x: memref<4xf32>, %y: memref<f32>) {
  linalg.dot {fastmath = #arith.fastmath<reassoc,contract>} ins(%x, %x : memref<4xf32>, memref<4xf32>) outs(%y : memref<f32>)
  return
}

// CHECK-LABEL: @an_extent_that_is_no_symbol
// CHECK: scf.for
// CHECK-NEXT: memref.store
func.func @an_extent_that_is_no_symbol(%x: f32) {
  affine.for %n = 0 to 4 {
    %t = memref.alloc(%n) : memref<?xf32>
    linalg.fill ins(%x : f32) outs(%t : memref<?xf32>)
  }
  return
}

// CHECK-LABEL: @tensors_stay
// CHECK-NEXT: linalg.fill
func.func @tensors_stay(%x: f32, %t: tensor<2xf32>) -> tensor<2xf32> {
  %r = linalg.fill ins(%x : f32) outs(%t : tensor<2xf32>) -> tensor<2xf32>
  return %r : tensor<2xf32>
}
