// RUN: not lamina-opt %s --split-input-file 2>&1 | filecheck %s

// CHECK: te.load: index i0 + 1 leaves an axis of 5
te.kernel @k(%x: tensor<5xf32>) {
  %y = te.stage {
    %v = te.load %x[i0 + 1] : f32
    te.yield %v
  } : tensor<5xf32>
  te.yield %y
}

// -----

// CHECK: te.load: no enclosing operation binds r0
te.kernel @k(%x: tensor<5xf32>) {
  %y = te.stage {
    %v = te.load %x[r0] : f32
    te.yield %v
  } : tensor<5xf32>
  te.yield %y
}

// -----

// CHECK: te.stage: the region must yield i32
te.kernel @k(%x: tensor<5xf32>) {
  %y = te.stage {
    %v = te.load %x[i0] : f32
    te.yield %v
  } : tensor<5xi32>
  te.yield %y
}

// -----

// CHECK: te.stage: each fused axis must end with step 1
te.kernel @k(%x: tensor<5xf32>) {
  %y = te.stage nest #te.nest<axes [[0]] tile [1] loops [[0, 2]]> {
    %v = te.load %x[i0] : f32
    te.yield %v
  } : tensor<5xf32>
  te.yield %y
}

// -----

// CHECK: te.kernel: each output must come from a stage
te.kernel @k(%x: tensor<5xf32>) {
  te.yield %x
}

// -----

// CHECK: te.call: there is no kernel @absent
func.func @main(%x: tensor<5xf32>) -> tensor<5xf32> {
  %y = te.call @absent(%x) : tensor<5xf32>
  func.return %y : tensor<5xf32>
}

// -----

// CHECK: te.stage: the tile is too large to unroll: it makes 8192 copies of the expression, and 1024 is the most
te.kernel @k(%x: tensor<256x256xf32>) {
  %y = te.stage nest #te.nest<axes [[0], [1]] tile [256, 256] loops [[0, 1], [1, 1]] lanes 8> {
    %v = te.load %x[i0, i1] : f32
    te.yield %v
  } : tensor<256x256xf32>
  te.yield %y
}

// -----

// CHECK: te.stage: hoisted must rise from 1 to at most 1
te.kernel @k(%x: tensor<5xf32>) {
  %y = te.stage nest #te.nest<axes [[0]] tile [1] loops [[0, 1]] parallel 1 hoisted [0]> {
    %v = te.load %x[i0] : f32
    te.yield %v
  } : tensor<5xf32>
  te.yield %y
}
