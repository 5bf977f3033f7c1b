// The heat equation in three dimensions, from A to B and back in each step.
func.func @main(%A: memref<${N}x${N}x${N}xf64>, %B: memref<${N}x${N}x${N}xf64>) {
  %eighth = arith.constant 0.125 : f64
  %two = arith.constant 2.0 : f64
  affine.for %t = 0 to ${T} {
    affine.for %i = 1 to ${N - 1} {
      affine.for %j = 1 to ${N - 1} {
        affine.for %k = 1 to ${N - 1} {
          %c = affine.load %A[%i, %j, %k] : memref<${N}x${N}x${N}xf64>
          %0 = affine.load %A[%i + 1, %j, %k] : memref<${N}x${N}x${N}xf64>
          %1 = arith.mulf %two, %c : f64
          %2 = arith.subf %0, %1 : f64
          %3 = affine.load %A[%i - 1, %j, %k] : memref<${N}x${N}x${N}xf64>
          %4 = arith.addf %2, %3 : f64
          %5 = arith.mulf %eighth, %4 : f64
          %6 = affine.load %A[%i, %j + 1, %k] : memref<${N}x${N}x${N}xf64>
          %7 = arith.mulf %two, %c : f64
          %8 = arith.subf %6, %7 : f64
          %9 = affine.load %A[%i, %j - 1, %k] : memref<${N}x${N}x${N}xf64>
          %10 = arith.addf %8, %9 : f64
          %11 = arith.mulf %eighth, %10 : f64
          %12 = arith.addf %5, %11 : f64
          %13 = affine.load %A[%i, %j, %k + 1] : memref<${N}x${N}x${N}xf64>
          %14 = arith.mulf %two, %c : f64
          %15 = arith.subf %13, %14 : f64
          %16 = affine.load %A[%i, %j, %k - 1] : memref<${N}x${N}x${N}xf64>
          %17 = arith.addf %15, %16 : f64
          %18 = arith.mulf %eighth, %17 : f64
          %19 = arith.addf %12, %18 : f64
          %20 = arith.addf %19, %c : f64
          affine.store %20, %B[%i, %j, %k] : memref<${N}x${N}x${N}xf64>
        }
      }
    }
    affine.for %i = 1 to ${N - 1} {
      affine.for %j = 1 to ${N - 1} {
        affine.for %k = 1 to ${N - 1} {
          %c = affine.load %B[%i, %j, %k] : memref<${N}x${N}x${N}xf64>
          %21 = affine.load %B[%i + 1, %j, %k] : memref<${N}x${N}x${N}xf64>
          %22 = arith.mulf %two, %c : f64
          %23 = arith.subf %21, %22 : f64
          %24 = affine.load %B[%i - 1, %j, %k] : memref<${N}x${N}x${N}xf64>
          %25 = arith.addf %23, %24 : f64
          %26 = arith.mulf %eighth, %25 : f64
          %27 = affine.load %B[%i, %j + 1, %k] : memref<${N}x${N}x${N}xf64>
          %28 = arith.mulf %two, %c : f64
          %29 = arith.subf %27, %28 : f64
          %30 = affine.load %B[%i, %j - 1, %k] : memref<${N}x${N}x${N}xf64>
          %31 = arith.addf %29, %30 : f64
          %32 = arith.mulf %eighth, %31 : f64
          %33 = arith.addf %26, %32 : f64
          %34 = affine.load %B[%i, %j, %k + 1] : memref<${N}x${N}x${N}xf64>
          %35 = arith.mulf %two, %c : f64
          %36 = arith.subf %34, %35 : f64
          %37 = affine.load %B[%i, %j, %k - 1] : memref<${N}x${N}x${N}xf64>
          %38 = arith.addf %36, %37 : f64
          %39 = arith.mulf %eighth, %38 : f64
          %40 = arith.addf %33, %39 : f64
          %41 = arith.addf %40, %c : f64
          affine.store %41, %A[%i, %j, %k] : memref<${N}x${N}x${N}xf64>
        }
      }
    }
  }
  return
}
