// RUN: lamina-opt %s -p nn-integer-products | filecheck %s
// RUN: lamina-opt %s -mcpu=haswell -p nn-integer-products,nn-fuse,nn-to-te,te-inline -t asm | filecheck %s --check-prefix=AVX2
// RUN: lamina-opt %s -mcpu=cascadelake -p nn-integer-products,nn-fuse,nn-to-te,te-inline -t asm | filecheck %s --check-prefix=VNNI
// AVX2: vpmaddwd {{.*}}%ymm
// VNNI: {{vpdpwssd|vpmaddwd}} {{.*}}%zmm

// CHECK-LABEL: @centred_bytes_share_their_pairs
// CHECK: %[[X:.*]] = nn.pair {{.*}} : tensor<5x19xi32>
// CHECK: nn.pair {{.*}} : tensor<19x35xi32>
// CHECK-NEXT: nn.pair_matmul %[[X]],
// CHECK: nn.pair_matmul %[[X]],
func.func @centred_bytes_share_their_pairs(%x: tensor<5x38xui8>, %v: tensor<38x35xi8>, %w: tensor<38x3xi8>) -> (tensor<5x35xi32>, tensor<5x3xi32>) {
  %wide = nn.cast %x : tensor<5x38xi32>
  %zero = nn.constant 128 : tensor<5x38xi32>
  %a = nn.sub %wide, %zero : tensor<5x38xi32>
  %b = nn.cast %v : tensor<38x35xi32>
  %c = nn.cast %w : tensor<38x3xi32>
  %y = nn.matmul %a, %b : tensor<5x35xi32>
  %z = nn.matmul %a, %c : tensor<5x3xi32>
  func.return %y, %z : tensor<5x35xi32>, tensor<5x3xi32>
}

// CHECK-LABEL: @odd_channels_are_padded
// CHECK: nn.pad {{.*}} : tensor<1x9x4xi32>
// CHECK: nn.pad {{.*}} : tensor<3x4x5xi32>
// CHECK: nn.pair_conv {{.*}} strides [2]
func.func @odd_channels_are_padded(%x: tensor<1x9x3xui8>, %w: tensor<3x3x5xi8>) -> tensor<1x4x5xi32> {
  %a = nn.cast %x : tensor<1x9x3xi32>
  %b = nn.cast %w : tensor<3x3x5xi32>
  %y = nn.conv %a, %b strides [2] dilations [1] : tensor<1x4x5xi32>
  func.return %y : tensor<1x4x5xi32>
}

// CHECK-LABEL: @operands_that_may_be_large_stay
// CHECK-NOT: nn.pair
func.func @operands_that_may_be_large_stay(%x: tensor<5x4xui8>, %any: tensor<4x3xi32>, %w: tensor<4x3xui16>) -> (tensor<5x3xi32>, tensor<5x3xi32>, tensor<5x3xi32>) {
  %a = nn.cast %x : tensor<5x4xi32>
  %b = nn.cast %w : tensor<4x3xi32>
  %offset = nn.constant 32600 : tensor<5x4xi32>
  %shifted = nn.add %a, %offset : tensor<5x4xi32>
  %ones = nn.constant 1 : tensor<4x3xi32>
  %0 = nn.matmul %a, %any : tensor<5x3xi32>
  %1 = nn.matmul %a, %b : tensor<5x3xi32>
  %2 = nn.matmul %shifted, %ones : tensor<5x3xi32>
  func.return %0, %1, %2 : tensor<5x3xi32>, tensor<5x3xi32>, tensor<5x3xi32>
}

// CHECK-LABEL: @groups_stay
// CHECK-NOT: nn.pair
func.func @groups_stay(%x: tensor<1x9x4xui8>, %w: tensor<3x2x6xi8>) -> tensor<1x7x6xi32> {
  %a = nn.cast %x : tensor<1x9x4xi32>
  %b = nn.cast %w : tensor<3x2x6xi32>
  %y = nn.conv %a, %b strides [1] dilations [1] : tensor<1x7x6xi32>
  func.return %y : tensor<1x7x6xi32>
}
