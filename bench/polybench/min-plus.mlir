// C[i, j] is the least of itself and of every A[i, k] + B[k, j].
func.func @main(%C: memref<${N}x${N}xf32>, %A: memref<${N}x${N}xf32>, %B: memref<${N}x${N}xf32>) {
  affine.for %i = 0 to ${N} {
    affine.for %j = 0 to ${N} {
      affine.for %k = 0 to ${N} {
        %0 = affine.load %C[%i, %j] : memref<${N}x${N}xf32>
        %1 = affine.load %A[%i, %k] : memref<${N}x${N}xf32>
        %2 = affine.load %B[%k, %j] : memref<${N}x${N}xf32>
        %3 = arith.addf %1, %2 : f32
        %4 = arith.minimumf %0, %3 : f32
        affine.store %4, %C[%i, %j] : memref<${N}x${N}xf32>
      }
    }
  }
  return
}
