// RUN: lamina-opt %s -p nn-autodiff | filecheck %s
// RUN: lamina-opt %s -p 'nn-autodiff{wrt="w" of="y"}' | filecheck %s --check-prefix=WEIGHT

// Every float input has a gradient, and a ReLU goes back through its result.
// CHECK: @main({{.*}} {nn.name = "peak"}, tensor<2x3xf32> {nn.name = "x.grad"}, tensor<7xf32> {nn.name = "unused.grad"})
// CHECK: [[ONES:%\w+]] = nn.constant 1.0 : tensor<2x5xf32>
// CHECK-NEXT: [[OFF:%\w+]] = nn.le %y, %zero : tensor<2x5xi1> loc("relu")
// CHECK: [[G:%\w+]] = nn.select [[OFF]], %{{\w+}}, [[ONES]]
// CHECK-NEXT: [[WT:%\w+]] = nn.transpose %w perm [1, 0]
// CHECK-NEXT: [[DX:%\w+]] = nn.matmul [[G]], [[WT]] : tensor<2x3xf32> loc("dense")
// CHECK-NEXT: [[NONE:%\w+]] = nn.constant 0.0 : tensor<7xf32>
// CHECK-NEXT: return %y, %peak, [[DX]], [[NONE]]

// Nothing is built for what is not asked for.
// WEIGHT: {nn.name = "peak"}, tensor<3x5xf32> {nn.name = "w.grad"})
// WEIGHT: [[G:%\w+]] = nn.select
// WEIGHT-NEXT: [[XT:%\w+]] = nn.transpose %x perm [1, 0]
// WEIGHT-NEXT: [[DW:%\w+]] = nn.matmul [[XT]], [[G]]
// WEIGHT-NEXT: return %y, %peak, [[DW]]
func.func @main(%x: tensor<2x3xf32>, %ids: tensor<2xi64>, %unused: tensor<7xf32>) -> (tensor<2x5xf32> {nn.name = "y"}, tensor<2x1xi64> {nn.name = "peak"}) {
  %w = nn.constant 0.5 : tensor<3x5xf32> loc("w"("weight"))
  %zero = nn.constant 0.0 : tensor<2x5xf32>
  %p = nn.matmul %x, %w : tensor<2x5xf32> loc("dense")
  %y = nn.max %p, %zero : tensor<2x5xf32> loc("relu")
  %peak = nn.argsort %y axis 1 order "descending" : tensor<2x1xi64>
  func.return %y, %peak : tensor<2x5xf32>, tensor<2x1xi64>
}
