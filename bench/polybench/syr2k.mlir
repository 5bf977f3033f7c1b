// The lower triangle of C = alpha A B' + alpha B A' + beta C.
func.func @main(
    %alpha: f64,
    %beta: f64,
    %C: memref<${N}x${N}xf64>,
    %A: memref<${N}x${M}xf64>,
    %B: memref<${N}x${M}xf64>) {
  affine.for %i = 0 to ${N} {
    affine.for %j = 0 to affine_map<(i) -> (i + 1)>(%i) {
      %0 = affine.load %C[%i, %j] : memref<${N}x${N}xf64>
      %1 = arith.mulf %0, %beta : f64
      affine.store %1, %C[%i, %j] : memref<${N}x${N}xf64>
    }
    affine.for %k = 0 to ${M} {
      affine.for %j = 0 to affine_map<(i) -> (i + 1)>(%i) {
        %2 = affine.load %C[%i, %j] : memref<${N}x${N}xf64>
        %3 = affine.load %A[%j, %k] : memref<${N}x${M}xf64>
        %4 = arith.mulf %3, %alpha : f64
        %5 = affine.load %B[%i, %k] : memref<${N}x${M}xf64>
        %6 = arith.mulf %4, %5 : f64
        %7 = affine.load %B[%j, %k] : memref<${N}x${M}xf64>
        %8 = arith.mulf %7, %alpha : f64
        %9 = affine.load %A[%i, %k] : memref<${N}x${M}xf64>
        %10 = arith.mulf %8, %9 : f64
        %11 = arith.addf %6, %10 : f64
        %12 = arith.addf %2, %11 : f64
        affine.store %12, %C[%i, %j] : memref<${N}x${N}xf64>
      }
    }
  }
  return
}
