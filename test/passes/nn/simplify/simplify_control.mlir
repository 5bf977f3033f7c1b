// RUN: lamina-opt %s -p nn-simplify-control | filecheck %s --check-prefixes=CHECK,WEIGHTS
// RUN: lamina-opt %s -p 'nn-simplify-control{weights=false}' | filecheck %s --check-prefixes=CHECK,PLAIN

// CHECK-LABEL: @unused_states_rows_and_stacks_go
// CHECK-NEXT: nn.loop count 5 backward carry (%a = %x, %b = %x) {
// CHECK-NEXT:   %sum = nn.add %a, %b
// CHECK-NEXT:   nn.yield %sum, %a
// CHECK-NEXT: } : tensor<3xf32>, tensor<3xf32>
func.func @unused_states_rows_and_stacks_go(%x: tensor<3xf32>, %xs: tensor<5x3xf32>) -> tensor<3xf32> {
  %0, %1, %2, %3 = nn.loop count 5 backward carry (%dead = %x, %a = %x, %b = %x) scan (%row = %xs) {
    %sum = nn.add %a, %b : tensor<3xf32>
    %product = nn.mul %dead, %row : tensor<3xf32>
    nn.yield %product, %sum, %a, %product
  } : tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<5x3xf32>
  func.return %1 : tensor<3xf32>
}

// CHECK-LABEL: @an_unchanged_state_is_read_but_a_condition_stays
// CHECK-NEXT: %exp = nn.exp %y
// CHECK-NEXT: nn.loop count 5 conditional carry (%going = %c, %a = %x) read (%[[EXP:.*]] = %exp) {
// CHECK-NEXT:   nn.add %a, %[[EXP]]
// CHECK:      func.return %{{.*}}, %y
func.func @an_unchanged_state_is_read_but_a_condition_stays(%c: tensor<i1>, %x: tensor<3xf32>, %y: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %0, %1, %2 = nn.loop count 5 conditional carry (%going = %c, %a = %x, %same = %y) {
    %exp = nn.exp %same : tensor<3xf32>
    %sum = nn.add %a, %exp : tensor<3xf32>
    nn.yield %going, %sum, %same
  } : tensor<i1>, tensor<3xf32>, tensor<3xf32>
  func.return %1, %2 : tensor<3xf32>, tensor<3xf32>
}

// CHECK-LABEL: @a_loop_that_changes_nothing_goes
// CHECK-NEXT: func.return %x
func.func @a_loop_that_changes_nothing_goes(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = nn.loop count 5 carry (%a = %x) {
    nn.yield %a
  } : tensor<3xf32>
  func.return %0 : tensor<3xf32>
}

// CHECK-LABEL: @a_gather_may_fail_and_so_stays
// CHECK-NEXT: nn.loop count n
// CHECK-NEXT:   nn.gather
func.func @a_gather_may_fail_and_so_stays(%x: tensor<f32>, %table: tensor<?xf32, #nn.indices<[n]>>, %at: tensor<i64>) -> tensor<f32> {
  %0 = nn.loop count n carry (%a = %x) read (%t = %table, %i = %at) {
    %picked = nn.gather %t, %i axis 0 : tensor<f32>
    %sum = nn.add %a, %picked : tensor<f32>
    nn.yield %sum
  } : tensor<f32>
  func.return %0 : tensor<f32>
}

// CHECK-LABEL: @a_formula_with_an_index_from_data_stays_too
// CHECK-NEXT: %first = te.compute
// CHECK:      nn.loop count n
// CHECK-NEXT:   %picked = te.compute
func.func @a_formula_with_an_index_from_data_stays_too(%x: tensor<f32>, %table: tensor<?xf32, #nn.indices<[n]>>, %ats: tensor<3xi64>) -> tensor<f32> {
  %0 = nn.loop count n carry (%a = %x) read (%t = %table, %is = %ats) {
    %first = te.compute (%all = %is) {
      %at = te.load %all[0] : i64
      te.yield %at
    } : tensor<i64>
    %picked = te.compute (%source = %t, %index = %first) {
      %at = te.load %index[] : i64
      %element = te.load %source[%at] : f32
      te.yield %element
    } : tensor<f32>
    %sum = nn.add %a, %picked : tensor<f32>
    nn.yield %sum
  } : tensor<f32>
  func.return %0 : tensor<f32>
}

