// RUN: not lamina-opt %s -p plan-build 2>&1 | filecheck %s

// CHECK: node 'act': nn.tanh: cannot be launched: it is not a call of a kernel
func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
  %y = nn.tanh %x : tensor<6xf32> loc("act")
  func.return %y : tensor<6xf32>
}

// -----

func.func private @loops(%a: memref<?xf32> {nn.shape = #nn.indices<[n]>}) attributes {plan.kernel} {
  return
}
func.func @does_not_fit(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{@loops takes (f32[n]), got (f32[4])}}
  %y = plan.call %x callee @loops tied 1 : tensor<4xf32>
  return %y : tensor<4xf32>
}
