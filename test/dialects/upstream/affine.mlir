// RUN: lamina-opt %s | filecheck %s

// CHECK: affine.for %i = -1 to %n step 2 {
// CHECK: %k = affine.apply affine_map<(d0)[s0] -> (s0 - d0 - 1)>(%i)[%n] {note = "apply"}
// CHECK: affine_map<(d0)[s0] -> (d0 ceildiv s0, d0 * s0, -(d0 floordiv 2))>
// CHECK: affine.load %a[%k * 2 + symbol(%n), (%j - 3) mod 8] {note = "load"}
// CHECK: affine.if affine_set<(d0, d1)[s0] : (d1 - d0 >= 0, -d0 - d1 + s0 >= 0, d0 mod 2 == 0)>(%i, %j)[%n] {
// CHECK: = (max(0, %i_2 - 2), 1) to (8, min(%i_2 + 4, symbol(%n))) step (1, 2) reduce ("addf", "maximumf") -> (f32, f32) {

#shift = affine_map<(i)[n] -> (n - i - 1)>
#upper = affine_set<(i, j)[n] : (j >= i, i + j <= n, i mod 2 == 0)>
func.func @loops(%a: memref<?x8xf32>, %n: index, %x: f32, %cell: memref<f32>) -> f32 {
  affine.for %i = -1 to %n step 2 {
    affine.for %j = max affine_map<(d) -> (0, d - 3)>(%i) to min affine_map<(d)[s] -> (8, d + s)>(%i)[%n] {
      %k = affine.apply #shift(%i)[%n] {note = "apply"}
      %low = affine.max affine_map<(d) -> (d, 0)>(%i)
      %high = affine.min affine_map<(d)[s] -> (d ceildiv s, d * s, -(d floordiv 2))>(%i)[%n] {n = 1}
      %y = affine.load %a[%k * 2 + symbol(%n), (%j - 3) mod 8] {note = "load"} : memref<?x8xf32>
      affine.if #upper(%i, %j)[%n] {
        affine.store %y, %cell[] {n = 2} : memref<f32>
      } {note = "if"}
      %z = affine.if affine_set<(d) : (d - 2 >= 0)>(%i) -> f32 {
        affine.yield %x : f32
      } else {
        affine.yield %y : f32
      }
      %v = affine.vector_load %a[%i, 0] : memref<?x8xf32>, vector<4xf32>
      affine.vector_store %v, %a[%i - %j * 3, 4] {n = 3} : memref<?x8xf32>, vector<4xf32>
    }
  } {note = "for"}
  %sum = affine.for %i = 0 to 8 iter_args(%t = %x) -> f32 {
    affine.yield %t : f32
  }
  affine.parallel (%i) = (0) to (symbol(%n)) {
    %r:2 = affine.parallel (%j, %k) = (max(0, %i - 2), 1) to (8, min(%i + 4, symbol(%n))) step (1, 2) reduce ("addf", "maximumf") -> (f32, f32) {
      affine.yield %x, %sum : f32, f32
    } {note = "parallel"}
  }
  return %sum : f32
}
