// RUN: lamina-opt %s -p 'nn-add-loss{kind=mse}' | filecheck %s --check-prefixes=CHECK,MSE
// RUN: lamina-opt %s -p 'nn-add-loss{kind=cross_entropy}' | filecheck %s --check-prefixes=CHECK,CLASSES
// RUN: not lamina-opt %s -p 'nn-add-loss{kind=first_output}' 2>&1 | filecheck %s --check-prefix=OWN

// MSE:        tensor<2x3xf32> {nn.name = "target"})
// CLASSES:    tensor<2xi64> {nn.name = "target"})
// CHECK-SAME: -> (tensor<f32> {nn.name = "loss"}, tensor<2x3xf32> {nn.name = "out0"})
// CHECK-NOT:  nn.sin
// MSE:        nn.sub %y
// CLASSES:    nn.log
// OWN:        the loss needs one number in the first output, and 'out0' is f32[2, 3]
func.func @main(%x: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>) {
  %y = nn.tanh %x : tensor<2x3xf32>
  %other = nn.sin %x : tensor<2x3xf32>
  func.return %y, %other : tensor<2x3xf32>, tensor<2x3xf32>
}
