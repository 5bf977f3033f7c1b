// RUN: lamina-opt %s | filecheck %s

// CHECK: tensor.empty(%n) {note = "empty"}
// CHECK: tensor.generate %n {
// CHECK: tensor.rank %t

func.func @tensors(%t: tensor<4x?xf32>, %n: index, %x: f32, %sizes: tensor<1xindex>) {
  %empty = tensor.empty(%n) {note = "empty"} : tensor<?xf32>
  %made = tensor.generate %n {
  ^bb0(%i: index, %j: index):
    %y = tensor.extract %t[%i, %j] : tensor<4x?xf32>
    tensor.yield %y : f32
  } {note = "generate"} : tensor<4x?xf32>
  %rank = tensor.rank %t : tensor<4x?xf32>
  %size = tensor.dim %t, %n : tensor<4x?xf32>
  %changed = tensor.insert %x into %empty[%n] : tensor<?xf32>
  %pair = tensor.from_elements %x, %x : tensor<1x2xf32>
  %splat = tensor.splat %x[%n] : tensor<?xf32>
  %known = tensor.cast %t : tensor<4x?xf32> to tensor<4x8xf32>
  %flat = tensor.reshape %t(%sizes) {note = "reshape"} : (tensor<4x?xf32>, tensor<1xindex>) -> tensor<?xf32>
  %row = tensor.extract_slice %t[1, 0] [1, %n] [1, 2] : tensor<4x?xf32> to tensor<?xf32>
  %back = tensor.insert_slice %row into %t[%n, 0] [1, %n] [1, 1] : tensor<?xf32> into tensor<4x?xf32>
  %padded = tensor.pad %t low[1, %n] high[0, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %x : f32
  } : tensor<4x?xf32> to tensor<5x16xf32>
  %merged = tensor.collapse_shape %t [[0, 1]] : tensor<4x?xf32> into tensor<?xf32>
  %split = tensor.expand_shape %merged [[0, 1]] output_shape [%n, 2] : tensor<?xf32> into tensor<?x2xf32>
  %joined = tensor.concat dim(0) %t, %t : (tensor<4x?xf32>, tensor<4x?xf32>) -> tensor<8x?xf32>
  return
}
