// RUN: lamina-opt %s --eqsat-create-eclasses --apply-eqsat-pdl='pdl-file=%S/factor.pdl' --eqsat-add-costs='default=1' --eqsat-extract | filecheck %s

// CHECK-LABEL: @common_factor
// CHECK-NEXT: %[[SUM:.*]] = nn.add %b, %c {{.*}} loc("sum")
// CHECK-NEXT: nn.mul %a, %[[SUM]] {{.*}} loc("sum")
// CHECK-NEXT: return
func.func @common_factor(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>) -> tensor<4xf32> {
  %x = nn.mul %a, %b : tensor<4xf32>
  %y = nn.mul %c, %a : tensor<4xf32>
  %z = nn.add %x, %y : tensor<4xf32> loc("sum")
  func.return %z : tensor<4xf32>
}

// CHECK-LABEL: @no_common_factor
// CHECK-COUNT-2: nn.mul
// CHECK-NEXT: nn.add
func.func @no_common_factor(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>) -> tensor<4xf32> {
  %x = nn.mul %a, %b : tensor<4xf32>
  %y = nn.mul %c, %c : tensor<4xf32>
  %z = nn.add %x, %y : tensor<4xf32>
  func.return %z : tensor<4xf32>
}
