// RUN: lamina-opt %s --load %S/swish_dialect.py | lamina-opt --load %S/swish_dialect.py | filecheck %s
// CHECK: my.swish

func.func @main(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %y = my.swish %x : tensor<3x5xf32> -> tensor<3x5xf32>
  %z = nn.add %y, %x : tensor<3x5xf32>
  func.return %z : tensor<3x5xf32>
}
