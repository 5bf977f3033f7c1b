// Solves T y = -r, where T is the symmetric Toeplitz matrix of 1, r[0], r[1] and so on.
func.func @main(%r: memref<${N}xf64>, %y: memref<${N}xf64>) {
  %one = arith.constant 1.0 : f64
  %zero = arith.constant 0.0 : f64
  %z = memref.alloca() : memref<${N}xf64>
  %alpha = memref.alloca() : memref<f64>
  %beta = memref.alloca() : memref<f64>
  %0 = affine.load %r[0] : memref<${N}xf64>
  %1 = arith.negf %0 : f64
  affine.store %1, %y[0] : memref<${N}xf64>
  affine.store %one, %beta[] : memref<f64>
  %2 = affine.load %r[0] : memref<${N}xf64>
  %3 = arith.negf %2 : f64
  affine.store %3, %alpha[] : memref<f64>
  affine.for %k = 1 to ${N} {
    %4 = affine.load %alpha[] : memref<f64>
    %5 = affine.load %alpha[] : memref<f64>
    %6 = arith.mulf %4, %5 : f64
    %7 = arith.subf %one, %6 : f64
    %8 = affine.load %beta[] : memref<f64>
    %9 = arith.mulf %7, %8 : f64
    affine.store %9, %beta[] : memref<f64>
    %10 = affine.for %i = 0 to affine_map<(k) -> (k)>(%k) iter_args(%sum = %zero) -> (f64) {
      %11 = affine.load %r[%k - %i - 1] : memref<${N}xf64>
      %12 = affine.load %y[%i] : memref<${N}xf64>
      %13 = arith.mulf %11, %12 : f64
      %14 = arith.addf %sum, %13 : f64
      affine.yield %14 : f64
    }
    %15 = affine.load %r[%k] : memref<${N}xf64>
    %16 = arith.addf %15, %10 : f64
    %17 = arith.negf %16 : f64
    %18 = affine.load %beta[] : memref<f64>
    %19 = arith.divf %17, %18 : f64
    affine.store %19, %alpha[] : memref<f64>
    affine.for %i = 0 to affine_map<(k) -> (k)>(%k) {
      %20 = affine.load %y[%i] : memref<${N}xf64>
      %21 = affine.load %alpha[] : memref<f64>
      %22 = affine.load %y[%k - %i - 1] : memref<${N}xf64>
      %23 = arith.mulf %21, %22 : f64
      %24 = arith.addf %20, %23 : f64
      affine.store %24, %z[%i] : memref<${N}xf64>
    }
    affine.for %i = 0 to affine_map<(k) -> (k)>(%k) {
      %25 = affine.load %z[%i] : memref<${N}xf64>
      affine.store %25, %y[%i] : memref<${N}xf64>
    }
    %26 = affine.load %alpha[] : memref<f64>
    affine.store %26, %y[%k] : memref<${N}xf64>
  }
  return
}
