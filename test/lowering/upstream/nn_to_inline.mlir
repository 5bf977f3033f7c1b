// RUN: lamina-opt %s -p nn-to-inline | filecheck %s

// CHECK-LABEL: @fused_and_in_place
// CHECK-NEXT: plan.inline %a, %b names []
// CHECK: te.reduce
// CHECK: nn.tanh
// CHECK-NOT: plan.inline
// CHECK-NOT: bufferization
func.func private @fused_and_in_place(%a: memref<4xf32>, %b: memref<f32>) attributes {plan.kernel} {
  %x = bufferization.to_tensor %a : memref<4xf32> to tensor<4xf32>
  %y = nn.tanh %x : tensor<4xf32>
  %s = nn.reduce %y kind "add" axes [0] : tensor<f32>
  bufferization.materialize_in_destination %s in writable %b : (tensor<f32>, memref<f32>) -> ()
  return
}

// CHECK-LABEL: @each_element_replaces_its_own
// CHECK-NEXT: plan.inline %a, %a names []
func.func private @each_element_replaces_its_own(%a: memref<4xf32>) attributes {plan.kernel} {
  %x = bufferization.to_tensor %a : memref<4xf32> to tensor<4xf32>
  %y = nn.tanh %x : tensor<4xf32>
  bufferization.materialize_in_destination %y in writable %a : (tensor<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK-LABEL: @a_transpose_needs_a_temporary
// CHECK-NEXT: %[[EMPTY:.*]] = tensor.empty
// CHECK-NEXT: %[[T:.*]] = plan.inline %a, %[[EMPTY]] names []
// CHECK: bufferization.materialize_in_destination %[[T]] in writable %a
func.func private @a_transpose_needs_a_temporary(%a: memref<4x4xf32>) attributes {plan.kernel} {
  %x = bufferization.to_tensor %a : memref<4x4xf32> to tensor<4x4xf32>
  %y = nn.transpose %x perm [1, 0] : tensor<4x4xf32>
  bufferization.materialize_in_destination %y in writable %a : (tensor<4x4xf32>, memref<4x4xf32>) -> ()
  return
}

// CHECK-LABEL: @a_source_that_changes_is_copied
// CHECK: %x = bufferization.to_tensor %a
// CHECK: plan.inline %x, %b names []
func.func private @a_source_that_changes_is_copied(%a: memref<f32>, %b: memref<f32>) attributes {plan.kernel} {
  %x = bufferization.to_tensor %a : memref<f32> to tensor<f32>
  %one = arith.constant 1.0 : f32
  memref.store %one, %a[] : memref<f32>
  %y = nn.tanh %x : tensor<f32>
  bufferization.materialize_in_destination %y in writable %b : (tensor<f32>, memref<f32>) -> ()
  return
}

// CHECK-LABEL: @the_write_waits_for_a_read
// CHECK: memref.load %b
// CHECK: plan.inline %a, %b names []
func.func private @the_write_waits_for_a_read(%a: memref<f32>, %b: memref<f32>, %c: memref<f32>) attributes {plan.kernel} {
  %x = bufferization.to_tensor %a : memref<f32> to tensor<f32>
  %y = nn.tanh %x : tensor<f32>
  %old = memref.load %b[] : memref<f32>
  memref.store %old, %c[] : memref<f32>
  bufferization.materialize_in_destination %y in writable %b : (tensor<f32>, memref<f32>) -> ()
  return
}

// CHECK-LABEL: @a_bound_dimension
// CHECK-NOT: nn.bind_dim
// CHECK: plan.inline %part, %size names [rows]
func.func private @a_bound_dimension(%n: memref<i64>, %a: memref<8xf32>) attributes {plan.kernel} {
  %given = memref.load %n[] : memref<i64>
  %size = arith.index_cast %given : i64 to index
  nn.bind_dim %size symbol rows
  %part = memref.subview %a[0] [%size] [1] : memref<8xf32> to memref<?xf32, strided<[1]>>
  %ones = nn.constant 1.0 : tensor<?xf32, #nn.indices<[rows]>>
  bufferization.materialize_in_destination %ones in writable %part : (tensor<?xf32, #nn.indices<[rows]>>, memref<?xf32, strided<[1]>>) -> ()
  return
}

// CHECK-LABEL: @a_graph_stays
// CHECK-NEXT: nn.tanh
func.func @a_graph_stays(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = nn.tanh %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
