// RUN: lamina-opt %s --split-input-file -p plan-update-in-place | filecheck %s

// CHECK-LABEL: te.kernel @step
// CHECK:       attributes {in_place}
// CHECK-LABEL: @launch_waits_for_the_last_reader
// CHECK-NOT:   plan.alloc
// CHECK:       plan.copy %w, %out
// CHECK-NEXT:  plan.commit
// CHECK-NEXT:  plan.launch @step(%w) into (%w)
// CHECK-NOT:   plan.copy
te.kernel @step(%x: tensor<3xf32>) {
  %y = te.stage {
    %a = te.load %x[i0] : f32
    %b = nn.neg %a : f32
    te.yield %b
  } : tensor<3xf32>
  te.yield %y
}
func.func @launch_waits_for_the_last_reader() -> tensor<3xf32> {
  %w = plan.variable called "w" initial #nn.data<f32[] 1.0> : !plan.buffer<f32[3]>
  %next = plan.alloc : !plan.buffer<f32[3]>
  plan.launch @step(%w) into (%next)
  %out = plan.output : !plan.buffer<f32[3]>
  plan.copy %w, %out
  plan.commit
  plan.copy %next, %w
  %old = plan.result %out : tensor<3xf32>
  func.return %old : tensor<3xf32>
}

// CHECK-LABEL: @launch_waits_for_a_measure
// CHECK:       plan.measure %sizes names [n]
// CHECK-NEXT:  plan.commit
// CHECK-NEXT:  plan.launch @step(%w) into (%w)
// CHECK-NEXT:  func.return
func.func @launch_waits_for_a_measure(%x: tensor<1xi64>) {
  %w = plan.variable called "w" initial #nn.data<f32[] 1.0> : !plan.buffer<f32[3]>
  %next = plan.alloc : !plan.buffer<f32[3]>
  plan.launch @step(%w) into (%next)
  %sizes = plan.bind %x : !plan.buffer<i64[1]>
  plan.measure %sizes names [n]
  plan.commit
  plan.copy %next, %w
  func.return
}

// CHECK-LABEL: @both_values_are_live
// CHECK:       plan.launch @step(%w) into (%next)
// CHECK:       plan.copy %next, %w
func.func @both_values_are_live() {
  %w = plan.variable called "w" initial #nn.data<f32[] 1.0> : !plan.buffer<f32[3]>
  %next = plan.alloc : !plan.buffer<f32[3]>
  plan.launch @step(%w) into (%next)
  %spare = plan.alloc : !plan.buffer<f32[3]>
  plan.copy %next, %spare
  plan.copy %w, %spare
  plan.commit
  plan.copy %next, %w
  func.return
}

// CHECK-LABEL: @a_swap_keeps_one_copy
// CHECK:       plan.copy %a, %next_b
// CHECK-NEXT:  plan.commit
// CHECK-NEXT:  plan.copy %b, %a
// CHECK-NEXT:  plan.copy %next_b, %b
// CHECK-NEXT:  func.return
func.func @a_swap_keeps_one_copy() {
  %a = plan.variable called "a" initial #nn.data<f32[] 1.0> : !plan.buffer<f32[3]>
  %b = plan.variable called "b" initial #nn.data<f32[] 2.0> : !plan.buffer<f32[3]>
  %next_a = plan.alloc : !plan.buffer<f32[3]>
  %next_b = plan.alloc : !plan.buffer<f32[3]>
  plan.copy %b, %next_a
  plan.copy %a, %next_b
  plan.commit
  plan.copy %next_a, %a
  plan.copy %next_b, %b
  func.return
}

// -----

// CHECK-LABEL: te.kernel @reverse
// CHECK-NOT:   in_place
// CHECK-LABEL: @kernel_reads_other_elements
// CHECK:       plan.launch @reverse(%w) into (%next)
// CHECK-NEXT:  plan.commit
// CHECK-NEXT:  plan.copy %next, %w
te.kernel @reverse(%x: tensor<3xf32>) {
  %y = te.stage {
    %a = te.load %x[2 - i0] : f32
    te.yield %a
  } : tensor<3xf32>
  te.yield %y
}
func.func @kernel_reads_other_elements() {
  %w = plan.variable called "w" initial #nn.data<f32[] 1.0> : !plan.buffer<f32[3]>
  %next = plan.alloc : !plan.buffer<f32[3]>
  plan.launch @reverse(%w) into (%next)
  plan.commit
  plan.copy %next, %w
  func.return
}

// -----

// CHECK-LABEL: @commit_rises_to_a_large_update
// CHECK:       plan.commit
// CHECK-NEXT:  plan.copy %in, %w
// CHECK-NEXT:  plan.copy %in, %spare
func.func @commit_rises_to_a_large_update(%x: tensor<9999xf32>) {
  %w = plan.variable called "w" initial #nn.data<f32[] 1.0> : !plan.buffer<f32[9999]>
  %in = plan.bind %x : !plan.buffer<f32[9999]>
  %next = plan.alloc : !plan.buffer<f32[9999]>
  %spare = plan.alloc : !plan.buffer<f32[9999]>
  plan.copy %in, %next
  plan.copy %in, %spare
  plan.commit
  plan.copy %next, %w
  func.return
}

te.kernel @pick(%x: tensor<9999xf32>, %ids: tensor<9999xi64>) {
  %y = te.stage {
    %id = te.load %ids[i0] : i64
    %a = te.load %x[%id] : f32
    te.yield %a
  } : tensor<9999xf32>
  te.yield %y
}

// CHECK-LABEL: @update_waits_for_an_index_check
// CHECK:       plan.launch @pick(%in, %at) into (%spare)
// CHECK-NEXT:  plan.commit
// CHECK-NEXT:  plan.copy %in, %w
func.func @update_waits_for_an_index_check(%x: tensor<9999xf32>, %ids: tensor<9999xi64>) {
  %w = plan.variable called "w" initial #nn.data<f32[] 1.0> : !plan.buffer<f32[9999]>
  %in = plan.bind %x : !plan.buffer<f32[9999]>
  %at = plan.bind %ids : !plan.buffer<i64[9999]>
  %next = plan.alloc : !plan.buffer<f32[9999]>
  %spare = plan.alloc : !plan.buffer<f32[9999]>
  plan.copy %in, %next
  plan.launch @pick(%in, %at) into (%spare)
  plan.commit
  plan.copy %next, %w
  func.return
}

// CHECK-LABEL: @launch_that_can_fail_keeps_its_copy
// CHECK:       plan.launch @pick(%in, %at) into (%next)
// CHECK-NEXT:  plan.commit
// CHECK-NEXT:  plan.copy %next, %w
func.func @launch_that_can_fail_keeps_its_copy(%x: tensor<9999xf32>, %ids: tensor<9999xi64>) {
  %w = plan.variable called "w" initial #nn.data<f32[] 1.0> : !plan.buffer<f32[9999]>
  %in = plan.bind %x : !plan.buffer<f32[9999]>
  %at = plan.bind %ids : !plan.buffer<i64[9999]>
  %next = plan.alloc : !plan.buffer<f32[9999]>
  plan.launch @pick(%in, %at) into (%next)
  plan.commit
  plan.copy %next, %w
  func.return
}
