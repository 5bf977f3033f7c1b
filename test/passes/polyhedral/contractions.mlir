// RUN: lamina-opt %s -p 'polyhedral-detect,polyhedral-tile{sizes=10},polyhedral-contractions,polyhedral-print{dependences=false}' --split-input-file --remarks --verify-diagnostics | filecheck %s

// Only the tiles below the diagonal are boxes.
// CHECK: if (c1 == c0)
// CHECK: // c3: contraction
// CHECK-NEXT: for (int c3 = max(10 * c0, 10 * c1 + 10); c3 <= 10 * c0 + 9; c3 += 1)
// CHECK-NEXT: for (int c4 = 10 * c1; c4 <= 10 * c1 + 9; c4 += 1)
// CHECK-NEXT: for (int c5 = 10 * c2; c5 <= 10 * c2 + 9; c5 += 1)
// CHECK: func.func @half_of_a_min_plus_product
func.func @half_of_a_min_plus_product(%a: memref<40x40xi32>, %c: memref<40x40xi32>) {
  affine.for %i = 0 to 40 {
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      affine.for %k = 0 to 40 {
        %x = affine.load %a[%i, %k] : memref<40x40xi32>
        %y = affine.load %a[%k, %j] : memref<40x40xi32>
        %old = affine.load %c[%i, %j] : memref<40x40xi32>
        %sum = arith.addi %x, %y : i32
        %new = arith.minsi %old, %sum : i32
        affine.store %new, %c[%i, %j] : memref<40x40xi32>
      }
    }
  }
  return
}

// -----

// CHECK: // domain
// CHECK-NOT: mark: "contraction"
// CHECK: func.func @its_only_tile_reads_what_it_writes
func.func @its_only_tile_reads_what_it_writes(%b: memref<8x8xf32>) {
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      affine.for %k = 0 to affine_map<(i) -> (i)>(%i) {
        %y = affine.load %b[%k, %j] : memref<8x8xf32>
        %old = affine.load %b[%i, %j] : memref<8x8xf32>
        %new = arith.subf %old, %y : f32
        // expected-remark @+1 {{not sent to the generator of register tiles, for the flow dependence on b}}
        affine.store %new, %b[%i, %j] : memref<8x8xf32>
      }
    }
  }
  return
}
