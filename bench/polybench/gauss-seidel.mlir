// The mean of four neighbours, in place.
func.func @main(%A: memref<${N}x${N}xf32>) {
  %quarter = arith.constant 0.25 : f32
  affine.for %t = 0 to ${T} {
    affine.for %i = 1 to ${N - 1} {
      affine.for %j = 1 to ${N - 1} {
        %0 = affine.load %A[%i - 1, %j] : memref<${N}x${N}xf32>
        %1 = affine.load %A[%i, %j - 1] : memref<${N}x${N}xf32>
        %2 = arith.addf %0, %1 : f32
        %3 = affine.load %A[%i, %j + 1] : memref<${N}x${N}xf32>
        %4 = arith.addf %2, %3 : f32
        %5 = affine.load %A[%i + 1, %j] : memref<${N}x${N}xf32>
        %6 = arith.addf %4, %5 : f32
        %7 = arith.mulf %quarter, %6 : f32
        affine.store %7, %A[%i, %j] : memref<${N}x${N}xf32>
      }
    }
  }
  return
}
