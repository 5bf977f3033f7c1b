// RUN: lamina-opt %s -mcpu=cascadelake -p nn-integer-products | filecheck %s
// RUN: lamina-opt %s -mcpu=haswell -p nn-integer-products | filecheck %s --check-prefix=AVX2
// RUN: lamina-opt %s -mcpu=neoverse-n1 -p nn-integer-products | filecheck %s --check-prefix=ARM
// RUN: not lamina-opt %s -p 'nn-integer-products{multiply=mul}' 2>&1 | filecheck %s --check-prefix=BAD
// AVX2: nn.quantize {{.*}} bits 8 : tensor<5x8xi16>
// AVX2: nn.pair_matmul
// ARM: nn.quantize {{.*}} : tensor<5x8xi8>
// ARM: nn.sdot_matmul
// BAD: multiply must be usdot, sdot or dot_pairs, got 'mul'

// CHECK-LABEL: @levels_are_stored_as_the_instruction_reads_them
// CHECK: %[[LEVELS:.*]] = nn.quantize {{.*}} : tensor<5x8xui8>
// CHECK: %[[WORDS:.*]] = nn.bitcast %[[LEVELS]] : tensor<5x2xi32>
// CHECK: nn.usdot_matmul %[[WORDS]],
// CHECK: nn.reduce {{.*}} : tensor<35xi32>
// CHECK-NOT: nn.dequantize
func.func @levels_are_stored_as_the_instruction_reads_them(%x: tensor<5x8xf32>) -> tensor<5x35xf32> {
  %scale = nn.constant 0.5 : tensor<5x8xf32>
  %zero = nn.constant 3 : tensor<5x8xi8>
  %levels = nn.quantize %x, %scale, %zero : tensor<5x8xi8>
  %a = nn.dequantize %levels, %scale, %zero : tensor<5x8xf32>
  %w = nn.constant weight("missing", 0, "0") : tensor<8x35xi8>
  %b = nn.cast %w : tensor<8x35xf32>
  %y = nn.matmul %a, %b : tensor<5x35xf32>
  func.return %y : tensor<5x35xf32>
}

// CHECK-LABEL: @three_channels_are_joined_by_shifts
// CHECK: nn.shl
// CHECK: nn.usdot_conv {{.*}} strides [2]
func.func @three_channels_are_joined_by_shifts(%x: tensor<1x9x3xui8>, %w: tensor<3x3x5xi8>) -> tensor<1x4x5xi32> {
  %a = nn.cast %x : tensor<1x9x3xi32>
  %b = nn.cast %w : tensor<3x3x5xi32>
  %y = nn.conv %a, %b strides [2] dilations [1] : tensor<1x4x5xi32>
  func.return %y : tensor<1x4x5xi32>
}

// CHECK-LABEL: @depthwise_levels_are_floats
// CHECK: nn.conv {{.*}} : tensor<1x7x4xf32>
func.func @depthwise_levels_are_floats(%x: tensor<1x9x4xui8>, %w: tensor<3x1x4xi8>) -> tensor<1x7x4xi32> {
  %a = nn.cast %x : tensor<1x9x4xi32>
  %b = nn.cast %w : tensor<3x1x4xi32>
  %y = nn.conv %a, %b strides [1] dilations [1] : tensor<1x7x4xi32>
  func.return %y : tensor<1x7x4xi32>
}

// CHECK-LABEL: @wider_operands_stay
// CHECK-NOT: nn.usdot
func.func @wider_operands_stay(%x: tensor<5x4xui8>, %any: tensor<4x3xi32>, %w: tensor<4x3xui16>) -> (tensor<5x3xi32>, tensor<5x3xi32>) {
  %a = nn.cast %x : tensor<5x4xi32>
  %b = nn.cast %w : tensor<4x3xi32>
  %0 = nn.matmul %a, %any : tensor<5x3xi32>
  %1 = nn.matmul %a, %b : tensor<5x3xi32>
  func.return %0, %1 : tensor<5x3xi32>, tensor<5x3xi32>
}
