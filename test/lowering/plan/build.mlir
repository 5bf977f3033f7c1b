// RUN: lamina-opt %s -p plan-build | filecheck %s --check-prefixes=CHECK,EACH-CALL
// RUN: lamina-opt %s -p plan-build,plan-build | filecheck %s --check-prefixes=CHECK,EACH-CALL
// RUN: lamina-opt %s -p 'plan-build{fold_constants=true}' | filecheck %s --check-prefixes=CHECK,ONCE

te.kernel @neg(%x: tensor<6xf32>) {
  %y = te.stage {
    %e = te.load %x[i0] : f32
    %n = nn.neg %e : f32
    te.yield %n
  } : tensor<6xf32>
  te.yield %y
}
te.kernel @add(%a: tensor<6xf32>, %b: tensor<6xf32>) {
  %y = te.stage {
    %p = te.load %a[i0] : f32
    %q = te.load %b[i0] : f32
    %s = nn.add %p, %q : f32
    te.yield %s
  } : tensor<6xf32>
  te.yield %y
}
te.kernel @length() {
  %y = te.stage {
    %n = te.index value n : i64
    te.yield %n
  } : tensor<i64>
  te.yield %y
}

// CHECK-LABEL: @calls_become_launches
// CHECK-NEXT: %[[X:.*]] = plan.bind %x : !plan.buffer<f32[6]>
// CHECK-NEXT: %[[T:.*]] = plan.alloc : !plan.buffer<f32[6]>
// CHECK-NEXT: plan.launch @neg(%[[X]]) into (%[[T]]) covers ["a", "b"] loc("b")
// CHECK-NEXT: %[[OUT:.*]] = plan.output : !plan.buffer<f32[6]>
// CHECK-NEXT: plan.launch @add(%[[T]], %[[X]]) into (%[[OUT]])
// CHECK-NEXT: %[[RESULT:.*]] = plan.result %[[OUT]] : tensor<6xf32>
// CHECK-NEXT: func.return %[[RESULT]]
func.func @calls_become_launches(%x: tensor<6xf32>) -> tensor<6xf32> {
  %t = te.call @neg(%x) covers ["a", "b"] : tensor<6xf32> loc("b")
  %y = te.call @add(%t, %x) : tensor<6xf32>
  func.return %y : tensor<6xf32>
}

// CHECK-LABEL: @reshapes_launch_nothing
// CHECK-NEXT: %[[X:.*]] = plan.bind %x : !plan.buffer<f32[3, 2]>
// CHECK-NEXT: %[[FLAT:.*]] = plan.view %[[X]] : !plan.buffer<f32[6]>
// CHECK-NEXT: %[[OUT:.*]] = plan.output : !plan.buffer<f32[2, 3]>
// CHECK-NEXT: %[[INSIDE:.*]] = plan.view %[[OUT]] : !plan.buffer<f32[6]>
// CHECK-NEXT: plan.launch @neg(%[[FLAT]]) into (%[[INSIDE]])
// CHECK-NEXT: plan.result %[[OUT]]
func.func @reshapes_launch_nothing(%x: tensor<3x2xf32>) -> tensor<2x3xf32> {
  %row = nn.reshape %x : tensor<1x6xf32>
  %flat = nn.reshape %row : tensor<6xf32>
  %t = te.call @neg(%flat) : tensor<6xf32>
  %y = nn.reshape %t : tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK-LABEL: @inputs_constants_and_repeats_are_copied
// CHECK: %[[X:.*]] = plan.bind %x
// CHECK: plan.launch @neg(%[[X]]) into (%[[Y:.*]])
// CHECK: plan.copy %[[X]],
// CHECK: %[[W:.*]] = plan.bind %w
// CHECK: plan.copy %[[W]],
// CHECK: plan.copy %[[Y]],
// CHECK-NOT: plan.copy
func.func @inputs_constants_and_repeats_are_copied(%x: tensor<6xf32>)
    -> (tensor<6xf32>, tensor<2xf32>, tensor<6xf32>, tensor<6xf32>) {
  %w = nn.constant [1.0, 2.0] : tensor<2xf32>
  %y = te.call @neg(%x) : tensor<6xf32>
  func.return %x, %w, %y, %y : tensor<6xf32>, tensor<2xf32>, tensor<6xf32>, tensor<6xf32>
}

// CHECK-LABEL: @a_constant_of_open_size_is_filled
// CHECK-NEXT: %[[OUT:.*]] = plan.output : !plan.buffer<f32[n]>
// CHECK-NEXT: plan.fill %[[OUT]] value #nn.data<f32[] -inf>
// CHECK-NEXT: plan.result %[[OUT]]
func.func @a_constant_of_open_size_is_filled(%x: tensor<?xf32, #nn.indices<[n]>>)
    -> tensor<?xf32, #nn.indices<[n]>> {
  %y = nn.constant -inf : tensor<?xf32, #nn.indices<[n]>>
  func.return %y : tensor<?xf32, #nn.indices<[n]>>
}

// CHECK-LABEL: @work_on_constants
// EACH-CALL-NOT: plan.setup
// ONCE: %[[A:.*]] = plan.state
// ONCE-NEXT: plan.setup @neg({{.*}}) into (%[[A]])
// ONCE-NEXT: %[[B:.*]] = plan.state
// ONCE-NEXT: plan.setup @neg(%[[A]]) into (%[[B]])
// CHECK: plan.launch @add
func.func @work_on_constants(%x: tensor<6xf32>) -> tensor<6xf32> {
  %w = nn.constant 2.0 : tensor<6xf32>
  %a = te.call @neg(%w) : tensor<6xf32>
  %b = te.call @neg(%a) : tensor<6xf32>
  %y = te.call @add(%x, %b) : tensor<6xf32>
  func.return %y : tensor<6xf32>
}

// CHECK-LABEL: @work_on_an_open_dimension_stays_in_each_call
// CHECK: plan.launch @length() into
func.func @work_on_an_open_dimension_stays_in_each_call(%x: tensor<?xf32, #nn.indices<[n]>>)
    -> tensor<i64> {
  %y = te.call @length() : tensor<i64>
  func.return %y : tensor<i64>
}
