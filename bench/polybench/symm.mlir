// C = alpha A B + beta C, where A is symmetric and only its lower triangle is read.
func.func @main(
    %alpha: f64,
    %beta: f64,
    %C: memref<${M}x${N}xf64>,
    %A: memref<${M}x${M}xf64>,
    %B: memref<${M}x${N}xf64>) {
  %zero = arith.constant 0.0 : f64
  %below = memref.alloca() : memref<f64>
  affine.for %i = 0 to ${M} {
    affine.for %j = 0 to ${N} {
      affine.store %zero, %below[] : memref<f64>
      affine.for %k = 0 to affine_map<(i) -> (i)>(%i) {
        %0 = affine.load %C[%k, %j] : memref<${M}x${N}xf64>
        %1 = affine.load %B[%i, %j] : memref<${M}x${N}xf64>
        %2 = arith.mulf %alpha, %1 : f64
        %3 = affine.load %A[%i, %k] : memref<${M}x${M}xf64>
        %4 = arith.mulf %2, %3 : f64
        %5 = arith.addf %0, %4 : f64
        affine.store %5, %C[%k, %j] : memref<${M}x${N}xf64>
        %6 = affine.load %below[] : memref<f64>
        %7 = affine.load %B[%k, %j] : memref<${M}x${N}xf64>
        %8 = affine.load %A[%i, %k] : memref<${M}x${M}xf64>
        %9 = arith.mulf %7, %8 : f64
        %10 = arith.addf %6, %9 : f64
        affine.store %10, %below[] : memref<f64>
      }
      %11 = affine.load %C[%i, %j] : memref<${M}x${N}xf64>
      %12 = arith.mulf %beta, %11 : f64
      %13 = affine.load %B[%i, %j] : memref<${M}x${N}xf64>
      %14 = arith.mulf %alpha, %13 : f64
      %15 = affine.load %A[%i, %i] : memref<${M}x${M}xf64>
      %16 = arith.mulf %14, %15 : f64
      %17 = arith.addf %12, %16 : f64
      %18 = affine.load %below[] : memref<f64>
      %19 = arith.mulf %alpha, %18 : f64
      %20 = arith.addf %17, %19 : f64
      affine.store %20, %C[%i, %j] : memref<${M}x${N}xf64>
    }
  }
  return
}
