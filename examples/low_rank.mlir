// RUN: lamina-opt %s --load %S/low_rank.py -p 'low-rank{rank=1}' | filecheck %s

// CHECK-LABEL: @weight_is_factored
// CHECK: nn.matmul %x, {{.*}} : tensor<5x1xf32>
// CHECK: nn.matmul {{.*}} : tensor<5x4xf32>
func.func @weight_is_factored(%x: tensor<5x2xf32>) -> tensor<5x4xf32> {
  %w = nn.constant [1.0, 2.0, 3.0, 4.0, 2.0, 4.0, 6.0, 8.0] : tensor<2x4xf32>
  %y = nn.matmul %x, %w : tensor<5x4xf32>
  func.return %y : tensor<5x4xf32>
}

// CHECK-LABEL: @product_of_inputs_stays
// CHECK-NEXT: nn.matmul %x, %w
func.func @product_of_inputs_stays(%x: tensor<5x2xf32>, %w: tensor<2x4xf32>) -> tensor<5x4xf32> {
  %y = nn.matmul %x, %w : tensor<5x4xf32>
  func.return %y : tensor<5x4xf32>
}
