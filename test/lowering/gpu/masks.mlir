// RUN: lamina-opt %s -p 'nn-hoist-constants{masks=false},nn-fuse{operand_tiles=true}' | filecheck %s
// RUN: lamina-opt %s -p nn-hoist-constants | filecheck %s --check-prefix STORED

// CHECK-LABEL:  @a_mask_of_positions_is_computed_where_it_is_used
// CHECK-NEXT:     nn.group
// CHECK:            nn.le
// CHECK-NOT:      nn.group
// CHECK:            nn.select
// STORED-LABEL: @a_mask_of_positions_is_computed_where_it_is_used
// STORED:         nn.init
// STORED:           nn.le
func.func @a_mask_of_positions_is_computed_where_it_is_used(%x: tensor<2x8x8xf32>, %y: tensor<2x8x8xf32>) -> tensor<2x8x8xf32> {
  %n = nn.iota : tensor<8xi64>
  %i = nn.broadcast %n axes [0] : tensor<8x8xi64>
  %j = nn.broadcast %n axes [1] : tensor<8x8xi64>
  %seen = nn.le %j, %i : tensor<8x8xi1>
  %all = nn.broadcast %seen axes [1, 2] : tensor<2x8x8xi1>
  %z = nn.select %all, %x, %y : tensor<2x8x8xf32>
  func.return %z : tensor<2x8x8xf32>
}

// CHECK-LABEL: @a_table_of_floats_is_still_stored
// CHECK:         nn.init
// CHECK:           nn.sin
func.func @a_table_of_floats_is_still_stored(%x: tensor<8xf32>) -> tensor<8xf32> {
  %n = nn.iota : tensor<8xi64>
  %twice = nn.add %n, %n : tensor<8xi64>
  %angle = nn.cast %twice : tensor<8xf32>
  %sine = nn.sin %angle : tensor<8xf32>
  %z = nn.mul %x, %sine : tensor<8xf32>
  func.return %z : tensor<8xf32>
}
