// RUN: lamina-opt %s --device cuda -march sm_90 -p lamina-loops | lamina-opt | filecheck %s
// RUN: lamina-opt %s -march sm_90 -t ptx | filecheck %s --check-prefix=PTX
// RUN: lamina-opt %s -march sm_100 -t ptx | filecheck %s --check-prefix=LATER

// A step starts its products, copies the panels of a later step, and waits for the step before.
// CHECK-LABEL: simt.kernel @{{.*}}matmul(
// CHECK:         simt.wait pending 1
// CHECK-NEXT:    simt.proxy_fence
// CHECK-NEXT:    simt.barrier
// CHECK:         simt.descriptor %rhs{{.*}} swizzle 128
// CHECK:         simt.descriptor %lhs{{.*}} swizzle 64
// CHECK:         simt.wgmma_fence
// CHECK:         simt.wgmma {{.*}} element "f16" columns 256 transposes_lhs 0 transposes_rhs 1 adds 1
// CHECK:         simt.wgmma_commit
// CHECK:         simt.copy_async
// CHECK:         simt.wgmma_wait pending 1
// CHECK:         simt.wgmma_wait pending 0
// CHECK-NEXT:    simt.operand_fence %sums

// PTX:       .target sm_90a
// PTX:       wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16
// LATER-NOT: wgmma
// LATER:     mma.sync
func.func @main(%a: tensor<4096x4096xf16>, %b: tensor<4096x4096xf16>) -> tensor<4096x4096xf16> {
  %y = nn.matmul %a, %b : tensor<4096x4096xf16>
  func.return %y : tensor<4096x4096xf16>
}
