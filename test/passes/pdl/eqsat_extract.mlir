// RUN: lamina-opt %s --eqsat-add-costs='default=1' --eqsat-extract | filecheck %s
// RUN: lamina-opt %s --eqsat-extract | filecheck %s --check-prefix=UNCHOSEN

// CHECK-LABEL: @cycle_goes_and_definitions_come_first
// CHECK-NEXT: %e = nn.exp %a : tensor<4xf32>
// CHECK-NEXT: %t = nn.tanh %e : tensor<4xf32>
// CHECK-NEXT: return %t
// UNCHOSEN: equivalence.class %e, %twice
func.func @cycle_goes_and_definitions_come_first(%a: tensor<4xf32>) -> tensor<4xf32> {
  %t = "nn.tanh"(%E) : (tensor<4xf32>) -> tensor<4xf32>
  %T = equivalence.class %t : tensor<4xf32>
  %once = "nn.neg"(%E) : (tensor<4xf32>) -> tensor<4xf32>
  %N = equivalence.class %once : tensor<4xf32>
  %twice = nn.neg %N : tensor<4xf32>
  %e = nn.exp %a : tensor<4xf32>
  %E = equivalence.class %e, %twice : tensor<4xf32>
  func.return %T : tensor<4xf32>
}
