// Overwrites A with L and U, where A = L U and L has ones on its diagonal.
func.func @main(%A: memref<${N}x${N}xf64>) {
  affine.for %i = 0 to ${N} {
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      affine.for %k = 0 to affine_map<(j) -> (j)>(%j) {
        %0 = affine.load %A[%i, %j] : memref<${N}x${N}xf64>
        %1 = affine.load %A[%i, %k] : memref<${N}x${N}xf64>
        %2 = affine.load %A[%k, %j] : memref<${N}x${N}xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.subf %0, %3 : f64
        affine.store %4, %A[%i, %j] : memref<${N}x${N}xf64>
      }
      %5 = affine.load %A[%i, %j] : memref<${N}x${N}xf64>
      %6 = affine.load %A[%j, %j] : memref<${N}x${N}xf64>
      %7 = arith.divf %5, %6 : f64
      affine.store %7, %A[%i, %j] : memref<${N}x${N}xf64>
    }
    affine.for %j = affine_map<(i) -> (i)>(%i) to ${N} {
      affine.for %k = 0 to affine_map<(i) -> (i)>(%i) {
        %8 = affine.load %A[%i, %j] : memref<${N}x${N}xf64>
        %9 = affine.load %A[%i, %k] : memref<${N}x${N}xf64>
        %10 = affine.load %A[%k, %j] : memref<${N}x${N}xf64>
        %11 = arith.mulf %9, %10 : f64
        %12 = arith.subf %8, %11 : f64
        affine.store %12, %A[%i, %j] : memref<${N}x${N}xf64>
      }
    }
  }
  return
}
