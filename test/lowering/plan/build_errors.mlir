// RUN: not lamina-opt %s -p plan-build 2>&1 | filecheck %s

// CHECK: node 'act': nn.tanh: cannot be launched: it is not a call of a kernel
func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
  %y = nn.tanh %x : tensor<6xf32> loc("act")
  func.return %y : tensor<6xf32>
}
