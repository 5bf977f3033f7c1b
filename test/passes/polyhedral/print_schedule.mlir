// RUN: lamina-opt %s -p polyhedral-detect,polyhedral-print | filecheck %s
// RUN: lamina-opt %s -p 'polyhedral-detect,polyhedral-print{schedule=false}' | lamina-opt | filecheck %s --check-prefix PARSES

// CHECK: // S0[i0]: {{.*}}print_schedule.mlir:15:5
// CHECK-NEXT: // flow dependence on a: { S0[i0] -> S0[i0' = 1 + i0] }
// CHECK-NEXT: // anti dependence on a: { S0[i0] -> S0[i0' = 2 + i0] }
// CHECK-NEXT: // domain: "{ S0[i0] : 0 < i0 <= 7 }"
// CHECK: // for (int c0 = 1; c0 <= 7; c0 += 1)
// PARSES: func.func @main
func.func @main(%a: memref<10xf32>) {
  affine.for %i = 1 to 8 {
    %x = affine.load %a[%i - 1] : memref<10xf32>
    %y = affine.load %a[%i + 2] : memref<10xf32>
    %z = arith.addf %x, %y : f32
    affine.store %z, %a[%i] : memref<10xf32>
  }
  return
}
