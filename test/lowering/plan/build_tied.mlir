// RUN: lamina-opt %s -p cse,plan-build,plan-assign-streams | filecheck %s

func.func private @update(%a: memref<4xf32>) attributes {plan.kernel} {
  return
}
func.func private @add(%x: memref<4xf32>, %a: memref<4xf32>) attributes {plan.kernel} {
  return
}

// CHECK-LABEL: @a_chain_is_copied_once
// CHECK-NEXT: %[[IN:.*]] = plan.bind %x
// CHECK-NEXT: %[[OUT:.*]] = plan.output
// CHECK-NEXT: plan.copy %[[IN]], %[[OUT]]
// CHECK-NEXT: plan.launch @update() into (%[[OUT]])
// CHECK-NEXT: plan.launch @update() into (%[[OUT]])
// CHECK-NEXT: plan.result %[[OUT]]
func.func @a_chain_is_copied_once(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = plan.call %x callee @update tied 1 : tensor<4xf32>
  %b = plan.call %a callee @update tied 1 : tensor<4xf32>
  return %b : tensor<4xf32>
}

// CHECK-LABEL: @an_operand_that_is_also_read_is_copied
// CHECK: plan.launch @update() into (%[[A:.*]])
// CHECK-NEXT: %[[OUT:.*]] = plan.output
// CHECK-NEXT: plan.copy %[[A]], %[[OUT]]
// CHECK-NEXT: plan.launch @add(%[[A]]) into (%[[OUT]])
func.func @an_operand_that_is_also_read_is_copied(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = plan.call %x callee @update tied 1 : tensor<4xf32>
  %b = plan.call %a, %a callee @add tied 1 : tensor<4xf32>
  return %b : tensor<4xf32>
}

// CHECK-LABEL: @calls_without_results_stay_in_order
// CHECK-NEXT: %[[IN:.*]] = plan.bind %x
// CHECK-NEXT: plan.launch @update(%[[IN]]) into (){{$}}
// CHECK-NEXT: plan.launch @update(%[[IN]]) into (){{$}}
func.func @calls_without_results_stay_in_order(%x: tensor<4xf32>) {
  plan.call %x callee @update
  plan.call %x callee @update
  return
}
