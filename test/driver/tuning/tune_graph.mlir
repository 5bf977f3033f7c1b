// RUN: rm -rf %t && cp -r %S/../../autotune/stored %t
// RUN: env LAMINA_CACHE_DIR=%t lamina-opt %s -mtriple=aarch64-apple-darwin -p 'nn-tune-layout{threads=2},nn-layout,nn-tune-winograd{threads=2},nn-winograd' | filecheck %s
// RUN: env LAMINA_CACHE_DIR=%t lamina-opt %s -mtriple=aarch64-apple-darwin -p 'nn-tune-layout{threads=3},nn-layout,nn-tune-winograd{threads=3},nn-winograd' | filecheck %s --check-prefix=OTHER

// With its records, the graph keeps its transposes, and the first convolution is Winograd's.
// CHECK: nn.layout = "as_given"
// CHECK: nn.winograd
// CHECK-NEXT: nn.transpose
// CHECK-NEXT: nn.tanh
// CHECK-NEXT: nn.transpose
// CHECK-NEXT: nn.conv

// The records of other hardware change nothing.
// OTHER-NOT: nn.layout
// OTHER: nn.conv
// OTHER-NEXT: nn.tanh
// OTHER-NEXT: nn.conv
func.func @main(%x: tensor<1x8x10x2xf32>) -> tensor<1x4x6x2xf32> {
  %w = nn.constant 0.5 : tensor<3x3x2x2xf32>
  %0 = nn.conv %x, %w strides [1, 1] dilations [1, 1] : tensor<1x6x8x2xf32>
  %1 = nn.transpose %0 perm [0, 3, 1, 2] : tensor<1x2x6x8xf32>
  %2 = nn.tanh %1 : tensor<1x2x6x8xf32>
  %3 = nn.transpose %2 perm [0, 2, 3, 1] : tensor<1x6x8x2xf32>
  %4 = nn.conv %3, %w strides [1, 1] dilations [1, 1] : tensor<1x4x6x2xf32>
  func.return %4 : tensor<1x4x6x2xf32>
}
