// RUN: lamina-opt %s -p nn-lift-weights | filecheck %s
// RUN: lamina-opt %s -p 'nn-lift-weights{only="sc*"}' | filecheck %s --check-prefix=CHOSEN
// RUN: lamina-opt %s -p 'nn-lift-weights{only="ba*","mask"}' | filecheck %s --check-prefix=NAMED

// CHECK:      {nn.name = "x"},
// CHECK-SAME: {nn.name = "bias", nn.default = #nn.data<f32[2] [1.0, 2.0]>, nn.trainable},
// CHECK-SAME: {nn.name = "temperature", nn.default = #nn.data<f32[] 2.0>, nn.trainable})
// CHECK-NEXT: %scalar = nn.constant
// CHECK-NEXT: %integers = nn.constant
// CHECK-NEXT: %unnamed = nn.constant
// CHECK-NEXT: %frozen = nn.constant
// CHECK-NEXT: %buffer = nn.constant
// CHECK-NEXT: %teacher = nn.constant
// NAMED:      {nn.name = "base", nn.default = #nn.data<f32[2] [5.0, 6.0]>, nn.trainable},
// NAMED-SAME: {nn.name = "mask", nn.default = #nn.data<f32[2] [0.0, 1.0]>, nn.trainable})
// CHOSEN:      {nn.name = "scale", nn.default = #nn.data<f32[] 0.5>, nn.trainable})
// CHOSEN-NEXT: %bias = nn.constant
func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<f32>, tensor<2xi64>, tensor<2xf32>) {
  %bias = nn.constant [1.0, 2.0] : tensor<2xf32> loc("bias"("weight"))
  %scalar = nn.constant 0.5 : tensor<f32> loc("scale"("weight"))
  %integers = nn.constant [1, 2] : tensor<2xi64> loc("positions"("weight"))
  %unnamed = nn.constant [3.0, 4.0] : tensor<2xf32>
  %temperature = nn.constant 2.0 : tensor<f32> loc("temperature"("parameter"))
  %frozen = nn.constant [5.0, 6.0] : tensor<2xf32> loc("base"("frozen"))
  %buffer = nn.constant [0.0, 1.0] : tensor<2xf32> loc("mask")
  %teacher = nn.constant 3.0 : tensor<f32> loc("teacher"("parameter"))
  %held = nn.stop_gradient %teacher : tensor<f32>
  %product = nn.mul %temperature, %held : tensor<f32>
  %sum = nn.add %scalar, %product : tensor<f32>
  func.return %bias, %sum, %integers, %unnamed : tensor<2xf32>, tensor<f32>, tensor<2xi64>, tensor<2xf32>
}
