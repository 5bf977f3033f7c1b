// RUN: lamina-opt %s -mcpu=haswell -p nn-pack-weights | filecheck %s
// RUN: lamina-opt %s -mcpu=skylake-avx512 -p nn-pack-weights | filecheck %s --check-prefix=WIDE

// CHECK-LABEL: @weight_becomes_panels
// CHECK-NEXT: [[PANELS:%\w+]] = nn.init
// CHECK-NEXT: nn.constant
// CHECK-NEXT: nn.pack %{{\w+}} : tensor<8x7x16xf32>
// CHECK: [[W:%\w+]] = nn.unpack [[PANELS]] : tensor<7x125xf32>
// CHECK-NEXT: nn.matmul %x, [[W]]
// WIDE: nn.pack %{{\w+}} : tensor<2x7x64xf32>
func.func @weight_becomes_panels(%x: tensor<5x7xf32>) -> tensor<5x125xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<7x125xf32>
  %y = nn.matmul %x, %w : tensor<5x125xf32>
  func.return %y : tensor<5x125xf32>
}

// CHECK-LABEL: @panel_stays_inside_a_group
// CHECK: nn.pack %{{\w+}} : tensor<3x3x5x12xf32>
func.func @panel_stays_inside_a_group(%x: tensor<1x9x15xf32>) -> tensor<1x7x36xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<3x5x36xf32>
  %y = nn.conv %x, %w strides [1] dilations [1] : tensor<1x7x36xf32>
  func.return %y : tensor<1x7x36xf32>
}

// CHECK-LABEL: @inputs_and_depthwise_weights_stay
// CHECK-NOT: nn.pack
func.func @inputs_and_depthwise_weights_stay(%x: tensor<1x9x35xf32>, %m: tensor<1x35x9xf32>) -> (tensor<1x7x35xf32>, tensor<1x9x9xf32>) {
  %w = nn.constant weight("missing", 0, "0") : tensor<3x1x35xf32>
  %y = nn.conv %x, %w strides [1] dilations [1] : tensor<1x7x35xf32>
  %z = nn.matmul %x, %m : tensor<1x9x9xf32>
  func.return %y, %z : tensor<1x7x35xf32>, tensor<1x9x9xf32>
}

// CHECK-LABEL: @transposed_filters_are_packed_by_the_call
// CHECK-NEXT: [[MOVED:%\w+]] = nn.transpose %w
// CHECK-NEXT: [[PANELS:%\w+]] = nn.pack [[MOVED]] : tensor<2x3x5x16xf32>
// CHECK-NEXT: [[W:%\w+]] = nn.unpack [[PANELS]]
// CHECK-NEXT: nn.conv %x, [[W]]
// CHECK-NEXT: nn.conv %x, %given
func.func @transposed_filters_are_packed_by_the_call(%x: tensor<1x9x5xf32>, %w: tensor<3x32x5xf32>, %given: tensor<3x5x32xf32>) -> (tensor<1x7x32xf32>, tensor<1x7x32xf32>) {
  %t = nn.transpose %w perm [0, 2, 1] : tensor<3x5x32xf32>
  %y = nn.conv %x, %t strides [1] dilations [1] : tensor<1x7x32xf32>
  %z = nn.conv %x, %given strides [1] dilations [1] : tensor<1x7x32xf32>
  func.return %y, %z : tensor<1x7x32xf32>, tensor<1x7x32xf32>
}

// CHECK-LABEL: @a_widened_weight_is_packed_narrow
// CHECK-NOT: nn.cast
// CHECK: nn.pack {{.*}}xbf16>
// CHECK: nn.unpack {{.*}} : tensor<19x96xf32>
func.func @a_widened_weight_is_packed_narrow(%x: tensor<5x19xf32>) -> tensor<5x96xf32> {
  %w = nn.init {
    %narrow = nn.constant weight("missing", 0, "0") : tensor<96x19xbf16>
    %wide = nn.cast %narrow : tensor<96x19xf32>
    %columns = nn.transpose %wide perm [1, 0] : tensor<19x96xf32>
    nn.yield %columns
  } : tensor<19x96xf32>
  %y = nn.matmul %x, %w : tensor<5x96xf32>
  func.return %y : tensor<5x96xf32>
}
