// Solves A x = b: overwrites A with L and U, then solves L y = b and U x = y.
func.func @main(
    %A: memref<${N}x${N}xf64>,
    %b: memref<${N}xf64>,
    %x: memref<${N}xf64>,
    %y: memref<${N}xf64>) {
  affine.for %i = 0 to ${N} {
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      %0 = affine.load %A[%i, %j] : memref<${N}x${N}xf64>
      %1 = affine.for %k = 0 to affine_map<(j) -> (j)>(%j) iter_args(%w = %0) -> (f64) {
        %2 = affine.load %A[%i, %k] : memref<${N}x${N}xf64>
        %3 = affine.load %A[%k, %j] : memref<${N}x${N}xf64>
        %4 = arith.mulf %2, %3 : f64
        %5 = arith.subf %w, %4 : f64
        affine.yield %5 : f64
      }
      %6 = affine.load %A[%j, %j] : memref<${N}x${N}xf64>
      %7 = arith.divf %1, %6 : f64
      affine.store %7, %A[%i, %j] : memref<${N}x${N}xf64>
    }
    affine.for %j = affine_map<(i) -> (i)>(%i) to ${N} {
      %8 = affine.load %A[%i, %j] : memref<${N}x${N}xf64>
      %9 = affine.for %k = 0 to affine_map<(i) -> (i)>(%i) iter_args(%w = %8) -> (f64) {
        %10 = affine.load %A[%i, %k] : memref<${N}x${N}xf64>
        %11 = affine.load %A[%k, %j] : memref<${N}x${N}xf64>
        %12 = arith.mulf %10, %11 : f64
        %13 = arith.subf %w, %12 : f64
        affine.yield %13 : f64
      }
      affine.store %9, %A[%i, %j] : memref<${N}x${N}xf64>
    }
  }
  affine.for %i = 0 to ${N} {
    %14 = affine.load %b[%i] : memref<${N}xf64>
    %15 = affine.for %j = 0 to affine_map<(i) -> (i)>(%i) iter_args(%w = %14) -> (f64) {
      %16 = affine.load %A[%i, %j] : memref<${N}x${N}xf64>
      %17 = affine.load %y[%j] : memref<${N}xf64>
      %18 = arith.mulf %16, %17 : f64
      %19 = arith.subf %w, %18 : f64
      affine.yield %19 : f64
    }
    affine.store %15, %y[%i] : memref<${N}xf64>
  }
  affine.for %ri = 0 to ${N} {
    %20 = affine.load %y[${N - 1} - %ri] : memref<${N}xf64>
    %21 = affine.for %j = affine_map<(ri) -> (${N} - ri)>(%ri) to ${N} iter_args(%w = %20) -> (f64) {
      %22 = affine.load %A[${N - 1} - %ri, %j] : memref<${N}x${N}xf64>
      %23 = affine.load %x[%j] : memref<${N}xf64>
      %24 = arith.mulf %22, %23 : f64
      %25 = arith.subf %w, %24 : f64
      affine.yield %25 : f64
    }
    %26 = affine.load %A[${N - 1} - %ri, ${N - 1} - %ri] : memref<${N}x${N}xf64>
    %27 = arith.divf %21, %26 : f64
    affine.store %27, %x[${N - 1} - %ri] : memref<${N}xf64>
  }
  return
}
