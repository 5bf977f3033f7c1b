// RUN: lamina-opt %s -p nn-autodiff,nn-simplify-control | filecheck %s

// The forward loop also stacks the state that each step starts from.
// CHECK: nn.loop count 9 carry ([[H:%\w+]] = %h0)
// CHECK: nn.yield %{{\w+}}, [[H]]
// CHECK-NEXT: } : tensor<3xf32>, tensor<9x3xf32>

// The backward one carries the state's adjoint and the weight's total, and stacks the rows'.
// CHECK: nn.loop count 9 backward carry
// CHECK: nn.cos
// CHECK: } : tensor<3xf32>, tensor<3xf32>, tensor<9x3xf32>
// CHECK-NOT: nn.loop
func.func @main(%h0: tensor<3xf32>, %xs: tensor<9x3xf32>, %weight: tensor<3xf32>) -> tensor<3xf32> {
  %last = nn.loop count 9 carry (%h = %h0) scan (%x = %xs) read (%w = %weight) {
    %scaled = nn.mul %h, %w : tensor<3xf32>
    %sum = nn.add %scaled, %x : tensor<3xf32>
    %next = nn.sin %sum : tensor<3xf32>
    nn.yield %next
  } : tensor<3xf32>
  func.return %last : tensor<3xf32>
}
