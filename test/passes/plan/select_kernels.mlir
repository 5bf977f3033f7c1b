// RUN: lamina-opt %s --load %S/narrow_softmax.py -p plan-select-kernels,plan-select-kernels | filecheck %s

// CHECK:      plan.hand_written @hand_written0(%[[X:.*]]: tensor<2x3xf32>) {
// CHECK-NEXT:   %[[Y:.*]] = nn.softmax %[[X]] {{.*}} loc("scores")
// CHECK-NEXT:   nn.yield %[[Y]]
// CHECK-LABEL: @a_match_is_outlined
// CHECK-NEXT: %y = plan.call %x callee @hand_written0 : tensor<2x3xf32> loc("scores")
func.func @a_match_is_outlined(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = nn.softmax %x axis 1 : tensor<2x3xf32> loc("scores")
  func.return %y : tensor<2x3xf32>
}

// CHECK-NOT: plan.
func.func @another_operation_type_or_shape_stays(
    %x: tensor<2x3xf32>, %double: tensor<2x3xf64>, %wide: tensor<2x5xf32>) {
  %a = nn.tanh %x : tensor<2x3xf32>
  %b = nn.softmax %double axis 1 : tensor<2x3xf64>
  %c = nn.softmax %wide axis 1 : tensor<2x5xf32>
  func.return
}
