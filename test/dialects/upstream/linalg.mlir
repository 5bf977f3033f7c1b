// RUN: lamina-opt %s | filecheck %s

// CHECK: iterator_types = ["parallel", "reduction"], doc = "rows"}
// CHECK: linalg.map { arith.subf {fastmath = #arith.fastmath<fast>} }
// CHECK: linalg.reduce { arith.subf }
// CHECK: dimensions = [1] (%in_2: f32, %total: f32) {
// CHECK: linalg.fill ins(%x : f64) outs(%a : memref<?x4xf32>)

#same = affine_map<(i, j) -> (i, j)>
#rows = {indexing_maps = [#same, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"], doc = "rows"}
!matrix = tensor<4x4xf32>
func.func @tensors(%a: !matrix, %b: tensor<4x4xi8>, %v: tensor<4xf32>, %x: tensor<1x5x5x1xf32>, %w: tensor<1x2x2x1xf32>) {
  %both:2 = linalg.generic #rows ins(%a : !matrix) outs(%v, %v : tensor<4xf32>, tensor<4xf32>) attrs = {note = "generic"} {
  ^bb0(%in: f32, %p: f32, %q: f32):
    %j = linalg.index 1 : index
    linalg.yield %in, %q : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)
  %product = linalg.matmul ins(%b, %b : tensor<4x4xi8>, tensor<4x4xi8>) outs(%a : !matrix) -> !matrix
  %own = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>] {cast = #linalg.type_fn<cast_unsigned>} ins(%b, %b : tensor<4x4xi8>, tensor<4x4xi8>) outs(%a : !matrix) -> !matrix
  %contracted = linalg.contract indexing_maps = [#same, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>] ins(%a, %v : !matrix, tensor<4xf32>) outs(%v : tensor<4xf32>) -> tensor<4xf32>
  %short = linalg.map { arith.subf {fastmath = #arith.fastmath<fast>} } ins(%a, %a : !matrix, !matrix) outs(%a : !matrix) {note = "map"}
  %long = linalg.map ins(%a : !matrix) outs(%a : !matrix) (%in: f32) {
    %square = arith.mulf %in, %in : f32
    linalg.yield %square : f32
  }
  %sums = linalg.reduce { arith.subf } ins(%a : !matrix) outs(%v : tensor<4xf32>) dimensions = [0]
  %swapped = linalg.reduce ins(%a : !matrix) outs(%v : tensor<4xf32>) dimensions = [1] (%in: f32, %total: f32) {
    %next = arith.subf %in, %total : f32
    linalg.yield %next : f32
  }
  %turned = linalg.transpose ins(%a : !matrix) outs(%a : !matrix) permutation = [1, 0] {note = "transpose"}
  %wide = linalg.broadcast ins(%v : tensor<4xf32>) outs(%a : !matrix) dimensions = [0]
  %weights = linalg.softmax dimension(1) ins(%a : !matrix) outs(%a : !matrix) -> !matrix
  %larger = linalg.elementwise kind=#linalg.elementwise_kind<max_signed> indexing_maps = [#same, affine_map<(i, j) -> (j)>, #same] ins(%a, %v : !matrix, tensor<4xf32>) outs(%a : !matrix) -> !matrix
  %inverse = linalg.reciprocal {note = "named"} ins(%a : !matrix) outs(%a : !matrix) -> !matrix
  %filtered = linalg.conv_2d_nhwc_fhwc {strides = dense<2> : tensor<2xi64>} ins(%x, %w : tensor<1x5x5x1xf32>, tensor<1x2x2x1xf32>) outs(%w : tensor<1x2x2x1xf32>) -> tensor<1x2x2x1xf32>
  return
}
func.func @buffers(%a: memref<?x4xf32>, %b: memref<?x4xf16>, %v: memref<4xf32>, %x: f64) {
  linalg.fill ins(%x : f64) outs(%a : memref<?x4xf32>)
  linalg.copy ins(%b : memref<?x4xf16>) outs(%a : memref<?x4xf32>)
  linalg.reduce { arith.addf } ins(%a : memref<?x4xf32>) outs(%v : memref<4xf32>) dimensions = [0]
  return
}
