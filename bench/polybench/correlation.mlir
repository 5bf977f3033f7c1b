// The correlation matrix of the columns of data, which is standardised in place.
func.func @main(
    %data: memref<${N}x${M}xf64>,
    %corr: memref<${M}x${M}xf64>,
    %mean: memref<${M}xf64>,
    %stddev: memref<${M}xf64>) {
  %zero = arith.constant 0.0 : f64
  %n = arith.constant ${N}.0 : f64
  %least = arith.constant 0.1 : f64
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
  affine.for %j = 0 to ${M} {
    affine.store %zero, %stddev[%j] : memref<${M}xf64>
    affine.for %i = 0 to ${N} {
      %5 = affine.load %data[%i, %j] : memref<${N}x${M}xf64>
      %6 = affine.load %mean[%j] : memref<${M}xf64>
      %d = arith.subf %5, %6 : f64
      %7 = affine.load %stddev[%j] : memref<${M}xf64>
      %8 = arith.mulf %d, %d : f64
      %9 = arith.addf %7, %8 : f64
      affine.store %9, %stddev[%j] : memref<${M}xf64>
    }
    %10 = affine.load %stddev[%j] : memref<${M}xf64>
    %11 = arith.divf %10, %n : f64
    %s = math.sqrt %11 : f64
    %12 = arith.cmpf ole, %s, %least : f64
    %13 = arith.select %12, %one, %s : f64
    affine.store %13, %stddev[%j] : memref<${M}xf64>
  }
  affine.for %i = 0 to ${N} {
    affine.for %j = 0 to ${M} {
      %14 = affine.load %data[%i, %j] : memref<${N}x${M}xf64>
      %15 = affine.load %mean[%j] : memref<${M}xf64>
      %16 = arith.subf %14, %15 : f64
      %17 = math.sqrt %n : f64
      %18 = affine.load %stddev[%j] : memref<${M}xf64>
      %19 = arith.mulf %17, %18 : f64
      %20 = arith.divf %16, %19 : f64
      affine.store %20, %data[%i, %j] : memref<${N}x${M}xf64>
    }
  }
  affine.for %i = 0 to ${M - 1} {
    affine.store %one, %corr[%i, %i] : memref<${M}x${M}xf64>
    affine.for %j = affine_map<(i) -> (i + 1)>(%i) to ${M} {
      affine.store %zero, %corr[%i, %j] : memref<${M}x${M}xf64>
      affine.for %k = 0 to ${N} {
        %21 = affine.load %corr[%i, %j] : memref<${M}x${M}xf64>
        %22 = affine.load %data[%k, %i] : memref<${N}x${M}xf64>
        %23 = affine.load %data[%k, %j] : memref<${N}x${M}xf64>
        %24 = arith.mulf %22, %23 : f64
        %25 = arith.addf %21, %24 : f64
        affine.store %25, %corr[%i, %j] : memref<${M}x${M}xf64>
      }
      %26 = affine.load %corr[%i, %j] : memref<${M}x${M}xf64>
      affine.store %26, %corr[%j, %i] : memref<${M}x${M}xf64>
    }
  }
  affine.store %one, %corr[${M - 1}, ${M - 1}] : memref<${M}x${M}xf64>
  return
}
