// RUN: lamina-opt %s --split-input-file -p nn-fuse,nn-to-te,plan-build | filecheck %s

// CHECK-LABEL: @state_leaves_the_signature
// CHECK-SAME:  (%x: tensor<3xf32> {nn.name = "x"}) -> (tensor<3xf32> {nn.name = "y"})
// CHECK-NEXT:  %[[SUM:.*]] = plan.variable called "sum" initial #nn.data<f32[] 0.0>
// CHECK-NEXT:  plan.variable called "fixed"
// CHECK:       plan.launch @add(%[[SUM]], %{{.*}}) into (%[[NEXT:.*]])
// CHECK:       plan.copy %[[SUM]],
// CHECK-NEXT:  plan.result
// CHECK-NEXT:  plan.commit
// CHECK-NEXT:  plan.copy %[[NEXT]], %[[SUM]]
// CHECK-NEXT:  func.return
func.func @state_leaves_the_signature(
    %x: tensor<3xf32>,
    %sum: tensor<3xf32> {nn.name = "sum", nn.state = #nn.data<f32[] 0.0>},
    %fixed: tensor<i64> {nn.name = "fixed", nn.state = #nn.data<i64[] 7>})
    -> (tensor<3xf32> {nn.name = "y"}, tensor<3xf32> {nn.name = "sum", nn.state},
        tensor<i64> {nn.name = "fixed", nn.state}) {
  %next = nn.add %sum, %x : tensor<3xf32>
  func.return %sum, %next, %fixed : tensor<3xf32>, tensor<3xf32>, tensor<i64>
}

// -----

// CHECK-LABEL: @a_kernel_writes_into_the_bucket_and_an_input_is_copied
// CHECK:       %[[BUCKET:.*]] = plan.alloc : !plan.buffer<f32[32]>
// CHECK:       %[[FIRST:.*]] = plan.view %[[BUCKET]] offset 0
// CHECK-NEXT:  plan.launch @exp(%[[X:.*]]) into (%[[FIRST]])
// CHECK:       %[[SECOND:.*]] = plan.view %[[BUCKET]] offset 64
// CHECK-NEXT:  plan.copy %[[X]], %[[SECOND]]
// CHECK-NEXT:  plan.all_reduce %[[BUCKET]]
func.func @a_kernel_writes_into_the_bucket_and_an_input_is_copied(%x: tensor<3xf32>)
    -> (tensor<3xf32>, tensor<3xf32>) {
  %e = nn.exp %x : tensor<3xf32>
  %a, %b = nn.all_reduce %e, %x : tensor<3xf32>, tensor<3xf32>
  func.return %a, %b : tensor<3xf32>, tensor<3xf32>
}
