// RUN: lamina-run %s --load %S/hoist_factor.py --insert-pass after:kernels=hoist-factor --check

func.func @main(%x: tensor<5x37xf32>, %s: tensor<5xf32>) -> tensor<5xf32> {
  %wide = nn.broadcast %s axes [0] : tensor<5x37xf32>
  %scaled = nn.mul %x, %wide : tensor<5x37xf32>
  %y = nn.reduce %scaled kind "add" axes [1] : tensor<5xf32>
  func.return %y : tensor<5xf32>
}
