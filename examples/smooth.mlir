// RUN: lamina-opt %s -p lamina-schedule | filecheck %s
// CHECK: mark: 'threads

// 200 steps of smoothing, from %a to %b and back.
func.func @main(%a: memref<2000x2000xf32>, %b: memref<2000x2000xf32>) {
  %quarter = arith.constant 0.25 : f32
  affine.for %t = 0 to 100 {
    affine.for %i = 1 to 1999 {
      affine.for %j = 1 to 1999 {
        %north = affine.load %a[%i - 1, %j] : memref<2000x2000xf32>
        %south = affine.load %a[%i + 1, %j] : memref<2000x2000xf32>
        %west = affine.load %a[%i, %j - 1] : memref<2000x2000xf32>
        %east = affine.load %a[%i, %j + 1] : memref<2000x2000xf32>
        %down = arith.addf %north, %south : f32
        %along = arith.addf %west, %east : f32
        %sum = arith.addf %down, %along : f32
        %mean = arith.mulf %sum, %quarter : f32
        affine.store %mean, %b[%i, %j] : memref<2000x2000xf32>
      }
    }
    affine.for %i = 1 to 1999 {
      affine.for %j = 1 to 1999 {
        %north = affine.load %b[%i - 1, %j] : memref<2000x2000xf32>
        %south = affine.load %b[%i + 1, %j] : memref<2000x2000xf32>
        %west = affine.load %b[%i, %j - 1] : memref<2000x2000xf32>
        %east = affine.load %b[%i, %j + 1] : memref<2000x2000xf32>
        %down = arith.addf %north, %south : f32
        %along = arith.addf %west, %east : f32
        %sum = arith.addf %down, %along : f32
        %mean = arith.mulf %sum, %quarter : f32
        affine.store %mean, %a[%i, %j] : memref<2000x2000xf32>
      }
    }
  }
  return
}
