func.func @main(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %y = my.swish %x : tensor<3x5xf32> -> tensor<3x5xf32>
  %z = nn.add %y, %x : tensor<3x5xf32>
  func.return %z : tensor<3x5xf32>
}
