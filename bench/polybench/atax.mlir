// y = A' (A x).
func.func @main(
    %A: memref<${M}x${N}xf64>,
    %x: memref<${N}xf64>,
    %y: memref<${N}xf64>,
    %tmp: memref<${M}xf64>) {
  %zero = arith.constant 0.0 : f64
  affine.for %i = 0 to ${N} {
    affine.store %zero, %y[%i] : memref<${N}xf64>
  }
  affine.for %i = 0 to ${M} {
    affine.store %zero, %tmp[%i] : memref<${M}xf64>
    affine.for %j = 0 to ${N} {
      %0 = affine.load %tmp[%i] : memref<${M}xf64>
      %1 = affine.load %A[%i, %j] : memref<${M}x${N}xf64>
      %2 = affine.load %x[%j] : memref<${N}xf64>
      %3 = arith.mulf %1, %2 : f64
      %4 = arith.addf %0, %3 : f64
      affine.store %4, %tmp[%i] : memref<${M}xf64>
    }
    affine.for %j = 0 to ${N} {
      %5 = affine.load %y[%j] : memref<${N}xf64>
      %6 = affine.load %A[%i, %j] : memref<${M}x${N}xf64>
      %7 = affine.load %tmp[%i] : memref<${M}xf64>
      %8 = arith.mulf %6, %7 : f64
      %9 = arith.addf %5, %8 : f64
      affine.store %9, %y[%j] : memref<${N}xf64>
    }
  }
  return
}
