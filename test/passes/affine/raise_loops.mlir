// RUN: lamina-opt %s -p affine-raise-loops --split-input-file --remarks --verify-diagnostics | filecheck %s

// CHECK-LABEL: @arithmetic_goes_into_the_maps
// CHECK: affine.for %i = 0 to %n step 2
// CHECK-NEXT: affine.for %j = affine_map<(d0) -> (d0)>(%i) to min affine_map<(d0)[s0] -> (d0 + 8, s0)>(%i)[%n]
// CHECK-NEXT: affine.load %a[%i floordiv 2, %j + 1]
// CHECK-NEXT: affine.if affine_set<(d0, d1) : (d0 - d1 - 1 >= 0)>(%j, %i)
// CHECK-NEXT: affine.store %{{.*}}, %a[%i, %j]
func.func @arithmetic_goes_into_the_maps(%a: memref<?x?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %n step %c2 {
    %far = arith.addi %i, %c8 : index
    %end = arith.minsi %far, %n : index
    scf.for %j = %i to %end step %c1 {
      %half = arith.divui %i, %c2 : index
      %next = arith.addi %j, %c1 : index
      %x = memref.load %a[%half, %next] : memref<?x?xf32>
      %above = arith.cmpi slt, %i, %j : index
      scf.if %above {
        memref.store %x, %a[%i, %j] : memref<?x?xf32>
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @a_loop_over_i32_and_a_parallel_one
// CHECK: affine.for %[[I:.*]] = 0 to 4
// CHECK: affine.parallel (%j) = (0) to (4)
// CHECK: affine.store %{{.*}}, %a[%[[I]], %j]
func.func @a_loop_over_i32_and_a_parallel_one(%a: memref<4x4xi32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %four = arith.constant 4 : i32
  scf.for %i = %zero to %four step %one : i32 {
    %row = arith.index_cast %i : i32 to index
    scf.forall (%j) in (4) {
      memref.store %i, %a[%row, %j] : memref<4x4xi32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @what_comes_from_data_stays
// CHECK: affine.load %ends[%i]
// CHECK: scf.for %k
// CHECK: memref.store
// A quotient that rounds to zero is no floordiv where the numerator may be negative.
// CHECK: arith.divsi
// CHECK-NEXT: memref.store
func.func @what_comes_from_data_stays(%ends: memref<8xindex>, %a: memref<64xindex>) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  affine.for %i = 0 to 8 {
    %end = memref.load %ends[%i] : memref<8xindex>
    // expected-remark @+1 {{not raised: its bounds are not affine}}
    scf.for %k = %i to %end step %c1 {
      memref.store %i, %a[%k] : memref<64xindex>
    }
    %before = arith.subi %i, %c1 : index
    %half = arith.divsi %before, %c2 : index
    memref.store %i, %a[%half] : memref<64xindex>
  }
  return
}

// -----

// CHECK-LABEL: @a_function_that_is_called_stays
// CHECK: memref.store
func.func private @a_function_that_is_called_stays(%a: memref<1xindex>, %b: memref<1xindex>) {
  %c0 = arith.constant 0 : index
  memref.store %c0, %a[%c0] : memref<1xindex>
  return
}
func.func @caller(%a: memref<1xindex>) {
  func.call @a_function_that_is_called_stays(%a, %a) : (memref<1xindex>, memref<1xindex>) -> ()
  return
}
