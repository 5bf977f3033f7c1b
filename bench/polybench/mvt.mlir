// x1 += A y1 and x2 += A' y2.
func.func @main(
    %x1: memref<${N}xf64>,
    %x2: memref<${N}xf64>,
    %y1: memref<${N}xf64>,
    %y2: memref<${N}xf64>,
    %A: memref<${N}x${N}xf64>) {
  affine.for %i = 0 to ${N} {
    affine.for %j = 0 to ${N} {
      %0 = affine.load %x1[%i] : memref<${N}xf64>
      %1 = affine.load %A[%i, %j] : memref<${N}x${N}xf64>
      %2 = affine.load %y1[%j] : memref<${N}xf64>
      %3 = arith.mulf %1, %2 : f64
      %4 = arith.addf %0, %3 : f64
      affine.store %4, %x1[%i] : memref<${N}xf64>
    }
  }
  affine.for %i = 0 to ${N} {
    affine.for %j = 0 to ${N} {
      %5 = affine.load %x2[%i] : memref<${N}xf64>
      %6 = affine.load %A[%j, %i] : memref<${N}x${N}xf64>
      %7 = affine.load %y2[%j] : memref<${N}xf64>
      %8 = arith.mulf %6, %7 : f64
      %9 = arith.addf %5, %8 : f64
      affine.store %9, %x2[%i] : memref<${N}xf64>
    }
  }
  return
}
