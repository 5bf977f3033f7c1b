// RUN: lamina-opt %s -p 'plan-assign-streams{streams=2}' | filecheck %s --check-prefixes=CHECK,NAIVE
// RUN: lamina-opt %s -p 'plan-assign-streams{streams=2 policy=kernel_prof_based}' | filecheck %s --check-prefixes=CHECK,TIMED

// CHECK-LABEL: @branches
// NAIVE:      plan.copy %x, %a stream 0
// NAIVE-NEXT: plan.copy %x, %b stream 1
// NAIVE-NEXT: plan.barrier
// NAIVE-NEXT: plan.copy %a, %a2 stream 0
// NAIVE-NEXT: plan.barrier
// NAIVE-NEXT: plan.copy %x, %slow stream 0
// TIMED:      plan.copy %x, %slow stream 0
// TIMED-NEXT: plan.copy %x, %a stream 1
// TIMED-NEXT: plan.barrier
// TIMED-NEXT: plan.copy %x, %b stream 0
// TIMED-NEXT: plan.copy %a, %a2 stream 1
// CHECK-NEXT: plan.barrier
// CHECK-NEXT: plan.result %b
func.func @branches(%input: tensor<3xf32>) -> tensor<3xf32> {
  %x = plan.bind %input : !plan.buffer<f32[3]>
  %a = plan.alloc : !plan.buffer<f32[3]>
  plan.copy %x, %a nanoseconds 20
  %a2 = plan.alloc : !plan.buffer<f32[3]>
  plan.copy %a, %a2 nanoseconds 20
  %b = plan.output : !plan.buffer<f32[3]>
  plan.copy %x, %b nanoseconds 30
  %result = plan.result %b : tensor<3xf32>
  %slow = plan.alloc : !plan.buffer<f32[3]>
  plan.copy %x, %slow nanoseconds 900
  func.return %result : tensor<3xf32>
}

// CHECK-LABEL: @a_write_waits_for_reads_through_any_view
// CHECK-NOT: stream
func.func @a_write_waits_for_reads_through_any_view() {
  %a = plan.alloc : !plan.buffer<f32[3]>
  %b = plan.alloc : !plan.buffer<f32[3]>
  %part = plan.view %a : !plan.buffer<f32[2]>
  plan.fill %a value #nn.data<f32[] 1.0>
  plan.copy %a, %b
  plan.fill %part value #nn.data<f32[] 2.0>
  func.return
}

// CHECK-LABEL: @no_work_crosses_a_conditional
// CHECK:      plan.copy %x, %a{{$}}
// CHECK-NEXT: plan.if %flag {
// CHECK-NEXT:   plan.copy %x, %b stream 0
// CHECK-NEXT:   plan.copy %x, %c stream 1
// CHECK-NEXT:   plan.barrier
// CHECK-NEXT: } else {
// CHECK-NEXT: }
// CHECK-NEXT: plan.copy %x, %b{{$}}
func.func @no_work_crosses_a_conditional(%input: tensor<i1>) {
  %flag = plan.bind %input : !plan.buffer<i1[]>
  %x = plan.alloc : !plan.buffer<f32[3]>
  %a = plan.alloc : !plan.buffer<f32[3]>
  %b = plan.alloc : !plan.buffer<f32[3]>
  %c = plan.alloc : !plan.buffer<f32[3]>
  plan.copy %x, %a
  plan.if %flag {
    plan.copy %x, %b
    plan.copy %x, %c
  } else {
  }
  plan.copy %x, %b
  func.return
}
