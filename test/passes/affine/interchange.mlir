// RUN: lamina-opt %s -p affine-interchange | filecheck %s

// CHECK-LABEL: @a_row_is_carried
// CHECK: [[RUNS:%\w+]] = arith.cmpi slt, %first, %end
// CHECK-NEXT: scf.if [[RUNS]]
// CHECK-NEXT: affine.if
// CHECK-NEXT: affine.for %j
// CHECK-NEXT: [[OLD:%\w+]] = affine.load %y[%j]
// CHECK-NEXT: [[SUM:%\w+]] = scf.for %k = %first to %end step %one iter_args(%{{\w+}} = [[OLD]])
// CHECK-NEXT: memref.load %picks[%k]
// CHECK: affine.store [[SUM]], %y[%j]
// An empty row still reads its picks.
// CHECK: else
// CHECK-NEXT: scf.for
// CHECK-NEXT: memref.load %picks
func.func @a_row_is_carried(%first: index, %end: index, %n: index, %picks: memref<9xindex>, %x: memref<9x?xf32>, %y: memref<?xf32>) {
  %one = arith.constant 1 : index
  scf.for %k = %first to %end step %one {
    %row = memref.load %picks[%k] : memref<9xindex>
    affine.for %j = 0 to %n {
      %old = affine.load %y[%j] : memref<?xf32>
      %term = memref.load %x[%row, %j] : memref<9x?xf32>
      %new = arith.addf %old, %term : f32
      affine.store %new, %y[%j] : memref<?xf32>
    }
  }
  return
}

// CHECK-LABEL: @a_row_that_reads_its_neighbours_stays
// CHECK-NOT: iter_args
func.func @a_row_that_reads_its_neighbours_stays(%first: index, %end: index, %y: memref<9xf32>) {
  %one = arith.constant 1 : index
  scf.for %k = %first to %end step %one {
    affine.for %j = 0 to 8 {
      %next = affine.load %y[%j + 1] : memref<9xf32>
      affine.store %next, %y[%j] : memref<9xf32>
    }
  }
  return
}

// CHECK-LABEL: @a_total_of_all_columns_stays
// CHECK-NOT: iter_args
func.func @a_total_of_all_columns_stays(%first: index, %end: index, %x: memref<9x8xf32>, %y: memref<1xf32>) {
  %one = arith.constant 1 : index
  scf.for %k = %first to %end step %one {
    affine.for %j = 0 to 8 {
      %old = affine.load %y[0] : memref<1xf32>
      %term = memref.load %x[%k, %j] : memref<9x8xf32>
      %new = arith.addf %old, %term : f32
      affine.store %new, %y[0] : memref<1xf32>
    }
  }
  return
}
