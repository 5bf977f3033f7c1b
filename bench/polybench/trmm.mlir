// B = alpha A' B, where A is lower triangular with ones on its diagonal.
func.func @main(%alpha: f64, %A: memref<${M}x${M}xf64>, %B: memref<${M}x${N}xf64>) {
  affine.for %i = 0 to ${M} {
    affine.for %j = 0 to ${N} {
      affine.for %k = affine_map<(i) -> (i + 1)>(%i) to ${M} {
        %0 = affine.load %B[%i, %j] : memref<${M}x${N}xf64>
        %1 = affine.load %A[%k, %i] : memref<${M}x${M}xf64>
        %2 = affine.load %B[%k, %j] : memref<${M}x${N}xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.addf %0, %3 : f64
        affine.store %4, %B[%i, %j] : memref<${M}x${N}xf64>
      }
      %5 = affine.load %B[%i, %j] : memref<${M}x${N}xf64>
      %6 = arith.mulf %alpha, %5 : f64
      affine.store %6, %B[%i, %j] : memref<${M}x${N}xf64>
    }
  }
  return
}
