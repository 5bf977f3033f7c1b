// RUN: lamina-opt %s -p nn-fuse,nn-to-routines | filecheck %s
// RUN: lamina-opt %s -p lamina-loops | filecheck %s --check-prefix=LOOPS
// RUN: lamina-opt %s -p 'nn-decompose{sequential=true},nn-to-routines' | filecheck %s --check-prefix=PARALLEL

// CHECK:      plan.routine @scan(%[[X:.*]]: tensor<3x5xf32>) {
// CHECK-NEXT:   nn.scan %[[X]] kind "add" axis 1
// CHECK:      plan.routine @scan_1(
// CHECK-NEXT:   kind "add" axis 0
// CHECK:      plan.routine @argsort(
// CHECK-LABEL: @equal_operations_share_a_routine_and_none_is_fused
// CHECK-NEXT: plan.call %x callee @scan :
// CHECK-NEXT: nn.group
// CHECK:      plan.call %{{.*}} callee @scan :
// CHECK-NEXT: plan.call %{{.*}} callee @scan_1 :
// CHECK-NEXT: plan.call %{{.*}} callee @argsort :
// LOOPS:      simd.kernel @scan(
// LOOPS:      simd.kernel @argsort(
// LOOPS:      plan.launch @argsort(
// PARALLEL-NOT: plan.
// PARALLEL:     func.return
func.func @equal_operations_share_a_routine_and_none_is_fused(%x: tensor<3x5xf32>) -> tensor<3x2xi64> {
  %a = nn.scan %x kind "add" axis 1 : tensor<3x5xf32>
  %b = nn.neg %a : tensor<3x5xf32>
  %c = nn.scan %b kind "add" axis 1 : tensor<3x5xf32>
  %d = nn.scan %c kind "add" axis 0 : tensor<3x5xf32>
  %e = nn.argsort %d axis 1 order "descending" : tensor<3x2xi64>
  func.return %e : tensor<3x2xi64>
}
