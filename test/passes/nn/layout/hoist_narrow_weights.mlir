// RUN: lamina-opt %s -p 'nn-hoist-constants{widening=false}' | filecheck %s
// RUN: lamina-opt %s -p nn-hoist-constants | filecheck %s --check-prefix=WIDE

// CHECK:      } : tensor<7x30xf16>
// CHECK-NEXT: nn.cast
// CHECK-NEXT: nn.matmul

// WIDE:       } : tensor<7x30xf32>
// WIDE-NEXT:  nn.matmul
func.func @a_weight_stays_narrow(%x: tensor<2x7xf32>) -> tensor<2x30xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<30x7xf16>
  %wide = nn.cast %w : tensor<30x7xf32>
  %turned = nn.transpose %wide perm [1, 0] : tensor<7x30xf32>
  %y = nn.matmul %x, %turned : tensor<2x30xf32>
  func.return %y : tensor<2x30xf32>
}
