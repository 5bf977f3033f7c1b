// RUN: lamina-opt %s -p 'nn-add-all-reduce{bucket_bytes=40}' | filecheck %s

// CHECK:      %b = nn.sin
// CHECK-NEXT: %[[A:.*]], %[[B:.*]] = nn.all_reduce %a, %b
// CHECK-NEXT: %c = nn.cos
// A transpose comes after the average.
// CHECK-NEXT: %[[C:.*]] = nn.all_reduce %c
// CHECK-NEXT: %[[T:.*]] = nn.transpose %[[C]]
// An output that is no gradient stays the rank's own.
// CHECK-NEXT: func.return %a, %[[T]], %[[B]], %[[A]]
func.func @main(%x: tensor<2x3xf32>) -> (
    tensor<2x3xf32> {nn.name = "loss"}, tensor<3x2xf32> {nn.name = "c.grad"},
    tensor<2x3xf32> {nn.name = "b.grad"}, tensor<2x3xf32> {nn.name = "a.grad"}) {
  %a = nn.exp %x : tensor<2x3xf32>
  %b = nn.sin %x : tensor<2x3xf32>
  %c = nn.cos %x : tensor<2x3xf32>
  %t = nn.transpose %c perm [1, 0] : tensor<3x2xf32>
  func.return %a, %t, %b, %a : tensor<2x3xf32>, tensor<3x2xf32>, tensor<2x3xf32>, tensor<2x3xf32>
}
