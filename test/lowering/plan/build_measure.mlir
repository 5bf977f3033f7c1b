// RUN: lamina-opt %s --split-input-file -p lamina-plan | filecheck %s

// CHECK-LABEL: func.func @later_sizes_get_an_arena_of_their_own
// CHECK:      plan.alloc : !plan.buffer<ui8[64]>
// CHECK:      plan.launch @abs
// CHECK-NEXT: plan.measure %{{.*}} names [n]
// CHECK-NEXT: plan.alloc : !plan.buffer<ui8[{{.*}}n{{.*}}]>
// CHECK:      plan.output : !plan.buffer<i64[n]>
func.func @later_sizes_get_an_arena_of_their_own(%s: tensor<1xi64>) -> tensor<?xi64, #nn.indices<[n]>> {
  %size = nn.abs %s : tensor<1xi64>
  nn.measure %size names [n]
  %i = nn.iota : tensor<?xi64, #nn.indices<[n]>>
  %y = nn.scan %i kind "add" axis 0 : tensor<?xi64, #nn.indices<[n]>>
  func.return %y : tensor<?xi64, #nn.indices<[n]>>
}

// -----

// CHECK-LABEL: func.func @an_output_whose_shape_comes_later_is_copied
// CHECK:      plan.launch @abs
// CHECK:      plan.measure
// CHECK:      plan.output : !plan.buffer<i64[n, m]>
// CHECK-NEXT: plan.copy
func.func @an_output_whose_shape_comes_later_is_copied(%s: tensor<2xi64>) -> tensor<?x?xi64, #nn.indices<[n, m]>> {
  %size = nn.abs %s : tensor<2xi64>
  nn.measure %size names [n, m]
  %y = nn.reshape %size : tensor<?x?xi64, #nn.indices<[n, m]>>
  func.return %y : tensor<?x?xi64, #nn.indices<[n, m]>>
}

// -----

// CHECK-LABEL: func.func @a_narrow_bitcast_is_a_copy_of_a_view
// CHECK:      %[[BITS:.*]] = plan.view %{{.*}} : !plan.buffer<ui16[3]>
// CHECK:      plan.copy %[[BITS]]
func.func @a_narrow_bitcast_is_a_copy_of_a_view(%x: tensor<3xf16>) -> tensor<3xui16> {
  %y = nn.bitcast %x : tensor<3xui16>
  func.return %y : tensor<3xui16>
}

// -----

// CHECK-LABEL: func.func @a_bitcast_to_words_is_a_view
// CHECK:      %[[WORDS:.*]] = plan.view %{{.*}} : !plan.buffer<i32[3]>
// CHECK:      plan.launch @abs(%[[WORDS]])
func.func @a_bitcast_to_words_is_a_view(%x: tensor<12xui8>) -> tensor<3xi32> {
  %words = nn.bitcast %x : tensor<3xi32>
  %y = nn.abs %words : tensor<3xi32>
  func.return %y : tensor<3xi32>
}
