// RUN: lamina-opt %s -p nn-decompose | filecheck %s --check-prefix KEPT
// RUN: lamina-opt %s -p 'nn-decompose{composites=true}' | filecheck %s

// KEPT: nn.softmax
// CHECK-NOT: nn.softmax
// CHECK: nn.cast %x : tensor<2x3xf32> loc("attention")
// CHECK: nn.reduce %{{\w+}} kind "max" axes [1]
// CHECK: nn.exp
// CHECK: nn.reduce %{{\w+}} kind "add" axes [1]
// CHECK: nn.cast %{{\w+}} : tensor<2x3xf16> loc("attention")
// CHECK-NEXT: func.return
func.func @main(%x: tensor<2x3xf16>) -> tensor<2x3xf16> {
  %a = nn.softmax %x axis 1 : tensor<2x3xf16> loc("attention")
  func.return %a : tensor<2x3xf16>
}
