// RUN: lamina-opt %s -p lamina-schedule -mcpu=znver4 | filecheck %s

// Many queries: one kernel inspects the values, and the other takes the keys in blocks.
// CHECK-LABEL: te.kernel @attention(
// CHECK: te.reduce kind "max"
// CHECK-LABEL: te.kernel @attention_part(
// CHECK: tile [1, 6, 64] {{.*}} at [6, 1]>
// CHECK: hoisted [0]>
// CHECK: te.reduce {{.*}} extents [8]
// CHECK: } combine {

// One query: each block of keys is a task, and a second kernel joins the blocks.
// CHECK-LABEL: te.kernel @attention_1(
// CHECK: parallel 2
// CHECK: } : tensor<2x4x3x64xf32>, tensor<2x4x3x64xf32>, tensor<2x4x3x64xf32>
// CHECK-LABEL: te.kernel @attention_1_part(
// CHECK: } combine {
!keys = tensor<2x1024x64xf32>
func.func @main(%q: !keys, %k: !keys, %one: tensor<6x1x64xf32>) -> (!keys, tensor<6x1x64xf32>) {
  %0 = nn.attention %q, %k, %k scale 0.125 : f64 causal 0 : !keys
  %1 = nn.attention %one, %k, %k scale 0.125 : f64 : tensor<6x1x64xf32>
  func.return %0, %1 : !keys, tensor<6x1x64xf32>
}
