// G = (A B) (C D).
func.func @main(
    %E: memref<${NI}x${NJ}xf64>,
    %A: memref<${NI}x${NK}xf64>,
    %B: memref<${NK}x${NJ}xf64>,
    %F: memref<${NJ}x${NL}xf64>,
    %C: memref<${NJ}x${NM}xf64>,
    %D: memref<${NM}x${NL}xf64>,
    %G: memref<${NI}x${NL}xf64>) {
  %zero = arith.constant 0.0 : f64
  affine.for %i = 0 to ${NI} {
    affine.for %j = 0 to ${NJ} {
      affine.store %zero, %E[%i, %j] : memref<${NI}x${NJ}xf64>
      affine.for %k = 0 to ${NK} {
        %0 = affine.load %E[%i, %j] : memref<${NI}x${NJ}xf64>
        %1 = affine.load %A[%i, %k] : memref<${NI}x${NK}xf64>
        %2 = affine.load %B[%k, %j] : memref<${NK}x${NJ}xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.addf %0, %3 : f64
        affine.store %4, %E[%i, %j] : memref<${NI}x${NJ}xf64>
      }
    }
  }
  affine.for %i = 0 to ${NJ} {
    affine.for %j = 0 to ${NL} {
      affine.store %zero, %F[%i, %j] : memref<${NJ}x${NL}xf64>
      affine.for %k = 0 to ${NM} {
        %5 = affine.load %F[%i, %j] : memref<${NJ}x${NL}xf64>
        %6 = affine.load %C[%i, %k] : memref<${NJ}x${NM}xf64>
        %7 = affine.load %D[%k, %j] : memref<${NM}x${NL}xf64>
        %8 = arith.mulf %6, %7 : f64
        %9 = arith.addf %5, %8 : f64
        affine.store %9, %F[%i, %j] : memref<${NJ}x${NL}xf64>
      }
    }
  }
  affine.for %i = 0 to ${NI} {
    affine.for %j = 0 to ${NL} {
      affine.store %zero, %G[%i, %j] : memref<${NI}x${NL}xf64>
      affine.for %k = 0 to ${NJ} {
        %10 = affine.load %G[%i, %j] : memref<${NI}x${NL}xf64>
        %11 = affine.load %E[%i, %k] : memref<${NI}x${NJ}xf64>
        %12 = affine.load %F[%k, %j] : memref<${NJ}x${NL}xf64>
        %13 = arith.mulf %11, %12 : f64
        %14 = arith.addf %10, %13 : f64
        affine.store %14, %G[%i, %j] : memref<${NI}x${NL}xf64>
      }
    }
  }
  return
}
