// RUN: not lamina-opt %s --split-input-file 2>&1 | filecheck %s

// CHECK: plan.bind: the types must match, got f32[4] and f32[5]
func.func @main(%x: tensor<4xf32>) {
  %a = plan.bind %x : !plan.buffer<f32[5]>
  func.return
}

// -----

// CHECK: plan.view: bytes 8 to 20 are outside a buffer of 16
func.func @main(%x: tensor<4xf32>) {
  %a = plan.alloc : !plan.buffer<f32[4]>
  %b = plan.view %a offset 8 : !plan.buffer<f32[3]>
  func.return
}

// -----

// CHECK: plan.view: the offset must be a multiple of 4, got 2
func.func @main(%x: tensor<4xf32>) {
  %a = plan.alloc : !plan.buffer<f32[4]>
  %b = plan.view %a offset 2 : !plan.buffer<f32[1]>
  func.return
}

// -----

// CHECK: plan.state: state cannot have a symbolic dimension
func.func @main(%x: tensor<4xf32>) {
  %a = plan.state : !plan.buffer<f32[n]>
  func.return
}

// -----

// CHECK: plan.result: the operand must be a plan.output
func.func @main(%x: tensor<4xf32>) {
  %a = plan.alloc : !plan.buffer<f32[4]>
  %y = plan.result %a : tensor<4xf32>
  func.return
}

// -----

// CHECK: plan.fill: cannot write to an input or a constant
func.func @main(%x: tensor<4xf32>) {
  %a = plan.bind %x : !plan.buffer<f32[4]>
  %b = plan.view %a : !plan.buffer<f32[2]>
  plan.fill %b value #nn.data<f32[] 1.0>
  func.return
}

// -----

// CHECK: plan.fill: the value must be f32[]
func.func @main(%x: tensor<4xf32>) {
  %a = plan.alloc : !plan.buffer<f32[4]>
  plan.fill %a value #nn.data<i32[] 1>
  func.return
}

// -----

// CHECK: plan.fill: plan.setup writes plan.state, and nothing else does
func.func @main(%x: tensor<4xf32>) {
  %a = plan.state : !plan.buffer<f32[4]>
  plan.fill %a value #nn.data<f32[] 1.0>
  func.return
}

// -----

// CHECK: plan.copy: what it writes must be no other operand
func.func @main(%x: tensor<4xf32>) {
  %a = plan.alloc : !plan.buffer<f32[4]>
  plan.copy %a, %a
  func.return
}

// -----

// CHECK: plan.launch: there is no kernel @absent
func.func @main(%x: tensor<4xf32>) {
  %a = plan.alloc : !plan.buffer<f32[4]>
  plan.launch @absent() into (%a)
  func.return
}

// -----

// CHECK: plan.launch: @zero gives (f32[4]), got (f32[2, 2])
te.kernel @zero() {
  %y = te.stage {
    %e = nn.constant 0.0 : f32
    te.yield %e
  } : tensor<4xf32>
  te.yield %y
}
func.func @main(%x: tensor<4xf32>) {
  %a = plan.alloc : !plan.buffer<f32[2, 2]>
  plan.launch @zero() into (%a)
  func.return
}

// -----

// CHECK: plan.setup: can read only constants and state
func.func @main(%x: tensor<4xf32>) {
  %a = plan.bind %x : !plan.buffer<f32[4]>
  %b = plan.state : !plan.buffer<f32[4]>
  plan.setup @zero(%a) into (%b)
  func.return
}

// -----

// CHECK: plan.call: @loops takes (f32[n]), got (f32[4])
func.func private @loops(%a: memref<?xf32> {nn.shape = #nn.indices<[n]>}) attributes {plan.kernel} {
  return
}
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = plan.call %x callee @loops tied 1 : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// CHECK: plan.call: it can tie up to 0, got 1
func.func private @loops(%a: memref<4xf32>) attributes {plan.kernel} {
  return
}
func.func @main(%x: tensor<4xf32>) {
  plan.call %x callee @loops tied 1
  return
}