// CHECK-LABEL: @rows_are_multiplied_at_once_and_states_are_not
// CHECK:      nn.matmul %{{.*}}, %w : tensor<10x3xf32>
// CHECK-NEXT: %[[ROWS:.*]] = nn.reshape %{{.*}} : tensor<5x2x3xf32>
// CHECK-NEXT: nn.loop count 5 carry (%h = %x) scan (%[[ROW:.*]] = %[[ROWS]]) read (%[[R:.*]] = %r) {
// CHECK-NEXT:   %recurred = nn.matmul %h, %[[R]]
// CHECK-NEXT:   nn.add %[[ROW]], %recurred
func.func @rows_are_multiplied_at_once_and_states_are_not(%x: tensor<2x3xf32>, %xs: tensor<5x2x7xf32>, %w: tensor<7x3xf32>, %r: tensor<3x3xf32>) -> tensor<2x3xf32> {
  %0 = nn.loop count 5 carry (%h = %x) scan (%row = %xs) read (%a = %w, %b = %r) {
    %projected = nn.matmul %row, %a : tensor<2x3xf32>
    %recurred = nn.matmul %h, %b : tensor<2x3xf32>
    %sum = nn.add %projected, %recurred : tensor<2x3xf32>
    nn.yield %sum
  } : tensor<2x3xf32>
  func.return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @a_row_times_a_state_stays
// CHECK-NEXT: nn.loop
// CHECK-NEXT:   nn.matmul %row, %h
func.func @a_row_times_a_state_stays(%x: tensor<3x3xf32>, %xs: tensor<5x3x3xf32>) -> tensor<3x3xf32> {
  %0 = nn.loop count 5 carry (%h = %x) scan (%row = %xs) {
    %product = nn.matmul %row, %h : tensor<3x3xf32>
    nn.yield %product
  } : tensor<3x3xf32>
  func.return %0 : tensor<3x3xf32>
}

// CHECK-LABEL: @weights_and_broadcasts_move_in
// WEIGHTS-NEXT: nn.loop count 5 carry (%a = %x) read (%{{.*}} = %bias) {
// WEIGHTS-NEXT:   nn.constant
// WEIGHTS-NEXT:   nn.exp
// PLAIN-NEXT:   nn.constant
// PLAIN-NEXT:   nn.exp
// PLAIN-NEXT:   nn.loop
// CHECK-NEXT:     nn.broadcast
func.func @weights_and_broadcasts_move_in(%x: tensor<2x3xf32>, %bias: tensor<3xf32>) -> tensor<2x3xf32> {
  %weight = nn.constant [1.0, 2.0, 3.0, 4.0, 5.0, 6.0] : tensor<2x3xf32>
  %exp = nn.exp %weight : tensor<2x3xf32>
  %wide = nn.broadcast %bias axes [1] : tensor<2x3xf32>
  %0 = nn.loop count 5 carry (%a = %x) read (%w = %exp, %b = %wide) {
    %product = nn.mul %a, %w : tensor<2x3xf32>
    %sum = nn.add %product, %b : tensor<2x3xf32>
    nn.yield %sum
  } : tensor<2x3xf32>
  func.return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @a_branch_keeps_its_work_and_loses_unused_results
// CHECK-NEXT: nn.if %c then (%[[X:.*]] = %x) {
// CHECK-NEXT:   nn.exp %[[X]]
// CHECK-NEXT:   nn.yield
// CHECK-NEXT: } else () {
// CHECK-NEXT:   nn.constant 1.0
// CHECK-NEXT:   nn.yield
// CHECK-NEXT: } : tensor<3xf32>{{$}}
func.func @a_branch_keeps_its_work_and_loses_unused_results(%c: tensor<i1>, %x: tensor<3xf32>) -> tensor<3xf32> {
  %one = nn.constant 1.0 : tensor<3xf32>
  %0, %1 = nn.if %c then (%a = %x) {
    %exp = nn.exp %a : tensor<3xf32>
    %log = nn.log %a : tensor<3xf32>
    nn.yield %log, %exp
  } else (%a = %x, %b = %one) {
    nn.yield %a, %b
  } : tensor<3xf32>, tensor<3xf32>
  func.return %1 : tensor<3xf32>
}
