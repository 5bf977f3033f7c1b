// Overwrites B with X, where L X = B and L is lower triangular.
func.func @main(%L: memref<${M}x${M}xf64>, %B: memref<${M}x${N}xf64>) {
  affine.for %j = 0 to ${N} {
    affine.for %i = 0 to ${M} {
      %b = affine.load %B[%i, %j] : memref<${M}x${N}xf64>
      %0 = affine.for %k = 0 to affine_map<(i) -> (i)>(%i) iter_args(%x = %b) -> (f64) {
        %1 = affine.load %L[%i, %k] : memref<${M}x${M}xf64>
        %2 = affine.load %B[%k, %j] : memref<${M}x${N}xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.subf %x, %3 : f64
        affine.yield %4 : f64
      }
      %5 = affine.load %L[%i, %i] : memref<${M}x${M}xf64>
      %6 = arith.divf %0, %5 : f64
      affine.store %6, %B[%i, %j] : memref<${M}x${N}xf64>
    }
  }
  return
}
