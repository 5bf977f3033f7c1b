// RUN: lamina-opt %s -p nn-fuse,nn-to-te,te-inline,gpu-partition,gpu-schedule | filecheck %s
// RUN: lamina-opt %s -p 'nn-fuse,nn-to-te,te-inline,gpu-partition,gpu-schedule{fast_math=true}' | filecheck %s --check-prefix=FAST
// RUN: lamina-opt %s -p 'nn-fuse,nn-to-te,te-inline,gpu-partition,gpu-schedule{plain=true}' | filecheck %s --check-prefix=PLAIN
// RUN: lamina-opt %s --device cuda -march sm_75 -p lamina-schedule | filecheck %s --check-prefix=OLD
// RUN: lamina-opt %s --device rocm -march gfx90a -p lamina-schedule | filecheck %s --check-prefix=PRESET
// RUN: lamina-opt %s --device rocm -march gfx1100 -p lamina-schedule | filecheck %s --check-prefix=OLD

// CHECK-LABEL: te.kernel @given_schedule_stays
// CHECK:         #simt.schedule<elementwise threads 96 vector 2 repeats 3>
te.kernel @given_schedule_stays(%x: tensor<700xf32>) {
  %y = te.stage {
    %v = te.load %x[i0] : f32
    te.yield %v
  } attributes {simt.schedule = #simt.schedule<elementwise threads 96 vector 2 repeats 3>} : tensor<700xf32>
  te.yield %y
}

// CHECK-LABEL: te.kernel @matmul
// CHECK:         #simt.schedule<product tile [128, 128, 16] workers [16, 16] unit fma stages 3>
// FAST:          #simt.schedule<product tile [128, 128, 16] workers [2, 4] unit mma stages 3>
// PLAIN-NOT:     #simt.schedule<product
// OLD:           #simt.schedule<product {{.*}} unit fma stages 2>
// PRESET:        #simt.schedule<product tile [128, 128, 8] workers [16, 16] unit fma stages 2>
func.func @product(%a: tensor<4096x4096xf32>) -> tensor<4096x4096xf32> {
  %y = nn.matmul %a, %a : tensor<4096x4096xf32>
  func.return %y : tensor<4096x4096xf32>
}

// CHECK-LABEL: te.kernel @softmax
// CHECK:         #simt.schedule<rows teams 4 members 32 vector 4>
func.func @rows(%x: tensor<5000x768xf32>) -> tensor<5000x768xf32> {
  %y = nn.softmax %x axis 1 : tensor<5000x768xf32>
  func.return %y : tensor<5000x768xf32>
}

// CHECK-LABEL: te.kernel @reduce
// CHECK:         #simt.schedule<columns teams 8 members 64 vector 4>
func.func @columns(%x: tensor<500x2048xf32>) -> tensor<2048xf32> {
  %y = nn.reduce %x kind "add" axes [0] : tensor<2048xf32>
  func.return %y : tensor<2048xf32>
}

// CHECK-LABEL: te.kernel @pool
// CHECK:         #simt.schedule<elementwise threads 256 vector 8 repeats 1>
func.func @a_window_is_one_threads_work(%x: tensor<1x113x113x64xf16>) -> tensor<1x56x56x64xf16> {
  %y = nn.pool %x kind "max" window [3, 3] strides [2, 2] dilations [1, 1] : tensor<1x56x56x64xf16>
  func.return %y : tensor<1x56x56x64xf16>
}

// CHECK-LABEL: te.kernel @transpose(
// CHECK:         #simt.schedule<transpose threads 256 tile [32, 32]>
// PLAIN-NOT:     #simt.schedule<transpose
func.func @turned(%x: tensor<64x96x128xf32>) -> tensor<64x128x96xf32> {
  %y = nn.transpose %x perm [0, 2, 1] : tensor<64x128x96xf32>
  func.return %y : tensor<64x128x96xf32>
}

// CHECK-LABEL: te.kernel @transpose_1(
// CHECK:         #simt.schedule<elementwise threads 256 vector 4 repeats 1>
func.func @whole_rows_need_no_tile(%x: tensor<64x96x128xf32>) -> tensor<96x64x128xf32> {
  %y = nn.transpose %x perm [1, 0, 2] : tensor<96x64x128xf32>
  func.return %y : tensor<96x64x128xf32>
}
