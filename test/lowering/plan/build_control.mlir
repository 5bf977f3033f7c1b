// RUN: lamina-opt %s -p 'plan-build{fold_constants=true}' | filecheck %s

te.kernel @add(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  %y = te.stage {
    %p = te.load %a[i0] : f32
    %q = te.load %b[i0] : f32
    %s = nn.add %p, %q : f32
    te.yield %s
  } : tensor<4xf32>
  te.yield %y
}

// CHECK-LABEL: @a_state_alternates_between_two_rows
// CHECK:      %[[RING:.*]] = plan.alloc : !plan.buffer<f32[2, 4]>
// CHECK:      plan.copy
// CHECK:      %[[DONE:.*]] = plan.loop %[[STEP:.*]] count 5 {
// CHECK-NEXT:   %[[OLD:.*]] = plan.slot %[[RING]], %[[STEP]] :
// CHECK-NEXT:   %[[NEW:.*]] = plan.slot %[[RING]], %[[STEP]] start 1 :
// CHECK-NEXT:   plan.launch @add(%[[OLD]], %[[OLD]]) into (%[[NEW]])
// CHECK-NEXT: } : index
// CHECK-NEXT: plan.slot %[[RING]], %[[DONE]] :
func.func @a_state_alternates_between_two_rows(%x: tensor<4xf32>) -> tensor<4xf32> {
  %last = nn.loop count 5 carry (%a = %x) {
    %twice = te.call @add(%a, %a) : tensor<4xf32>
    nn.yield %twice
  } : tensor<4xf32>
  func.return %last : tensor<4xf32>
}

// CHECK-LABEL: @a_stacked_state_has_a_row_for_each_step
// CHECK:      %[[ROWS:.*]] = plan.alloc : !plan.buffer<f32[6, 4]>
// CHECK-NEXT: plan.view %[[ROWS]] offset 80 : !plan.buffer<f32[4]>
// CHECK:      plan.view %[[ROWS]] : !plan.buffer<f32[5, 4]>
// CHECK-NEXT: plan.loop %[[STEP:.*]] count 5 {
// CHECK-NEXT:   plan.slot %[[ROWS]], %[[STEP]] start 5 stride -1
// CHECK-NEXT:   plan.slot %{{.*}}, %[[STEP]] start 4 stride -1
// CHECK-NEXT:   plan.slot %[[ROWS]], %[[STEP]] start 4 stride -1
// CHECK-NEXT:   plan.launch
// CHECK-NEXT: }
func.func @a_stacked_state_has_a_row_for_each_step(%x: tensor<4xf32>, %xs: tensor<5x4xf32>) -> tensor<5x4xf32> {
  %last, %all = nn.loop count 5 backward carry (%a = %x) scan (%row = %xs) {
    %sum = te.call @add(%a, %row) : tensor<4xf32>
    nn.yield %sum, %sum
  } : tensor<4xf32>, tensor<5x4xf32>
  func.return %all : tensor<5x4xf32>
}

// CHECK-LABEL: @a_row_of_a_constant_is_not_constant
// CHECK:      %[[OUT:.*]] = plan.output
// CHECK-NEXT: plan.loop
// CHECK-NEXT:   plan.slot
// CHECK-NEXT:   %[[ROW:.*]] = plan.slot %[[OUT]]
// CHECK-NEXT:   plan.launch @add({{.*}}) into (%[[ROW]])
func.func @a_row_of_a_constant_is_not_constant() -> tensor<2x4xf32> {
  %xs = nn.constant [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0] : tensor<2x4xf32>
  %all = nn.loop count 2 scan (%row = %xs) {
    %twice = te.call @add(%row, %row) : tensor<4xf32>
    nn.yield %twice
  } : tensor<2x4xf32>
  func.return %all : tensor<2x4xf32>
}

// CHECK-LABEL: @a_condition_is_tested_before_each_step
// CHECK:      plan.loop %{{[0-9]+}} {
// CHECK-NEXT:   %[[GOING:.*]] = plan.slot
// CHECK-NEXT:   plan.break_unless %[[GOING]]
func.func @a_condition_is_tested_before_each_step(%c: tensor<i1>) -> tensor<i1> {
  %last = nn.loop conditional carry (%going = %c) {
    %no = nn.constant false : tensor<i1>
    nn.yield %no
  } : tensor<i1>
  func.return %last : tensor<i1>
}

// CHECK-LABEL: @both_branches_write_the_result
// CHECK:      %[[OUT:.*]] = plan.output
// CHECK:      plan.if %{{.*}} {
// CHECK-NEXT:   plan.launch @add({{.*}}) into (%[[OUT]])
// CHECK-NEXT: } else {
// CHECK-NEXT:   plan.copy %{{.*}}, %[[OUT]]
// CHECK-NEXT: }
// CHECK-NEXT: plan.result %[[OUT]]
func.func @both_branches_write_the_result(%c: tensor<i1>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %y = nn.if %c then (%a = %x) {
    %twice = te.call @add(%a, %a) : tensor<4xf32>
    nn.yield %twice
  } else (%a = %x) {
    nn.yield %a
  } : tensor<4xf32>
  func.return %y : tensor<4xf32>
}
