// X[i, j] += A[i, j] X[i - 1, j], one column after another.
func.func @main(%X: memref<${M}x${N}xf32>, %A: memref<${M}x${N}xf32>) {
  affine.for %j = 0 to ${N} {
    affine.for %i = 1 to ${M} {
      %0 = affine.load %X[%i, %j] : memref<${M}x${N}xf32>
      %1 = affine.load %A[%i, %j] : memref<${M}x${N}xf32>
      %2 = affine.load %X[%i - 1, %j] : memref<${M}x${N}xf32>
      %3 = arith.mulf %1, %2 : f32
      %4 = arith.addf %0, %3 : f32
      affine.store %4, %X[%i, %j] : memref<${M}x${N}xf32>
    }
  }
  return
}
