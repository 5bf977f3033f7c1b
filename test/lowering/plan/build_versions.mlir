// RUN: lamina-opt %s -p 'nn-fuse,nn-multiversion{for_gpu=true},nn-to-te,plan-build' | filecheck %s
// RUN: lamina-opt %s -p nn-fuse,nn-multiversion,nn-to-te,plan-build | filecheck %s --check-prefix=FLAG

// CHECK-LABEL: @extents_choose_with_no_flag
// CHECK-NOT:   plan.launch
// CHECK:       plan.loop {{.*}} count max(0, min(-n + 2, n)) {
// CHECK:       plan.launch
// CHECK:       plan.loop {{.*}} count -max(0, min(-n + 2, n)) + 1 {
// CHECK-NEXT:  plan.launch

// FLAG:        plan.if
!queries = tensor<2x?x8xf32, #nn.indices<[n]>>
!keys = tensor<2x?x8xf32, #nn.indices<[total]>>
func.func @extents_choose_with_no_flag(%q: !queries, %k: !keys) -> !queries {
  %y = nn.attention %q, %k, %k scale 0.5 : f64 : !queries
  func.return %y : !queries
}
