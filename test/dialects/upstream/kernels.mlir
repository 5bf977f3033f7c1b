// RUN: lamina-opt %s | filecheck %s

// CHECK: linalg.matmul ins(%x, %w :
// CHECK: math.tanh %sum : tensor<16x64xf32>
// CHECK: linalg.conv_2d ins(%image, %taps :

func.func @layer(%x: tensor<16x32xf32>, %w: tensor<32x64xf32>, %bias: tensor<64xf32>) -> tensor<16x64xf32> {
  %empty = tensor.empty() : tensor<16x64xf32>
  %start = linalg.broadcast ins(%bias : tensor<64xf32>) outs(%empty : tensor<16x64xf32>) dimensions = [0]
  %sum = linalg.matmul ins(%x, %w : tensor<16x32xf32>, tensor<32x64xf32>) outs(%start : tensor<16x64xf32>) -> tensor<16x64xf32>
  %y = math.tanh %sum : tensor<16x64xf32>
  %top = tensor.extract_slice %y[0, 0] [8, 64] [2, 1] : tensor<16x64xf32> to tensor<8x64xf32>
  %r = tensor.insert_slice %top into %sum[4, 0] [8, 64] [1, 1] : tensor<8x64xf32> into tensor<16x64xf32>
  return %r : tensor<16x64xf32>
}
func.func @blur(%image: memref<?x?xf32>, %taps: memref<3x3xf32>, %out: memref<?x?xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%out : memref<?x?xf32>)
  linalg.conv_2d ins(%image, %taps : memref<?x?xf32>, memref<3x3xf32>) outs(%out : memref<?x?xf32>)
  return
}
func.func @row_sums(%a: memref<100x100xf32>, %sums: memref<100xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 100 {
    %sum = affine.for %j = 0 to 100 iter_args(%total = %zero) -> f32 {
      %x = affine.load %a[%i, %j] : memref<100x100xf32>
      %next = arith.addf %total, %x : f32
      affine.yield %next : f32
    }
    affine.store %sum, %sums[%i] : memref<100xf32>
  }
  return
}
