// The lengths of the shortest paths between all pairs of nodes, in place.
func.func @main(%path: memref<${N}x${N}xi32>) {
  affine.for %k = 0 to ${N} {
    affine.for %i = 0 to ${N} {
      affine.for %j = 0 to ${N} {
        %direct = affine.load %path[%i, %j] : memref<${N}x${N}xi32>
        %0 = affine.load %path[%i, %k] : memref<${N}x${N}xi32>
        %1 = affine.load %path[%k, %j] : memref<${N}x${N}xi32>
        %detour = arith.addi %0, %1 : i32
        %2 = arith.cmpi slt, %direct, %detour : i32
        %3 = arith.select %2, %direct, %detour : i32
        affine.store %3, %path[%i, %j] : memref<${N}x${N}xi32>
      }
    }
  }
  return
}
