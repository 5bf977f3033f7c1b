// RUN: lamina-opt %s -mcpu=cascadelake -p nn-fold-scales,nn-merge-matmuls,nn-block-products | filecheck %s
// RUN: lamina-opt %s -mcpu=cascadelake -p 'nn-block-products{round_activations=true}' | filecheck %s --check-prefix=ROUND

// CHECK-LABEL: @levels_are_packed_and_scales_keep_their_type
// CHECK: nn.pack_levels {{.*}} bits 4 : tensor<1x2x4x64xi32>
// CHECK: nn.yield
// CHECK: te.compute
// CHECK: } : tensor<1x2x64xf16>
// CHECK: nn.block_matmul %x, {{.*}} bits 4 zero 8 roles "scale" blocks [32] : tensor<5x64xf32>
// CHECK: nn.mul
// ROUND: nn.quantize {{.*}} : tensor<5x2x32xi8>
// ROUND: nn.block_matmul {{.*}} roles "scale row_scale row_excess" blocks [32] multiply "usdot"
func.func @levels_are_packed_and_scales_keep_their_type(%x: tensor<5x64xf32>) -> tensor<5x64xf32> {
  %levels = nn.constant weight("missing", 0, "0") : tensor<2x32x64xi8>
  %halves = nn.constant weight("missing", 0, "1") : tensor<2x64xf16>
  %wide = nn.cast %halves : tensor<2x64xf32>
  %scales = nn.broadcast %wide axes [0, 2] : tensor<2x32x64xf32>
  %zero = nn.constant 0 : tensor<2x32x64xi8>
  %blocks = nn.dequantize %levels, %scales, %zero bits 4 : tensor<2x32x64xf32>
  %w = nn.reshape %blocks : tensor<64x64xf32>
  %y = nn.matmul %x, %w : tensor<5x64xf32>
  %three = nn.constant 3.0 : tensor<5x64xf32>
  %z = nn.mul %y, %three : tensor<5x64xf32>
  func.return %z : tensor<5x64xf32>
}

// CHECK-LABEL: @a_scale_for_each_term_stays
// CHECK: nn.dequantize
// CHECK: nn.matmul
func.func @a_scale_for_each_term_stays(%x: tensor<5x96xf32>) -> tensor<5x8xf32> {
  %levels = nn.constant weight("missing", 0, "0") : tensor<96x8xi8>
  %rows = nn.constant weight("missing", 0, "1") : tensor<96xf32>
  %scales = nn.broadcast %rows axes [0] : tensor<96x8xf32>
  %zero = nn.constant 0 : tensor<96x8xi8>
  %w = nn.dequantize %levels, %scales, %zero : tensor<96x8xf32>
  %y = nn.matmul %x, %w : tensor<5x8xf32>
  func.return %y : tensor<5x8xf32>
}

// CHECK-LABEL: @only_the_picked_rows_are_dequantised
// CHECK: nn.gather {{.*}} : tensor<3x2x4xi32>
// CHECK: nn.gather {{.*}} : tensor<3x1xf32>
// CHECK-NOT: nn.dequantize
func.func @only_the_picked_rows_are_dequantised(%picks: tensor<3xi64>) -> tensor<3x64xf32> {
  %levels = nn.constant weight("missing", 0, "0") : tensor<90x64xui8>
  %rows = nn.constant weight("missing", 0, "1") : tensor<90xf32>
  %scales = nn.broadcast %rows axes [0] : tensor<90x64xf32>
  %zero = nn.constant 8 : tensor<90x64xui8>
  %table = nn.dequantize %levels, %scales, %zero bits 4 : tensor<90x64xf32>
  %y = nn.gather %table, %picks axis 0 : tensor<3x64xf32>
  func.return %y : tensor<3x64xf32>
}
