// RUN: lamina-opt %s -p nn-lower-quantization | filecheck %s
// RUN: lamina-opt %s -p 'nn-lower-quantization{fold_scales=false}' | filecheck %s --check-prefix=EXACT

// CHECK-LABEL: @the_scale_and_the_relu_are_folded
// CHECK-NOT: nn.div
// CHECK: nn.constant 2.0
// CHECK-NOT: nn.max
// CHECK: nn.bitcast
// EXACT: nn.div
// EXACT: @an_input_is_divided
func.func @the_scale_and_the_relu_are_folded(%x: tensor<99xf32>) -> tensor<99xui8> {
  %factor = nn.constant 6.0 : tensor<99xf32>
  %none = nn.constant 0.0 : tensor<99xf32>
  %scale = nn.constant 3.0 : tensor<99xf32>
  %zero = nn.constant 0 : tensor<99xui8>
  %scaled = nn.mul %x, %factor : tensor<99xf32>
  %y = nn.max %scaled, %none : tensor<99xf32>
  %levels = nn.quantize %y, %scale, %zero : tensor<99xui8>
  func.return %levels : tensor<99xui8>
}

// CHECK-LABEL: @an_input_is_divided
// CHECK: nn.div %x
func.func @an_input_is_divided(%x: tensor<99xf32>) -> tensor<99xi8> {
  %scale = nn.constant 3.0 : tensor<99xf32>
  %zero = nn.constant 0 : tensor<99xi8>
  %levels = nn.quantize %x, %scale, %zero bits 4 : tensor<99xi8>
  func.return %levels : tensor<99xi8>
}

// CHECK-LABEL: @levels_for_a_stencil_stay_floats
// CHECK-NOT: ui8
// CHECK: nn.pool
func.func @levels_for_a_stencil_stay_floats(%x: tensor<1x99x4xf32>) -> tensor<1x98x4xf32> {
  %scale = nn.constant 3.0 : tensor<1x99x4xf32>
  %zero = nn.constant 7 : tensor<1x99x4xui8>
  %levels = nn.quantize %x, %scale, %zero : tensor<1x99x4xui8>
  %y = nn.dequantize %levels, %scale, %zero : tensor<1x99x4xf32>
  %z = nn.pool %y kind "max" window [2] strides [1] dilations [1] : tensor<1x98x4xf32>
  func.return %z : tensor<1x98x4xf32>
}
