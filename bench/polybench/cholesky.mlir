// Overwrites the lower triangle of A with L, where A = L L'.
func.func @main(%A: memref<${N}x${N}xf64>) {
  affine.for %i = 0 to ${N} {
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      affine.for %k = 0 to affine_map<(j) -> (j)>(%j) {
        %0 = affine.load %A[%i, %j] : memref<${N}x${N}xf64>
        %1 = affine.load %A[%i, %k] : memref<${N}x${N}xf64>
        %2 = affine.load %A[%j, %k] : memref<${N}x${N}xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.subf %0, %3 : f64
        affine.store %4, %A[%i, %j] : memref<${N}x${N}xf64>
      }
      %5 = affine.load %A[%i, %j] : memref<${N}x${N}xf64>
      %6 = affine.load %A[%j, %j] : memref<${N}x${N}xf64>
      %7 = arith.divf %5, %6 : f64
      affine.store %7, %A[%i, %j] : memref<${N}x${N}xf64>
    }
    affine.for %k = 0 to affine_map<(i) -> (i)>(%i) {
      %l = affine.load %A[%i, %k] : memref<${N}x${N}xf64>
      %8 = affine.load %A[%i, %i] : memref<${N}x${N}xf64>
      %9 = arith.mulf %l, %l : f64
      %10 = arith.subf %8, %9 : f64
      affine.store %10, %A[%i, %i] : memref<${N}x${N}xf64>
    }
    %11 = affine.load %A[%i, %i] : memref<${N}x${N}xf64>
    %12 = math.sqrt %11 : f64
    affine.store %12, %A[%i, %i] : memref<${N}x${N}xf64>
  }
  return
}
