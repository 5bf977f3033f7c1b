// RUN: not lamina-opt %s --split-input-file -march sm_80 -t cuda 2>&1 | filecheck %s

// CHECK: schedules.mlir:5:3: te.stage: its expression does not have the form 'transpose'
te.kernel @k(%x: tensor<64x30xf32>) {
  %y = te.stage {
    %sum = te.reduce kind "add" axes [r0] extents [30] {
      %a = te.load %x[i0, r0] : f32
      %b = te.load %x[i1, r0] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } attributes {simt.schedule = #simt.schedule<transpose threads 256 tile [32, 32]>} : tensor<64x64xf32>
  te.yield %y
}

// -----

// CHECK: vectors of 4 do not divide 30 elements
te.kernel @k(%x: tensor<64x30xf32>) {
  %y = te.stage {
    %sum = te.reduce kind "add" axes [r0] extents [30] {
      %a = te.load %x[i0, r0] : f32
      %b = te.load %x[i1, r0] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } attributes {simt.schedule = #simt.schedule<rows teams 4 members 8 vector 4>} : tensor<64x64xf32>
  te.yield %y
}

// -----

// CHECK: the tile must be a multiple of [32, 32, 8], got [48, 64, 16]
te.kernel @k(%x: tensor<64x30xf32>) {
  %y = te.stage {
    %sum = te.reduce kind "add" axes [r0] extents [30] {
      %a = te.load %x[i0, r0] : f32
      %b = te.load %x[i1, r0] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } attributes {simt.schedule = #simt.schedule<product tile [48, 64, 16] workers [2, 2] unit mma stages 2>} : tensor<64x64xf32>
  te.yield %y
}

// -----

// CHECK: @k: a block needs 2048 threads, and sm_80 allows 1024
te.kernel @k(%x: tensor<64x30xf32>) {
  %y = te.stage {
    %sum = te.reduce kind "add" axes [r0] extents [30] {
      %a = te.load %x[i0, r0] : f32
      %b = te.load %x[i1, r0] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } attributes {simt.schedule = #simt.schedule<elementwise threads 2048 vector 1 repeats 1>} : tensor<64x64xf32>
  te.yield %y
}

// -----

// CHECK: bytes of shared memory, and sm_80 allows 166912
te.kernel @k(%x: tensor<64x30xf32>) {
  %y = te.stage {
    %sum = te.reduce kind "add" axes [r0] extents [30] {
      %a = te.load %x[i0, r0] : f32
      %b = te.load %x[i1, r0] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } attributes {simt.schedule = #simt.schedule<product tile [64, 64, 64] workers [8, 8] unit fma stages 9>} : tensor<64x64xf32>
  te.yield %y
}

// -----

// CHECK: members must be a power of two, got 24
te.kernel @k(%x: tensor<64x30xf32>) {
  %y = te.stage {
    %sum = te.reduce kind "add" axes [r0] extents [30] {
      %a = te.load %x[i0, r0] : f32
      %b = te.load %x[i1, r0] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } attributes {simt.schedule = #simt.schedule<rows teams 4 members 24 vector 1>} : tensor<64x64xf32>
  te.yield %y
}

// -----

// CHECK: no schedule is 'row'; did you mean 'rows'?
te.kernel @k(%x: tensor<64x30xf32>) {
  %y = te.stage {
    %sum = te.reduce kind "add" axes [r0] extents [30] {
      %a = te.load %x[i0, r0] : f32
      %b = te.load %x[i1, r0] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } attributes {simt.schedule = #simt.schedule<row teams 4>} : tensor<64x64xf32>
  te.yield %y
}

// -----

// CHECK: te.stage: expected #simt.schedule<...>, got "rows"
te.kernel @k() {
  %y = te.stage {
    %v = te.index value i0 : i64
    te.yield %v
  } attributes {simt.schedule = "rows"} : tensor<9xi64>
  te.yield %y
}

// -----

// CHECK: te.stage: only an output stage has a GPU schedule
te.kernel @k() {
  %inner = te.stage {
    %v = te.index value i0 : i64
    te.yield %v
  } attributes {simt.schedule = #simt.schedule<elementwise threads 32 vector 1 repeats 1>} : tensor<9xi64>
  %y = te.stage {
    %v = te.load %inner[i0] : i64
    te.yield %v
  } : tensor<9xi64>
  te.yield %y
}

// -----

// CHECK: te.kernel @k: data indexes one of its stages, so one launch cannot compute it
te.kernel @k(%x: tensor<4xi64>) {
  %table = te.stage {
    %v = te.index value i0 * 3 : i64
    te.yield %v
  } : tensor<9xi64>
  %y = te.stage {
    %at = te.load %x[i0] : i64
    %v = te.load %table[%at] : i64
    te.yield %v
  } : tensor<4xi64>
  te.yield %y
}
