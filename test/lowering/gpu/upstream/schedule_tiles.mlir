// RUN: lamina-opt %s -p gpu-schedule-tiles | filecheck %s
// RUN: lamina-opt %s -p gpu-schedule-tiles,loops-to-simt | filecheck %s --check-prefix SIMT

// The cast is inlined, and the product is stored.
// CHECK-LABEL: @rows_of_a_product
// CHECK:         %[[PRODUCT:.*]] = memref.alloc() : memref<32x32xf32>
// CHECK-NEXT:    plan.inline %a, %[[PRODUCT]] names []
// CHECK:           #simt.schedule<product tile [32, 32, 32] workers [2, 2] unit mma stages 2>
// CHECK:         plan.inline %[[PRODUCT]], %row names []
// CHECK:           #simt.schedule<rows
// CHECK:         memref.dealloc %[[PRODUCT]]

// SIMT-LABEL: simt.kernel @rows_of_a_product({{.*}}) blocks 5 threads 128 {{.*}} shared_bytes
// SIMT:         simt.shared
// SIMT:         simt.copy_async
// SIMT:         simt.mma
// SIMT:         simt.barrier
// SIMT:         simt.shuffle
func.func private @rows_of_a_product(%a: memref<32x64xf16>, %sums: memref<5x32xf32>)
    attributes {plan.kernel} {
  affine.parallel (%i) = (0) to (5) {
    %row = memref.subview %sums[%i, 0] [1, 32] [1, 1]
        : memref<5x32xf32> to memref<32xf32, strided<[1], offset: ?>>
    plan.inline %a, %row names [] {
      te.kernel @tile(%p: tensor<32x64xf16>) {
        %wide = te.stage {
          %0 = te.load %p[i0, i1] : f16
          %1 = nn.cast %0 : f32
          te.yield %1
        } : tensor<32x64xf32>
        %product = te.stage {
          %0 = te.reduce kind "add" axes [r0] extents [64] {
            %1 = te.load %wide[i0, r0] : f32
            %2 = te.load %wide[i1, r0] : f32
            %3 = nn.mul %1, %2 : f32
            te.yield %3
          } : f32
          te.yield %0
        } : tensor<32x32xf32>
        %sum = te.stage {
          %0 = te.reduce kind "add" axes [r0] extents [32] {
            %1 = te.load %product[i0, r0] : f32
            te.yield %1
          } : f32
          te.yield %0
        } : tensor<32xf32>
        te.yield %sum
      }
    }
  }
  return
}

// CHECK-LABEL: @a_schedule_stays
// CHECK:         #simt.schedule<elementwise threads 128 vector 4 repeats 1>
// SIMT-LABEL:  simt.kernel @a_schedule_stays({{.*}}) blocks 200 threads 128
func.func private @a_schedule_stays(%a: memref<102400xf32>) attributes {plan.kernel} {
  plan.inline %a, %a names [] {
    te.kernel @tile(%p: tensor<102400xf32>) {
      %r = te.stage {
        %0 = te.load %p[i0] : f32
        %1 = nn.neg %0 : f32
        te.yield %1
      } attributes {simt.schedule = #simt.schedule<elementwise threads 128 vector 4 repeats 1>} : tensor<102400xf32>
      te.yield %r
    }
  }
  return
}
