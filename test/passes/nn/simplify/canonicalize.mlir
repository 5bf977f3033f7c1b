// The patterns themselves are tested in patterns/.
// RUN: lamina-opt %s -p nn-canonicalize | filecheck %s --check-prefixes CHECK,FOLDED
// RUN: lamina-opt %s -p 'nn-canonicalize{fold_reshapes=false}' | filecheck %s --check-prefixes CHECK,KEPT

// CHECK-LABEL: @reshapes_compose_on_request
// FOLDED-NEXT: nn.reshape %x : tensor<5x6xf32>
// KEPT-NEXT: nn.reshape %x : tensor<30xf32>
// KEPT-NEXT: nn.reshape %a : tensor<5x6xf32>
// CHECK-NEXT: func.return
func.func @reshapes_compose_on_request(%x: tensor<2x3x5xf32>) -> tensor<5x6xf32> {
  %a = nn.reshape %x : tensor<30xf32>
  %b = nn.reshape %a : tensor<5x6xf32>
  func.return %b : tensor<5x6xf32>
}

// CHECK-LABEL: @dead_code_goes_and_locations_stay
// CHECK-NEXT: nn.mul %x, %x : tensor<3xf32> loc("/block/Pow")
// CHECK-NEXT: func.return
func.func @dead_code_goes_and_locations_stay(%x: tensor<3xf32>) -> tensor<3xf32> {
  %dead = nn.exp %x : tensor<3xf32>
  %also_dead = nn.neg %dead : tensor<3xf32>
  %two = nn.constant 2.0 : tensor<3xf32>
  %a = nn.pow %x, %two : tensor<3xf32> loc("/block/Pow")
  func.return %a : tensor<3xf32>
}

// CHECK-LABEL: @an_input_keeps_its_name
// CHECK-SAME: (%0: tensor<3xf32>)
func.func @an_input_keeps_its_name(%0: tensor<3xf32>) -> tensor<3xf32> {
  %named = nn.reshape %0 : tensor<3xf32>
  func.return %named : tensor<3xf32>
}

// CHECK-LABEL: @an_operation_with_effects_stays
// CHECK-NEXT: nn.exp
// CHECK-NEXT: "test.op"
func.func @an_operation_with_effects_stays(%x: tensor<3xf32>) {
  %a = nn.exp %x : tensor<3xf32>
  %unused = "test.op"(%a) : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}
