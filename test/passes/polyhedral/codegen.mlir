// RUN: lamina-opt %s -p polyhedral-codegen --split-input-file --remarks --verify-diagnostics | filecheck %s

// CHECK-LABEL: @an_edited_schedule
// CHECK-NEXT: affine.for %[[J:.*]] = 0 to 9
// CHECK-NEXT: affine.for %[[I:.*]] = 1 to 8
// CHECK-NEXT: affine.load %a[%[[I]] - 1, %[[J]]] {lamina.in_bounds}
// CHECK: } {lamina.threads = 2 : i64}
func.func @an_edited_schedule(%a: memref<8x9xf32>) {
  scf.execute_region {
    affine.for %i = 1 to 8 {
      affine.for %j = 0 to 9 {
        scf.execute_region {
          %x = affine.load %a[%i - 1, %j] : memref<8x9xf32>
          affine.store %x, %a[%i, %j] : memref<8x9xf32>
          scf.yield
        } {polyhedral.statement = "S"}
      }
    }
    scf.yield
  } {polyhedral.schedule = "{ domain: '{ S[i, j] }', child: { mark: 'threads 2', child: { schedule: '[{ S[i, j] -> [j] }, { S[i, j] -> [i] }]' } } }"}
  return
}

// -----

func.func @a_reversed_recurrence(%a: memref<8xf32>) {
  // expected-error @+1 {{the schedule breaks the flow dependence on a}}
  scf.execute_region {
    affine.for %i = 1 to 8 {
      scf.execute_region {
        %x = affine.load %a[%i - 1] : memref<8xf32>
        affine.store %x, %a[%i] : memref<8xf32>
        scf.yield
      } {polyhedral.statement = "S"}
    }
    scf.yield
  } {polyhedral.schedule = "{ domain: '{ S[i] }', child: { schedule: '[{ S[i] -> [-i] }]' } }"}
  return
}

// -----

func.func @a_recurrence_in_vectors(%a: memref<8xf32>) {
  // expected-error @+1 {{the schedule marks 'lanes' a loop that carries the flow dependence on a}}
  scf.execute_region {
    affine.for %i = 1 to 8 {
      scf.execute_region {
        %x = affine.load %a[%i - 1] : memref<8xf32>
        affine.store %x, %a[%i] : memref<8xf32>
        scf.yield
      } {polyhedral.statement = "S"}
    }
    scf.yield
  } {polyhedral.schedule = "{ domain: '{ S[i] }', child: { mark: 'lanes 4', child: { schedule: '[{ S[i] -> [i] }]' } } }"}
  return
}

// -----

func.func @a_damaged_schedule(%a: memref<8xf32>, %x: f32) {
  // expected-error @+1 {{isl cannot read the schedule}}
  scf.execute_region {
    affine.for %i = 1 to 8 {
      scf.execute_region {
        affine.store %x, %a[%i] : memref<8xf32>
        scf.yield
      } {polyhedral.statement = "S"}
    }
    scf.yield
  } {polyhedral.schedule = "{ domain: '{ S[i] }', child: { schedule: "}
  return
}

// -----

// CHECK-LABEL: @the_sizes_decide_whether_it_is_in_bounds
// CHECK: memref.dim %a
// CHECK: scf.if
// CHECK: affine.store %x, %a[%{{.*}}] : memref
// CHECK: } else {
// CHECK: affine.store %x, %a[%{{.*}}] {lamina.in_bounds}
func.func @the_sizes_decide_whether_it_is_in_bounds(%a: memref<?xf32>, %n: index, %x: f32) {
  scf.execute_region {
    affine.for %i = 0 to %n {
      scf.execute_region {
        affine.store %x, %a[%i] : memref<?xf32>
        scf.yield
      } {polyhedral.statement = "S"}
    }
    scf.yield
  } {polyhedral.schedule = ""}
  return
}

// -----

// CHECK-LABEL: @it_is_never_in_bounds
// CHECK-NOT: lamina.in_bounds
func.func @it_is_never_in_bounds(%a: memref<8xf32>, %x: f32) {
  // expected-remark @+1 {{kept as written: an access is out of bounds}}
  scf.execute_region {
    affine.for %i = 0 to 9 {
      scf.execute_region {
        affine.store %x, %a[%i] : memref<8xf32>
        scf.yield
      } {polyhedral.statement = "S"}
    }
    scf.yield
  } {polyhedral.schedule = ""}
  return
}
