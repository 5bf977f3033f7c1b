// Maxwell's equations in two dimensions by finite differences, driven along the first row.
func.func @main(
    %ex: memref<${NX}x${NY}xf64>,
    %ey: memref<${NX}x${NY}xf64>,
    %hz: memref<${NX}x${NY}xf64>,
    %source: memref<${T}xf64>) {
  %half = arith.constant 0.5 : f64
  %courant = arith.constant 0.7 : f64
  affine.for %t = 0 to ${T} {
    affine.for %j = 0 to ${NY} {
      %0 = affine.load %source[%t] : memref<${T}xf64>
      affine.store %0, %ey[0, %j] : memref<${NX}x${NY}xf64>
    }
    affine.for %i = 1 to ${NX} {
      affine.for %j = 0 to ${NY} {
        %1 = affine.load %ey[%i, %j] : memref<${NX}x${NY}xf64>
        %2 = affine.load %hz[%i, %j] : memref<${NX}x${NY}xf64>
        %3 = affine.load %hz[%i - 1, %j] : memref<${NX}x${NY}xf64>
        %4 = arith.subf %2, %3 : f64
        %5 = arith.mulf %half, %4 : f64
        %6 = arith.subf %1, %5 : f64
        affine.store %6, %ey[%i, %j] : memref<${NX}x${NY}xf64>
      }
    }
    affine.for %i = 0 to ${NX} {
      affine.for %j = 1 to ${NY} {
        %7 = affine.load %ex[%i, %j] : memref<${NX}x${NY}xf64>
        %8 = affine.load %hz[%i, %j] : memref<${NX}x${NY}xf64>
        %9 = affine.load %hz[%i, %j - 1] : memref<${NX}x${NY}xf64>
        %10 = arith.subf %8, %9 : f64
        %11 = arith.mulf %half, %10 : f64
        %12 = arith.subf %7, %11 : f64
        affine.store %12, %ex[%i, %j] : memref<${NX}x${NY}xf64>
      }
    }
    affine.for %i = 0 to ${NX - 1} {
      affine.for %j = 0 to ${NY - 1} {
        %13 = affine.load %hz[%i, %j] : memref<${NX}x${NY}xf64>
        %14 = affine.load %ex[%i, %j + 1] : memref<${NX}x${NY}xf64>
        %15 = affine.load %ex[%i, %j] : memref<${NX}x${NY}xf64>
        %16 = arith.subf %14, %15 : f64
        %17 = affine.load %ey[%i + 1, %j] : memref<${NX}x${NY}xf64>
        %18 = arith.addf %16, %17 : f64
        %19 = affine.load %ey[%i, %j] : memref<${NX}x${NY}xf64>
        %20 = arith.subf %18, %19 : f64
        %21 = arith.mulf %courant, %20 : f64
        %22 = arith.subf %13, %21 : f64
        affine.store %22, %hz[%i, %j] : memref<${NX}x${NY}xf64>
      }
    }
  }
  return
}
