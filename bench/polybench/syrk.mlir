// The lower triangle of C = alpha A A' + beta C.
func.func @main(%alpha: f64, %beta: f64, %C: memref<${N}x${N}xf64>, %A: memref<${N}x${M}xf64>) {
  affine.for %i = 0 to ${N} {
    affine.for %j = 0 to affine_map<(i) -> (i + 1)>(%i) {
      %0 = affine.load %C[%i, %j] : memref<${N}x${N}xf64>
      %1 = arith.mulf %0, %beta : f64
      affine.store %1, %C[%i, %j] : memref<${N}x${N}xf64>
    }
    affine.for %k = 0 to ${M} {
      affine.for %j = 0 to affine_map<(i) -> (i + 1)>(%i) {
        %2 = affine.load %C[%i, %j] : memref<${N}x${N}xf64>
        %3 = affine.load %A[%i, %k] : memref<${N}x${M}xf64>
        %4 = arith.mulf %alpha, %3 : f64
        %5 = affine.load %A[%j, %k] : memref<${N}x${M}xf64>
        %6 = arith.mulf %4, %5 : f64
        %7 = arith.addf %2, %6 : f64
        affine.store %7, %C[%i, %j] : memref<${N}x${N}xf64>
      }
    }
  }
  return
}
