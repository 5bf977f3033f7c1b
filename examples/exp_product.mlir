// RUN: lamina-opt %s --apply-pdl='pdl-file=%S/exp_product.pdl' | filecheck %s

// CHECK-LABEL: @product_of_exponentials
// CHECK-NEXT: %[[SUM:.*]] = nn.add %a, %b {{.*}} loc("product")
// CHECK-NEXT: nn.exp %[[SUM]] {{.*}} loc("product")
// CHECK-NEXT: return
func.func @product_of_exponentials(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %x = nn.exp %a : tensor<4xf32>
  %y = nn.exp %b : tensor<4xf32>
  %z = nn.mul %x, %y : tensor<4xf32> loc("product")
  func.return %z : tensor<4xf32>
}

// CHECK-LABEL: @one_exponential_stays
// CHECK: nn.mul %x, %b
func.func @one_exponential_stays(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %x = nn.exp %a : tensor<4xf32>
  %z = nn.mul %x, %b : tensor<4xf32>
  func.return %z : tensor<4xf32>
}
