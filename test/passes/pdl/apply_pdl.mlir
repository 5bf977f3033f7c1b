// RUN: lamina-opt %s -p 'apply-pdl{pdl-file=%S/../../../examples/exp_product.pdl}' | filecheck %s
// RUN: lamina-opt %S/../../../examples/exp_product.pdl --convert-pdl-to-pdl-interp -o %t
// RUN: lamina-opt %s --apply-pdl-interp='pdl-interp-file=%t' | filecheck %s
// RUN: cat %s %S/../../../examples/exp_product.pdl | lamina-opt --apply-pdl | filecheck %s
// RUN: not lamina-opt %s --apply-pdl='pdl-file=%S/../../../examples/factor.pdl' 2>&1 | filecheck %s --check-prefix=LOOP
// RUN: not lamina-opt %s --apply-pdl='pdl-file=no/such.pdl' 2>&1 | filecheck %s --check-prefix=FILE
// RUN: not lamina-opt %s --apply-pdl 2>&1 | filecheck %s --check-prefix=NONE

// LOOP: nn.mul: the pattern @commute ({{.*}}factor.pdl:2:1) matches its own output
// FILE: error: no/such.pdl: cannot read the patterns
// NONE: error: the module has no pdl.pattern

// CHECK-LABEL: @only_two_exponentials_merge
// CHECK-NEXT: %[[SUM:.*]] = nn.add %a, %b {{.*}} loc("product")
// CHECK-NEXT: %[[EXP:.*]] = nn.exp %[[SUM]] {{.*}} loc("product")
// CHECK-NEXT: nn.mul %[[EXP]], %b
func.func @only_two_exponentials_merge(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %x = nn.exp %a : tensor<4xf32>
  %y = nn.exp %b : tensor<4xf32>
  %z = nn.mul %x, %y : tensor<4xf32> loc("product")
  %w = nn.mul %z, %b : tensor<4xf32>
  func.return %w : tensor<4xf32>
}
