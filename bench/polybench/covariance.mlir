// The covariance matrix of the columns of data, which is centred in place.
func.func @main(
    %data: memref<${N}x${M}xf64>,
    %cov: memref<${M}x${M}xf64>,
    %mean: memref<${M}xf64>) {
  %zero = arith.constant 0.0 : f64
  %n = arith.constant ${N}.0 : f64
  %one = arith.constant 1.0 : f64
  affine.for %j = 0 to ${M} {
    affine.store %zero, %mean[%j] : memref<${M}xf64>
    affine.for %i = 0 to ${N} {
      %0 = affine.load %mean[%j] : memref<${M}xf64>
      %1 = affine.load %data[%i, %j] : memref<${N}x${M}xf64>
      %2 = arith.addf %0, %1 : f64
      affine.store %2, %mean[%j] : memref<${M}xf64>
    }
    %3 = affine.load %mean[%j] : memref<${M}xf64>
    %4 = arith.divf %3, %n : f64
    affine.store %4, %mean[%j] : memref<${M}xf64>
  }
  affine.for %i = 0 to ${N} {
    affine.for %j = 0 to ${M} {
      %5 = affine.load %data[%i, %j] : memref<${N}x${M}xf64>
      %6 = affine.load %mean[%j] : memref<${M}xf64>
      %7 = arith.subf %5, %6 : f64
      affine.store %7, %data[%i, %j] : memref<${N}x${M}xf64>
    }
  }
  affine.for %i = 0 to ${M} {
    affine.for %j = affine_map<(i) -> (i)>(%i) to ${M} {
      affine.store %zero, %cov[%i, %j] : memref<${M}x${M}xf64>
      affine.for %k = 0 to ${N} {
        %8 = affine.load %cov[%i, %j] : memref<${M}x${M}xf64>
        %9 = affine.load %data[%k, %i] : memref<${N}x${M}xf64>
        %10 = affine.load %data[%k, %j] : memref<${N}x${M}xf64>
        %11 = arith.mulf %9, %10 : f64
        %12 = arith.addf %8, %11 : f64
        affine.store %12, %cov[%i, %j] : memref<${M}x${M}xf64>
      }
      %13 = affine.load %cov[%i, %j] : memref<${M}x${M}xf64>
      %14 = arith.subf %n, %one : f64
      %c = arith.divf %13, %14 : f64
      affine.store %c, %cov[%i, %j] : memref<${M}x${M}xf64>
      affine.store %c, %cov[%j, %i] : memref<${M}x${M}xf64>
    }
  }
  return
}
