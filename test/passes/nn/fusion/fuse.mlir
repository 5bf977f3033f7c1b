// RUN: lamina-opt %s -p nn-fuse | filecheck %s

// CHECK-LABEL: @product_takes_its_epilogue
// CHECK-NEXT: nn.group
// CHECK-NEXT: nn.matmul
// CHECK-NEXT: nn.broadcast
// CHECK-NEXT: nn.add
// CHECK-NEXT: nn.gelu
// CHECK-NOT: nn.group
func.func @product_takes_its_epilogue(%x: tensor<5x7xf32>, %w: tensor<7x3xf32>, %b: tensor<3xf32>) -> tensor<5x3xf32> {
  %m = nn.matmul %x, %w : tensor<5x3xf32>
  %wide = nn.broadcast %b axes [1] : tensor<5x3xf32>
  %a = nn.add %m, %wide : tensor<5x3xf32>
  %y = nn.gelu %a approximate "none" : tensor<5x3xf32>
  func.return %y : tensor<5x3xf32>
}

// CHECK-LABEL: @operand_of_a_weight_product_stays_outside
// CHECK: nn.exp
// CHECK-NEXT: nn.yield
// CHECK: nn.matmul
func.func @operand_of_a_weight_product_stays_outside(%x: tensor<5x2xf32>) -> tensor<5x1xf32> {
  %w = nn.constant [1.0, 2.0] : tensor<2x1xf32>
  %e = nn.exp %x : tensor<5x2xf32>
  %y = nn.matmul %e, %w : tensor<5x1xf32>
  func.return %y : tensor<5x1xf32>
}

// CHECK-LABEL: @attention_is_one_group
// CHECK-NEXT: nn.group
// CHECK-NEXT: nn.transpose
// CHECK-NEXT: nn.matmul
// CHECK-NEXT: nn.softmax
// CHECK-NEXT: nn.matmul
// CHECK-NEXT: nn.transpose
// CHECK-NEXT: nn.yield
func.func @attention_is_one_group(%q: tensor<3x9x5xf32>, %k: tensor<3x11x5xf32>, %v: tensor<3x11x7xf32>) -> tensor<9x3x7xf32> {
  %kt = nn.transpose %k perm [0, 2, 1] : tensor<3x5x11xf32>
  %s = nn.matmul %q, %kt : tensor<3x9x11xf32>
  %p = nn.softmax %s axis 2 : tensor<3x9x11xf32>
  %o = nn.matmul %p, %v : tensor<3x9x7xf32>
  %y = nn.transpose %o perm [1, 0, 2] : tensor<9x3x7xf32>
  func.return %y : tensor<9x3x7xf32>
}

// CHECK-LABEL: @merged_heads_stay_out_of_the_inner_loop
// CHECK: nn.transpose
// CHECK-NEXT: nn.yield
// CHECK-NEXT: }
// CHECK-NEXT: nn.reshape
// CHECK-NEXT: nn.group
func.func @merged_heads_stay_out_of_the_inner_loop(%x: tensor<3x9x7xf32>, %w: tensor<21x5xf32>) -> tensor<9x5xf32> {
  %t = nn.transpose %x perm [1, 0, 2] : tensor<9x3x7xf32>
  %r = nn.reshape %t : tensor<9x21xf32>
  %y = nn.matmul %r, %w : tensor<9x5xf32>
  func.return %y : tensor<9x5xf32>
}

// CHECK-LABEL: @rows_take_their_producer_and_consumer
// CHECK-NEXT: nn.group
// CHECK-NEXT: nn.add
// CHECK-NEXT: nn.layer_norm
// CHECK-NEXT: nn.neg
func.func @rows_take_their_producer_and_consumer(%x: tensor<301x203xf32>) -> tensor<301x203xf32> {
  %a = nn.add %x, %x : tensor<301x203xf32>
  %n = nn.layer_norm %a axes [1] epsilon 1.0e-05 : f64 : tensor<301x203xf32>
  %y = nn.neg %n : tensor<301x203xf32>
  func.return %y : tensor<301x203xf32>
}

// CHECK-LABEL: @total_of_everything_would_serialise_its_consumer
// CHECK: nn.reduce
// CHECK-NEXT: nn.yield
// CHECK: nn.div
func.func @total_of_everything_would_serialise_its_consumer(%x: tensor<301x203xf32>) -> tensor<301x203xf32> {
  %t = nn.reduce %x kind "add" axes [0, 1] : tensor<f32>
  %wide = nn.broadcast %t axes [] : tensor<301x203xf32>
  %y = nn.div %x, %wide : tensor<301x203xf32>
  func.return %y : tensor<301x203xf32>
}

// CHECK-LABEL: @table_of_a_gather_stays_outside
// CHECK: nn.exp
// CHECK-NEXT: nn.yield
// CHECK: nn.gather
func.func @table_of_a_gather_stays_outside(%x: tensor<9x5xf32>, %i: tensor<3xi64>) -> tensor<3x5xf32> {
  %e = nn.exp %x : tensor<9x5xf32>
  %y = nn.gather %e, %i axis 0 : tensor<3x5xf32>
  func.return %y : tensor<3x5xf32>
}

