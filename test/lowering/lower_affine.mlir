// RUN: lamina-opt %s -p lower-affine | filecheck %s

// CHECK-LABEL: @mod_is_never_negative
// CHECK: %[[REST:.*]] = arith.remsi %i, %[[FOUR:.*]] : index
// CHECK: %[[NEGATIVE:.*]] = arith.cmpi slt, %[[REST]]
// CHECK: %[[SUM:.*]] = arith.addi %[[REST]], %[[FOUR]]
// CHECK: arith.select %[[NEGATIVE]], %[[SUM]], %[[REST]]
func.func @mod_is_never_negative(%i: index) -> index {
  %r = affine.apply affine_map<(i) -> (i mod 4)>(%i)
  return %r : index
}

// CHECK-LABEL: @bounds_conditions_and_reductions
// CHECK: %[[UPPER:.*]] = arith.minsi %n
// CHECK: scf.parallel (%i) = (%{{.*}}) to (%[[UPPER]]) step (%{{.*}}) init
// CHECK: scf.for %j = %{{.*}} to %i
// CHECK: arith.cmpi eq
// CHECK: scf.if
// CHECK: memref.store %x, %a[%j, %n] {{.*}} loc("store")
// CHECK: scf.reduce(%x : i32)
// CHECK: arith.maxsi
func.func @bounds_conditions_and_reductions(%a: memref<?x?xi32>, %n: index, %x: i32) -> i32 {
  %r = affine.parallel (%i) = (0) to (min(symbol(%n), 8)) reduce ("maxs") -> i32 {
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      affine.if affine_set<(j) : (j - 2 == 0)>(%j) {
        affine.store %x, %a[%j, symbol(%n)] : memref<?x?xi32> loc("store")
      }
    }
    affine.yield %x : i32
  }
  return %r : i32
}
