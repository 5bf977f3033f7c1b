// RUN: lamina-opt %s -t linalg | filecheck %s
// RUN: not lamina-opt %s -p lamina-plan -t linalg 2>&1 | filecheck %s --check-prefix=PLAN

// CHECK:      linalg.fill
// CHECK-NEXT: linalg.generic {{.*}}(d0, d2){{.*}}(d2, d1){{.*}}["parallel", "parallel", "reduction"]
// CHECK:      arith.mulf
// CHECK-NEXT: arith.addf
// CHECK:      linalg.generic {{.*}}["parallel", "parallel"]
// CHECK:      math.tanh
// PLAN: error: {{.*}}only te kernels, constants and reshapes have a linalg form
func.func @main(%x: tensor<3x5xf32>, %w: tensor<5x7xf32>) -> tensor<3x7xf32> {
  %p = nn.matmul %x, %w : tensor<3x7xf32>
  %y = nn.tanh %p : tensor<3x7xf32>
  func.return %y : tensor<3x7xf32>
}
