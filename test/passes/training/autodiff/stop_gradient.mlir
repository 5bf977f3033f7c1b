// RUN: lamina-opt %s -p 'nn-decompose{keep_vjp=true},nn-autodiff,nn-canonicalize' | filecheck %s
// RUN: lamina-opt %s -p nn-decompose | filecheck %s --check-prefix=DROPPED
// RUN: not lamina-opt %s -p nn-decompose,nn-autodiff 2>&1 | filecheck %s --check-prefix=LATE

// The gradient of x * stop_gradient(sin(x)) is the second factor.
// CHECK:      %held = nn.stop_gradient %sine : tensor<3xf32>
// CHECK-NOT:  nn.cos
// CHECK:      func.return %y, %held
// DROPPED-NOT: = nn.stop_gradient
// DROPPED:    nn.mul %x, %{{\w+}}
// LATE:       dropped its nn.stop_gradient
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %sine = nn.sin %x : tensor<3xf32>
  %held = nn.stop_gradient %sine : tensor<3xf32>
  %y = nn.mul %x, %held : tensor<3xf32>
  func.return %y : tensor<3xf32>
}
