// RUN: lamina-opt %s -p 'nn-seed-random{seed=1}' | filecheck %s

// CHECK:      nn.name = "lamina.random", nn.state = #nn.data<ui64[] 7335560060985733464>
// CHECK-SAME: nn.name = "other", nn.state = #nn.data<ui64[] 0>
func.func @main(
    %random: tensor<ui64> {nn.name = "lamina.random", nn.state = #nn.data<ui64[] 0>},
    %other: tensor<ui64> {nn.name = "other", nn.state = #nn.data<ui64[] 0>})
    -> (tensor<ui64> {nn.name = "lamina.random", nn.state}, tensor<ui64> {nn.name = "other", nn.state}) {
  func.return %random, %other : tensor<ui64>, tensor<ui64>
}
