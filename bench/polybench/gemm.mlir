// C = alpha A B + beta C.
func.func @main(
    %alpha: f64,
    %beta: f64,
    %C: memref<${NI}x${NJ}xf64>,
    %A: memref<${NI}x${NK}xf64>,
    %B: memref<${NK}x${NJ}xf64>) {
  affine.for %i = 0 to ${NI} {
    affine.for %j = 0 to ${NJ} {
      %0 = affine.load %C[%i, %j] : memref<${NI}x${NJ}xf64>
      %1 = arith.mulf %0, %beta : f64
      affine.store %1, %C[%i, %j] : memref<${NI}x${NJ}xf64>
    }
    affine.for %k = 0 to ${NK} {
      affine.for %j = 0 to ${NJ} {
        %2 = affine.load %C[%i, %j] : memref<${NI}x${NJ}xf64>
        %3 = affine.load %A[%i, %k] : memref<${NI}x${NK}xf64>
        %4 = arith.mulf %alpha, %3 : f64
        %5 = affine.load %B[%k, %j] : memref<${NK}x${NJ}xf64>
        %6 = arith.mulf %4, %5 : f64
        %7 = arith.addf %2, %6 : f64
        affine.store %7, %C[%i, %j] : memref<${NI}x${NJ}xf64>
      }
    }
  }
  return
}
