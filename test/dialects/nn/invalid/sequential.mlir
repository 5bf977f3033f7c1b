// RUN: not lamina-opt %s --split-input-file 2>&1 | filecheck %s

// CHECK: nn.scan: kind must be one of add, mul, max, min, got 'sub'
func.func @main(%x: tensor<2x5x3xf32>, %targets: tensor<2x4xi64>) {
  %0 = nn.scan %x kind "sub" axis 0 : tensor<2x5x3xf32>
  func.return
}

// -----

// CHECK: nn.scan: axes must increase and be below 3, got [3]
func.func @main(%x: tensor<2x5x3xf32>, %targets: tensor<2x4xi64>) {
  %0 = nn.scan %x kind "add" axis 3 : tensor<2x5x3xf32>
  func.return
}

// -----

// CHECK: nn.argsort: order must be 'ascending' or 'descending', got 'up'
func.func @main(%x: tensor<2x5x3xf32>, %targets: tensor<2x4xi64>) {
  %0 = nn.argsort %x axis 1 order "up" : tensor<2x5x3xi64>
  func.return
}

// -----

// CHECK: nn.argsort: cannot take 6 of an axis of 5
func.func @main(%x: tensor<2x5x3xf32>, %targets: tensor<2x4xi64>) {
  %0 = nn.argsort %x axis 1 order "ascending" : tensor<2x6x3xi64>
  func.return
}

// -----

// CHECK: nn.argsort: the result must be i64[2, 4, 3], got f32[2, 4, 3]
func.func @main(%x: tensor<2x5x3xf32>, %targets: tensor<2x4xi64>) {
  %0 = nn.argsort %x axis 1 order "ascending" : tensor<2x4x3xf32>
  func.return
}

// -----

// CHECK: nn.scatter: needs [b, p, w], i64[b, u] and [b, u, w], got f32[2, 5, 3] and i64[2, 4] and f32[2, 5, 3]
func.func @main(%x: tensor<2x5x3xf32>, %targets: tensor<2x4xi64>) {
  %0 = nn.scatter %x, %targets, %x kind "add" : tensor<2x5x3xf32>
  func.return
}

// -----

// CHECK: plan.routine: it must hold a sequential operation
plan.routine @neg(%x: tensor<2xf32>) {
  %y = nn.neg %x : tensor<2xf32>
  nn.yield %y
}
