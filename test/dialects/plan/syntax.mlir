// RUN: lamina-opt %s | filecheck %s

te.kernel @neg(%x: tensor<4xf32>) {
  %y = te.stage {
    %e = te.load %x[i0] : f32
    %n = nn.neg %e : f32
    te.yield %n
  } : tensor<4xf32>
  te.yield %y
}

// CHECK-LABEL: @main
func.func @main(%x: tensor<?x4xf32, #nn.indices<[n]>>) -> tensor<4xf32> {
  %w = nn.constant 1.0 : tensor<4xf32>
  // CHECK: %input = plan.bind %x : !plan.buffer<f32[n, 4]>
  %input = plan.bind %x : !plan.buffer<f32[n, 4]>
  %weight = plan.bind %w : !plan.buffer<f32[4]>
  // CHECK: %row = plan.view %input offset n * 16 - 16 : !plan.buffer<f32[4]>
  %row = plan.view %input offset 16 * (n - 1) : !plan.buffer<f32[4]>
  %state = plan.state : !plan.buffer<f32[4]>
  // CHECK: plan.setup @neg(%weight) into (%state)
  plan.setup @neg(%weight) into (%state)
  %t = plan.alloc : !plan.buffer<f32[4]>
  %out = plan.output : !plan.buffer<f32[4]>
  // CHECK: plan.launch @neg(%row) into (%out) covers ["input:0"] stream 0 nanoseconds 250 attributes {note}
  plan.launch @neg(%row) into (%out) covers ["input:0"] stream 0 nanoseconds 250 attributes {note}
  // CHECK: plan.copy %state, %t stream 1
  plan.copy %state, %t stream 1
  // CHECK: plan.barrier
  plan.barrier
  // CHECK: plan.fill %t value #nn.data<f32[] -0.0>
  plan.fill %t value #nn.data<f32[] -0.0>
  %y = plan.result %out : tensor<4xf32>
  func.return %y : tensor<4xf32>
}
