// Solves L x = b, where L is lower triangular.
func.func @main(%L: memref<${N}x${N}xf64>, %x: memref<${N}xf64>, %b: memref<${N}xf64>) {
  affine.for %i = 0 to ${N} {
    %0 = affine.load %b[%i] : memref<${N}xf64>
    affine.store %0, %x[%i] : memref<${N}xf64>
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      %1 = affine.load %x[%i] : memref<${N}xf64>
      %2 = affine.load %L[%i, %j] : memref<${N}x${N}xf64>
      %3 = affine.load %x[%j] : memref<${N}xf64>
      %4 = arith.mulf %2, %3 : f64
      %5 = arith.subf %1, %4 : f64
      affine.store %5, %x[%i] : memref<${N}xf64>
    }
    %6 = affine.load %x[%i] : memref<${N}xf64>
    %7 = affine.load %L[%i, %i] : memref<${N}x${N}xf64>
    %8 = arith.divf %6, %7 : f64
    affine.store %8, %x[%i] : memref<${N}xf64>
  }
  return
}
