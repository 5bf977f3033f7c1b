// A = Q R by the modified Gram-Schmidt process, which overwrites A.
func.func @main(%A: memref<${M}x${N}xf64>, %R: memref<${N}x${N}xf64>, %Q: memref<${M}x${N}xf64>) {
  %zero = arith.constant 0.0 : f64
  affine.for %k = 0 to ${N} {
    %0 = affine.for %i = 0 to ${M} iter_args(%norm = %zero) -> (f64) {
      %a = affine.load %A[%i, %k] : memref<${M}x${N}xf64>
      %1 = arith.mulf %a, %a : f64
      %2 = arith.addf %norm, %1 : f64
      affine.yield %2 : f64
    }
    %3 = math.sqrt %0 : f64
    affine.store %3, %R[%k, %k] : memref<${N}x${N}xf64>
    affine.for %i = 0 to ${M} {
      %4 = affine.load %A[%i, %k] : memref<${M}x${N}xf64>
      %5 = affine.load %R[%k, %k] : memref<${N}x${N}xf64>
      %6 = arith.divf %4, %5 : f64
      affine.store %6, %Q[%i, %k] : memref<${M}x${N}xf64>
    }
    affine.for %j = affine_map<(k) -> (k + 1)>(%k) to ${N} {
      affine.store %zero, %R[%k, %j] : memref<${N}x${N}xf64>
      affine.for %i = 0 to ${M} {
        %7 = affine.load %R[%k, %j] : memref<${N}x${N}xf64>
        %8 = affine.load %Q[%i, %k] : memref<${M}x${N}xf64>
        %9 = affine.load %A[%i, %j] : memref<${M}x${N}xf64>
        %10 = arith.mulf %8, %9 : f64
        %11 = arith.addf %7, %10 : f64
        affine.store %11, %R[%k, %j] : memref<${N}x${N}xf64>
      }
      affine.for %i = 0 to ${M} {
        %12 = affine.load %A[%i, %j] : memref<${M}x${N}xf64>
        %13 = affine.load %Q[%i, %k] : memref<${M}x${N}xf64>
        %14 = affine.load %R[%k, %j] : memref<${N}x${N}xf64>
        %15 = arith.mulf %13, %14 : f64
        %16 = arith.subf %12, %15 : f64
        affine.store %16, %A[%i, %j] : memref<${M}x${N}xf64>
      }
    }
  }
  return
}
