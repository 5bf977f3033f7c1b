// RUN: lamina-opt %s -march sm_80 -t ptx | filecheck %s
// RUN: lamina-opt %s -march sm_90 -O3 -t ptx | filecheck %s --check-prefix=O3
// RUN: lamina-opt %s -march sm_75 -t cuda | filecheck %s --check-prefix=OLD
// RUN: not lamina-opt %s --device cuda -t llvm 2>&1 | filecheck %s --check-prefix=WRONG

// WRONG:   the device 'cuda' has no code in 'llvm'
// OLD-NOT: cp.async
// OLD-NOT: mma.sync
// OLD:     extern "C" __global__ void __launch_bounds__(256) lamina_add(

// CHECK:       .target sm_80
// CHECK-LABEL: .entry lamina_add(
// CHECK-COUNT-2: ld.global.nc.v4
// CHECK:         st.global.v4
func.func @stream(%a: tensor<64x1000xf32>, %b: tensor<64x1000xf32>) -> tensor<64x1000xf32> {
  %y = nn.add %a, %b : tensor<64x1000xf32>
  func.return %y : tensor<64x1000xf32>
}

// CHECK-LABEL: .entry lamina_softmax(
// CHECK:         ld.global.nc.v4
// CHECK:         shfl.sync.bfly
// CHECK-NOT:     ld.global
// CHECK:         st.global.v4
func.func @rows(%x: tensor<5000x256xf32>) -> tensor<5000x256xf32> {
  %y = nn.softmax %x axis 1 : tensor<5000x256xf32>
  func.return %y : tensor<5000x256xf32>
}

// CHECK-LABEL: .entry lamina_matmul(
// CHECK:         cp.async.cg.shared.global
// CHECK-NOT:     mma.sync
// CHECK:         cp.async.wait_group 1
// CHECK:         ld.shared.v4
// CHECK:         fma.rn.f32
// O3-LABEL:    .entry lamina_matmul(
// O3:            cvt.rna.tf32.f32
// O3:            mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
func.func @wide(%a: tensor<512x128xf32>, %b: tensor<128x512xf32>) -> tensor<512x512xf32> {
  %y = nn.matmul %a, %b : tensor<512x512xf32>
  func.return %y : tensor<512x512xf32>
}

// CHECK-LABEL: .entry lamina_matmul_1(
// CHECK:         cp.async.cg.shared.global
// CHECK:         ldmatrix.sync.aligned.m8n8.x4.shared.b16
// CHECK:         ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
// CHECK:         mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
func.func @narrow(%a: tensor<512x128xbf16>, %b: tensor<128x512xbf16>) -> tensor<512x512xbf16> {
  %y = nn.matmul %a, %b : tensor<512x512xbf16>
  func.return %y : tensor<512x512xbf16>
}
