// RUN: not lamina-opt %s --split-input-file 2>&1 | filecheck %s

// CHECK: plan.loop: it needs a count or a plan.break_unless
func.func @main(%x: tensor<2xf32>) {
  %a = plan.alloc : !plan.buffer<f32[2, 3]>
  %done = plan.loop %step {
    plan.barrier
  } : index
  func.return
}

// -----

// CHECK: plan.break_unless: the condition must be i1[], got f32[2, 3]
func.func @main(%x: tensor<2xf32>) {
  %a = plan.alloc : !plan.buffer<f32[2, 3]>
  %done = plan.loop %step {
    plan.break_unless %a
  } : index
  func.return
}

// -----

// CHECK: plan.break_unless: {{.*}}expects parent op 'plan.loop'
func.func @main(%x: tensor<2xf32>) {
  %a = plan.alloc : !plan.buffer<i1[]>
  plan.break_unless %a
  func.return
}

// -----

// CHECK: plan.slot: the result must be f32[3]
func.func @main(%x: tensor<2xf32>) {
  %a = plan.alloc : !plan.buffer<f32[2, 3]>
  %done = plan.loop %step count 2 {
    %row = plan.slot %a, %step : !plan.buffer<f32[2]>
  } : index
  func.return
}

// -----

// CHECK: plan.slot: the stride must be 1 or -1, got 2
func.func @main(%x: tensor<2xf32>) {
  %a = plan.alloc : !plan.buffer<f32[2, 3]>
  %done = plan.loop %step count 2 {
    %row = plan.slot %a, %step stride 2 : !plan.buffer<f32[3]>
  } : index
  func.return
}

// -----

// CHECK: plan.fill: cannot write to an input or a constant
func.func @main(%x: tensor<2xf32>) {
  %a = plan.bind %x : !plan.buffer<f32[2]>
  %done = plan.loop %step count 2 {
    %row = plan.slot %a, %step : !plan.buffer<f32[]>
    plan.fill %row value #nn.data<f32[] 0.0>
  } : index
  func.return
}

// -----

// CHECK: plan.if: the condition must be i1[], got f32[2, 3]
func.func @main(%x: tensor<2xf32>) {
  %a = plan.alloc : !plan.buffer<f32[2, 3]>
  plan.if %a {
  } else {
  }
  func.return
}