// CHECK-LABEL: @value_that_is_also_returned_is_a_second_output
// CHECK-NEXT: nn.group
// CHECK-NEXT: [[E:%\w+]] = nn.exp
// CHECK-NEXT: [[N:%\w+]] = nn.neg [[E]]
// CHECK-NEXT: nn.yield [[E]], [[N]]
func.func @value_that_is_also_returned_is_a_second_output(%x: tensor<7xf32>) -> (tensor<7xf32>, tensor<7xf32>) {
  %e = nn.exp %x : tensor<7xf32>
  %n = nn.neg %e : tensor<7xf32>
  func.return %e, %n : tensor<7xf32>, tensor<7xf32>
}

// CHECK-LABEL: @user_in_between_keeps_siblings_apart
// CHECK: nn.exp
// CHECK-NEXT: nn.yield
// CHECK: nn.gather
func.func @user_in_between_keeps_siblings_apart(%x: tensor<7xf32>, %i: tensor<7xi64>) -> (tensor<7xf32>, tensor<7xf32>) {
  %e = nn.exp %x : tensor<7xf32>
  %g = nn.gather %e, %i axis 0 : tensor<7xf32>
  %y = nn.add %e, %g : tensor<7xf32>
  func.return %g, %y : tensor<7xf32>, tensor<7xf32>
}

// CHECK-LABEL: @sibling_does_not_move_past_a_view_of_it
// CHECK: nn.abs
// CHECK-NEXT: nn.yield
// CHECK: nn.reshape
// CHECK: nn.neg
func.func @sibling_does_not_move_past_a_view_of_it(%x: tensor<15xf32>) -> (tensor<15xf32>, tensor<5x3xf32>) {
  %a = nn.abs %x : tensor<15xf32>
  %r = nn.reshape %a : tensor<3x5xf32>
  %n = nn.neg %a : tensor<15xf32>
  %t = nn.transpose %r perm [1, 0] : tensor<5x3xf32>
  func.return %n, %t : tensor<15xf32>, tensor<5x3xf32>
}

// CHECK-LABEL: @gates_in_a_loop_are_one_group
// CHECK: nn.loop
// CHECK-NEXT: %{{.*}}, %{{.*}} = nn.group
// CHECK-NOT: nn.group
// CHECK: func.return
func.func @gates_in_a_loop_are_one_group(%x: tensor<2x3xf32>, %xs: tensor<5x2x6xf32>) -> tensor<5x2x3xf32> {
  %last, %all = nn.loop count 5 carry (%c = %x) scan (%gates = %xs) {
    %forget = nn.slice %gates starts [0, 0] steps [1, 1] : tensor<2x3xf32>
    %show = nn.slice %gates starts [0, 3] steps [1, 1] : tensor<2x3xf32>
    %next = nn.mul %forget, %c : tensor<2x3xf32>
    %h = nn.mul %show, %next : tensor<2x3xf32>
    nn.yield %next, %h
  } : tensor<2x3xf32>, tensor<5x2x3xf32>
  func.return %all : tensor<5x2x3xf32>
}

// CHECK-LABEL: @sibling_that_is_read_through_a_slice_stays_apart
// CHECK: nn.abs
// CHECK-NEXT: nn.yield
// CHECK: nn.group
// CHECK-NEXT: nn.slice
func.func @sibling_that_is_read_through_a_slice_stays_apart(%x: tensor<7xf32>) -> (tensor<7xf32>, tensor<7xf32>) {
  %a = nn.abs %x : tensor<7xf32>
  %mirror = nn.slice %a starts [6] steps [-1] : tensor<7xf32>
  %y = nn.add %a, %mirror : tensor<7xf32>
  func.return %a, %y : tensor<7xf32>, tensor<7xf32>
}

// CHECK-LABEL: @bias_stays_with_its_product
// CHECK: nn.matmul
// CHECK-NEXT: nn.add
// CHECK-NEXT: nn.yield
func.func @bias_stays_with_its_product(%x: tensor<9x7xf32>, %w: tensor<7x5xf32>, %b: tensor<9x5xf32>) -> tensor<9x5xf32> {
  %m = nn.matmul %x, %w : tensor<9x5xf32>
  %a = nn.add %m, %b : tensor<9x5xf32>
  %y = nn.softmax %a axis 1 : tensor<9x5xf32>
  func.return %y : tensor<9x5xf32>
}

// CHECK-LABEL: @sibling_with_a_reshape_inside_merges
// CHECK: nn.group
// CHECK-NOT: nn.group
// CHECK: func.return
func.func @sibling_with_a_reshape_inside_merges(%g: tensor<6x5xf32>, %m: tensor<2x3x5xf32>) -> (tensor<2x3x5xf32>, tensor<2x3x5xf32>) {
  %square = nn.mul %g, %g : tensor<6x5xf32>
  %shaped = nn.reshape %square : tensor<2x3x5xf32>
  %next = nn.add %m, %shaped : tensor<2x3x5xf32>
  %root = nn.sqrt %next : tensor<2x3x5xf32>
  func.return %next, %root : tensor<2x3x5xf32>, tensor<2x3x5xf32>
}
