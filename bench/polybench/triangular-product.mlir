// The lower triangle of C += A B, where A and B are lower triangular.
func.func @main(%C: memref<${N}x${N}xf64>, %A: memref<${N}x${N}xf64>, %B: memref<${N}x${N}xf64>) {
  affine.for %i = 0 to ${N} {
    affine.for %j = 0 to affine_map<(i) -> (i + 1)>(%i) {
      affine.for %k = affine_map<(j) -> (j)>(%j) to affine_map<(i) -> (i + 1)>(%i) {
        %0 = affine.load %C[%i, %j] : memref<${N}x${N}xf64>
        %1 = affine.load %A[%i, %k] : memref<${N}x${N}xf64>
        %2 = affine.load %B[%k, %j] : memref<${N}x${N}xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.addf %0, %3 : f64
        affine.store %4, %C[%i, %j] : memref<${N}x${N}xf64>
      }
    }
  }
  return
}
