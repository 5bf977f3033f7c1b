// y = alpha A x + beta B x.
func.func @main(
    %alpha: f64,
    %beta: f64,
    %A: memref<${N}x${N}xf64>,
    %B: memref<${N}x${N}xf64>,
    %tmp: memref<${N}xf64>,
    %x: memref<${N}xf64>,
    %y: memref<${N}xf64>) {
  %zero = arith.constant 0.0 : f64
  affine.for %i = 0 to ${N} {
    affine.store %zero, %tmp[%i] : memref<${N}xf64>
    affine.store %zero, %y[%i] : memref<${N}xf64>
    affine.for %j = 0 to ${N} {
      %0 = affine.load %A[%i, %j] : memref<${N}x${N}xf64>
      %1 = affine.load %x[%j] : memref<${N}xf64>
      %2 = arith.mulf %0, %1 : f64
      %3 = affine.load %tmp[%i] : memref<${N}xf64>
      %4 = arith.addf %2, %3 : f64
      affine.store %4, %tmp[%i] : memref<${N}xf64>
      %5 = affine.load %B[%i, %j] : memref<${N}x${N}xf64>
      %6 = affine.load %x[%j] : memref<${N}xf64>
      %7 = arith.mulf %5, %6 : f64
      %8 = affine.load %y[%i] : memref<${N}xf64>
      %9 = arith.addf %7, %8 : f64
      affine.store %9, %y[%i] : memref<${N}xf64>
    }
    %10 = affine.load %tmp[%i] : memref<${N}xf64>
    %11 = arith.mulf %alpha, %10 : f64
    %12 = affine.load %y[%i] : memref<${N}xf64>
    %13 = arith.mulf %beta, %12 : f64
    %14 = arith.addf %11, %13 : f64
    affine.store %14, %y[%i] : memref<${N}xf64>
  }
  return
}
