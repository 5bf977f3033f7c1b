// RUN: lamina-opt %s -p 'nn-quantize-weights{bits=4}' | filecheck %s
// RUN: not lamina-opt %s -p 'nn-quantize-weights{bits=9}' 2>&1 | filecheck %s --check-prefix=BAD
// BAD: bits must be from 2 to 8, got 9

// CHECK-LABEL: @a_last_block_is_padded
// CHECK: nn.cast {{.*}} : tensor<2x1x8xbf16>
// CHECK: nn.quantize {{.*}} bits 4 : tensor<2x32x8xi8>
// CHECK: nn.dequantize {{.*}} bits 4
func.func @a_last_block_is_padded(%x: tensor<5x40xf32>) -> tensor<5x8xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<40x8xf32>
  %y = nn.matmul %x, %w : tensor<5x8xf32>
  func.return %y : tensor<5x8xf32>
}

// CHECK-LABEL: @short_sums_and_activations_stay
// CHECK-NOT: nn.quantize
func.func @short_sums_and_activations_stay(%x: tensor<5x40xf32>, %a: tensor<40x9xf32>) -> tensor<5x8xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<9x8xf32>
  %h = nn.matmul %x, %a : tensor<5x9xf32>
  %y = nn.matmul %h, %w : tensor<5x8xf32>
  func.return %y : tensor<5x8xf32>
}
