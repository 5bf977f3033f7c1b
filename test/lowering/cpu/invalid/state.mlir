// RUN: not lamina-opt %s --split-input-file -p plan-build 2>&1 | filecheck %s

// CHECK: state 'n': it needs a result of its name and type, with nn.state
func.func @main(%n: tensor<i64> {nn.state = #nn.data<i64[] 0>}) -> tensor<i64> {
  func.return %n : tensor<i64>
}

// -----

// CHECK: state 'n': its first value is i64[2], which does not fit i64[3]
func.func @main(%n: tensor<3xi64> {nn.state = #nn.data<i64[2] [0, 1]>})
    -> (tensor<3xi64> {nn.name = "n", nn.state}) {
  func.return %n : tensor<3xi64>
}

// -----

// CHECK: nn.all_reduce: the operands must be all f32 or all f64
func.func @main(%n: tensor<3xi64>) -> tensor<3xi64> {
  %mean = nn.all_reduce %n : tensor<3xi64>
  func.return %mean : tensor<3xi64>
}
