// RUN: lamina-opt %s -p plan-assign-memory | filecheck %s
// RUN: lamina-opt %s -p 'plan-assign-memory{log_path="%t"},plan-assign-memory' | filecheck %s
// RUN: filecheck %s --check-prefix=LOG < %t

// CHECK-LABEL: @a_dead_buffer_is_reused
// CHECK-NEXT: %arena = plan.alloc : !plan.buffer<ui8[128]>
// CHECK-NEXT: %a = plan.view %arena offset 0 :
// CHECK-NEXT: %b = plan.view %arena offset 64 :
// CHECK-NEXT: %c = plan.view %arena offset 0 :
// LOG:      plan.fill
// LOG-NEXT:   [allocate] name: buffer0, offset: 0, size: 64
// LOG-NEXT: plan.copy
// LOG-NEXT:   [allocate] name: buffer1, offset: 64, size: 64
// LOG-NEXT:   [free] name: buffer0, offset: 0, size: 64
// LOG:      total allocated: 192 bytes
// LOG-NEXT: peak live: 128 bytes
// LOG-NEXT: arena: 128 bytes
func.func @a_dead_buffer_is_reused() {
  %a = plan.alloc : !plan.buffer<f32[3]>
  %b = plan.alloc : !plan.buffer<f32[3]>
  %c = plan.alloc : !plan.buffer<f32[3]>
  plan.fill %a value #nn.data<f32[] 1.0>
  plan.copy %a, %b
  plan.copy %b, %c
  func.return
}

// CHECK-LABEL: @a_view_keeps_its_buffer_live
// CHECK-NEXT: %arena = plan.alloc : !plan.buffer<ui8[192]>
func.func @a_view_keeps_its_buffer_live() {
  %a = plan.alloc : !plan.buffer<f32[3]>
  %b = plan.alloc : !plan.buffer<f32[3]>
  %c = plan.alloc : !plan.buffer<f32[3]>
  %last = plan.view %a offset 8 : !plan.buffer<f32[]>
  plan.copy %a, %b
  plan.copy %b, %c
  plan.fill %last value #nn.data<f32[] 1.0>
  func.return
}

// CHECK-LABEL: @only_a_barrier_lets_streams_share
// CHECK: %a = plan.view %arena offset 0 :
// CHECK: %b = plan.view %arena offset 64 :
// CHECK: %c = plan.view %arena offset 0 :
func.func @only_a_barrier_lets_streams_share() {
  %a = plan.alloc : !plan.buffer<f32[3]>
  %b = plan.alloc : !plan.buffer<f32[3]>
  %c = plan.alloc : !plan.buffer<f32[3]>
  plan.fill %a value #nn.data<f32[] 1.0> stream 0
  plan.fill %b value #nn.data<f32[] 1.0> stream 1
  plan.barrier
  plan.fill %c value #nn.data<f32[] 1.0> stream 2
  func.return
}

// CHECK-LABEL: @open_sizes_share_only_when_proportional
// CHECK-NEXT: %arena = plan.alloc : !plan.buffer<ui8[m * 64 + n * 192]>
// CHECK-NEXT: %wide = plan.view %arena offset 0 :
// CHECK-NEXT: %a = plan.view %arena offset 0 :
// CHECK-NEXT: %b = plan.view %arena offset n * 64 :
// CHECK-NEXT: %other = plan.view %arena offset n * 192 :
func.func @open_sizes_share_only_when_proportional() {
  %wide = plan.alloc : !plan.buffer<f32[n, 48]>
  %a = plan.alloc : !plan.buffer<f32[n, 16]>
  %b = plan.alloc : !plan.buffer<f32[n, 16]>
  %other = plan.alloc : !plan.buffer<f32[m, 16]>
  plan.fill %wide value #nn.data<f32[] 1.0>
  plan.copy %a, %b
  plan.fill %other value #nn.data<f32[] 1.0>
  func.return
}

// CHECK-LABEL: @what_a_loop_reads_outlives_all_its_steps
// CHECK-NEXT: %arena = plan.alloc : !plan.buffer<ui8[192]>
// CHECK-NEXT: %outer = plan.view %arena offset 0 :
// CHECK:      %a = plan.view %arena offset 64 :
// CHECK-NEXT: %b = plan.view %arena offset 128 :
// CHECK-NEXT: %c = plan.view %arena offset 64 :
func.func @what_a_loop_reads_outlives_all_its_steps() {
  %outer = plan.alloc : !plan.buffer<f32[2, 3]>
  %done = plan.loop %step count 2 {
    %a = plan.alloc : !plan.buffer<f32[3]>
    %b = plan.alloc : !plan.buffer<f32[3]>
    %c = plan.alloc : !plan.buffer<f32[3]>
    %row = plan.slot %outer, %step : !plan.buffer<f32[3]>
    plan.copy %row, %a
    plan.copy %a, %b
    plan.copy %b, %c
  } : index
  func.return
}
