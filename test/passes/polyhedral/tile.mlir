// RUN: lamina-opt %s -p 'polyhedral-detect,polyhedral-tile{sizes=32,0},polyhedral-print{dependences=false}' --split-input-file --remarks --verify-diagnostics | filecheck %s
// RUN: lamina-opt %s -mcpu haswell -p 'polyhedral-detect,polyhedral-tile,polyhedral-print' --split-input-file | filecheck %s --check-prefix DERIVED
// RUN: not lamina-opt %s -p 'polyhedral-detect,polyhedral-tile{sizes=-4}' --split-input-file 2>&1 | filecheck %s --check-prefix NEGATIVE

// NEGATIVE: a size cannot be negative, got -4

// CHECK: for (int c0 = 0; c0 <= 31; c0 += 1)
// CHECK-NEXT: for (int c1 = 32 * c0; c1 <= min(999, 32 * c0 + 31); c1 += 1)
// CHECK-NEXT: for (int c2 = 0; c2 <= 999; c2 += 1)
// DERIVED: schedule: "[{ S0[i0, i1] -> [(floor((i0)/{{[0-9]+}}))] }
// DERIVED: mark: "tile"
func.func @a_transpose(%a: memref<1000x1000xf32>, %b: memref<1000x1000xf32>) {
  affine.for %i = 0 to 1000 {
    affine.for %j = 0 to 1000 {
      %x = affine.load %a[%j, %i] : memref<1000x1000xf32>
      affine.store %x, %b[%i, %j] : memref<1000x1000xf32>
    }
  }
  return
}

// -----

// CHECK: for (int c0 = 1; c0 <= 99; c0 += 1)
// CHECK: func.func @a_dependence_points_backwards
func.func @a_dependence_points_backwards(%a: memref<100x100xf32>) {
  affine.for %i = 1 to 100 {
    affine.for %j = 0 to 99 {
      %x = affine.load %a[%i - 1, %j + 1] : memref<100x100xf32>
      // expected-remark @+1 {{a loop is not tiled with those inside it, for the flow dependence on a}}
      affine.store %x, %a[%i, %j] : memref<100x100xf32>
    }
  }
  return
}
