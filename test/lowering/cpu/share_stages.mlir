// RUN: lamina-opt %s -mcpu=haswell --split-input-file -p nn-fuse,nn-to-te,te-inline,te-share-stages | filecheck %s

// The transform is stored with the second of its two axes of points beside the channels.
// CHECK-LABEL: @many_blocks_of_channels_share_one_transform
// CHECK-NEXT: [[T:%\w+]] = te.call @winograd(%x){{.*}} : tensor<6x1x4x4x6x256xf32>
// CHECK-NEXT: te.call @winograd_part(%panels, [[T]])
func.func @many_blocks_of_channels_share_one_transform(%x: tensor<1x18x18x256xf32>, %panels: tensor<16x6x6x256x16xf32>) -> tensor<1x14x14x256xf32> {
  %w = nn.unpack %panels : tensor<6x6x256x256xf32>
  %y = nn.winograd %x, %w : tensor<1x14x14x256xf32>
  func.return %y : tensor<1x14x14x256xf32>
}

// -----

// CHECK-LABEL: @few_channels_repeat_too_little
// CHECK-NEXT: te.call
// CHECK-NEXT: func.return
func.func @few_channels_repeat_too_little(%x: tensor<1x30x30x32xf32>, %panels: tensor<2x6x6x32x16xf32>) -> tensor<1x28x28x32xf32> {
  %w = nn.unpack %panels : tensor<6x6x32x32xf32>
  %y = nn.winograd %x, %w : tensor<1x28x28x32xf32>
  func.return %y : tensor<1x28x28x32xf32>
}

// -----

// CHECK-LABEL: @a_large_transform_would_leave_the_cache
// CHECK-NEXT: te.call
// CHECK-NEXT: func.return
func.func @a_large_transform_would_leave_the_cache(%x: tensor<64x18x18x256xf32>, %panels: tensor<16x6x6x256x16xf32>) -> tensor<64x14x14x256xf32> {
  %w = nn.unpack %panels : tensor<6x6x256x256xf32>
  %y = nn.winograd %x, %w : tensor<64x14x14x256xf32>
  func.return %y : tensor<64x14x14x256xf32>
}
