// RUN: lamina-opt %s -mcpu=znver4 -p nn-bf16-products | filecheck %s
// RUN: lamina-opt %s -mcpu=haswell -p nn-bf16-products | filecheck %s --check-prefix=PLAIN
// RUN: lamina-opt %s -mcpu=znver4 -p nn-bf16-products,nn-fuse,nn-to-te,te-inline -t asm | filecheck %s --check-prefix=X86
// RUN: lamina-opt %s -mcpu=sapphirerapids -p nn-bf16-products | filecheck %s --check-prefix=PLAIN
// PLAIN-NOT: nn.pair
// X86: vdpbf16ps {{.*}}%zmm

// CHECK-LABEL: @neighbours_become_pairs
// CHECK: nn.cast %x : tensor<5x38xbf16>
// CHECK: nn.bitcast {{.*}} : tensor<5x19xui32>
// CHECK: nn.pair_matmul
func.func @neighbours_become_pairs(%x: tensor<5x38xf32>) -> tensor<5x131xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<38x131xf32>
  %y = nn.matmul %x, %w : tensor<5x131xf32>
  func.return %y : tensor<5x131xf32>
}

// CHECK-LABEL: @odd_narrow_or_variable_operands_stay
// CHECK-NOT: nn.pair
func.func @odd_narrow_or_variable_operands_stay(%x: tensor<5x37xf32>, %given: tensor<30x131xf32>) -> (tensor<5x131xf32>, tensor<5x131xf32>) {
  %odd = nn.constant weight("missing", 0, "0") : tensor<37x131xf32>
  %narrow = nn.constant weight("missing", 0, "1") : tensor<30x30xf32>
  %a = nn.matmul %x, %odd : tensor<5x131xf32>
  %part = nn.slice %x starts [0, 0] steps [1, 1] : tensor<5x30xf32>
  %b = nn.matmul %part, %narrow : tensor<5x30xf32>
  %c = nn.matmul %b, %given : tensor<5x131xf32>
  func.return %a, %c : tensor<5x131xf32>, tensor<5x131xf32>
}

// CHECK-LABEL: @a_residual_reads_the_rounded_layer
// CHECK: %[[NARROW:.*]] = nn.cast {{.*}} : tensor<1x9x32xbf16>
// CHECK: nn.pad %[[NARROW]]
// CHECK: nn.pair_conv
// CHECK: nn.cast %[[NARROW]] : tensor<1x9x32xf32>
func.func @a_residual_reads_the_rounded_layer(%x: tensor<1x9x3xf32>) -> tensor<1x9x32xf32> {
  %first = nn.constant weight("missing", 0, "0") : tensor<1x3x32xf32>
  %second = nn.constant weight("missing", 0, "1") : tensor<3x32x32xf32>
  %zero = nn.constant 0.0 : tensor<f32>
  %a = nn.conv %x, %first strides [1] dilations [1] : tensor<1x9x32xf32>
  %padded = nn.pad %a, %zero low [0, 1, 0] : tensor<1x11x32xf32>
  %b = nn.conv %padded, %second strides [1] dilations [1] : tensor<1x9x32xf32>
  %y = nn.add %a, %b : tensor<1x9x32xf32>
  func.return %y : tensor<1x9x32xf32>
}

// CHECK-LABEL: @attention_rounds_its_products_for_many_queries
// CHECK-NEXT: nn.attention %q, %q, %q scale 1.000000e+00 : f64 products "bf16"
// CHECK-NEXT: nn.attention %one, %q, %q scale 1.000000e+00 : f64 :
func.func @attention_rounds_its_products_for_many_queries(%q: tensor<1x32x8xf32>, %one: tensor<1x1x8xf32>) -> (tensor<1x32x8xf32>, tensor<1x1x8xf32>) {
  %0 = nn.attention %q, %q, %q scale 1.0 : f64 : tensor<1x32x8xf32>
  %1 = nn.attention %one, %q, %q scale 1.0 : f64 : tensor<1x1x8xf32>
  func.return %0, %1 : tensor<1x32x8xf32>, tensor<1x1x8xf32>
}
