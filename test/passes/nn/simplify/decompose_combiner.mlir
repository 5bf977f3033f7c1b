// RUN: lamina-opt %s -p nn-decompose | filecheck %s
// RUN: lamina-opt %s -p 'nn-decompose{sequential=true}' | filecheck %s --check-prefix TREE
// RUN: lamina-opt %s -p lamina-kernels | filecheck %s --check-prefix KERNEL
// RUN: lamina-run %s --check

// CHECK-LABEL: @main
// CHECK-COUNT-2: te.reduce %{{.*}}, %{{.*}} axes [r0] extents [40]
// CHECK-NOT: nn.generic_reduce

// TREE-NOT: te.reduce
// TREE: tensor<3x3xf32>
// TREE-NOT: te.reduce

// KERNEL: te.reduce
// KERNEL: } combine {
// KERNEL-NOT: te.reduce
func.func @main(%a: tensor<3x40xf32>, %b: tensor<3x40xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %least = nn.constant -inf : tensor<f32>
  %zero = nn.constant 0.0 : tensor<f32>
  %peak, %beside = nn.generic_reduce %a, %b, %least, %zero axes [1] {
  ^bb0(%a0: f32, %b0: f32, %a1: f32, %b1: f32):
    %keeps = nn.le %a1, %a0 : i1
    %0 = nn.select %keeps, %a0, %a1 : f32
    %1 = nn.select %keeps, %b0, %b1 : f32
    nn.yield %0, %1
  } : tensor<3xf32>, tensor<3xf32>
  func.return %peak, %beside : tensor<3xf32>, tensor<3xf32>
}
