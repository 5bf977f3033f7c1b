// RUN: not lamina-opt %s --split-input-file 2>&1 | filecheck %s

// CHECK: te.load: index i0 + 1 leaves an axis of 5
func.func @main(%x: tensor<5xf32>) -> tensor<5xf32> {
  %y = te.compute (%a = %x) {
    %v = te.load %a[i0 + 1] : f32
    te.yield %v
  } : tensor<5xf32>
  func.return %y : tensor<5xf32>
}

// -----

// CHECK: te.compute: the region must yield f16
func.func @main(%x: tensor<5xf32>) -> tensor<5xf16> {
  %y = te.compute (%a = %x) {
    %v = te.load %a[i0] : f32
    te.yield %v
  } : tensor<5xf16>
  func.return %y : tensor<5xf16>
}
