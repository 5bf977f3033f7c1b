// RUN: lamina-opt %s --eqsat-create-eclasses --apply-eqsat-pdl='pdl-file=%S/../../../examples/factor.pdl' | lamina-opt --eqsat-add-costs='default=1' --eqsat-extract | filecheck %s
// RUN: lamina-opt %S/../../../examples/factor.pdl --convert-pdl-to-pdl-interp --convert-pdl-interp-to-eqsat-pdl-interp -o %t
// RUN: lamina-opt %s -p 'eqsat-create-eclasses,apply-eqsat-pdl-interp{pdl-interp-file=%t},eqsat-add-costs{default=1},eqsat-extract' | filecheck %s
// RUN: not lamina-opt %s --apply-eqsat-pdl='pdl-file=%S/../../../examples/factor.pdl' 2>&1 | filecheck %s --check-prefix=EARLY

// EARLY: error: the module has no e-classes: run eqsat-create-eclasses first

// CHECK-LABEL: @factors_on_either_side
// CHECK-NEXT: %e = nn.exp %a {{.*}} loc("exp")
// CHECK-NEXT: %[[SUM:.*]] = nn.add %b, %c {{.*}} loc("sum")
// CHECK-NEXT: %[[PRODUCT:.*]] = nn.mul {{.*}} loc("sum")
// CHECK-NEXT: %w = nn.sub %[[PRODUCT]], %a
// CHECK-NEXT: return %w
func.func @factors_on_either_side(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>) -> tensor<4xf32> {
  %e = nn.exp %a : tensor<4xf32> loc("exp")
  %x = nn.mul %b, %e : tensor<4xf32>
  %y = nn.mul %e, %c : tensor<4xf32>
  %z = nn.add %x, %y : tensor<4xf32> loc("sum")
  %w = nn.sub %z, %a : tensor<4xf32>
  func.return %w : tensor<4xf32>
}
