// RUN: lamina-opt %s --load %S/swish_dialect.py -p gelu-to-swish | filecheck %s

// CHECK-LABEL: @only_gelu_is_replaced
// CHECK: my.swish
// CHECK-NOT: nn.gelu
// CHECK: nn.tanh
func.func @only_gelu_is_replaced(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %y = nn.gelu %x approximate "none" : tensor<3x5xf32>
  %z = nn.tanh %y : tensor<3x5xf32>
  func.return %z : tensor<3x5xf32>
}
