// RUN: lamina-opt %s -fkv_cache=16 --device cuda -march sm_80 -p lamina-plan | filecheck %s
// RUN: lamina-opt %s -fkv_cache=16 --device cuda -march sm_80 -p lamina-loops | filecheck %s --check-prefix=SIMT
// RUN: lamina-opt %s --device cuda -march sm_80 -p lamina-plan | filecheck %s --check-prefix=IDLE

// CHECK:      te.kernel @reduce({{.*}}: tensor<16x4xf32>, {{.*}}: tensor<1xi64>)
// CHECK:      simt.loaded_extents = #nn.indices<[past]>
// CHECK:      %[[CACHE:.*]] = plan.variable {{.*}}f32[16, 4]
// CHECK:      plan.measure %[[SIZES:.*]] names [past]
// CHECK:      plan.launch @update_slice({{.*}}) into (%[[CACHE]])
// CHECK:      plan.launch @reduce(%[[CACHE]], %[[SIZES]])

// IDLE-NOT:   simt.loaded_extents

// SIMT:       simt.kernel @update_slice
// SIMT:       simt.tied
!past = tensor<?x4xf32, #nn.indices<[past]>>
!new = tensor<?x4xf32, #nn.indices<[n]>>
!present = tensor<?x4xf32, #nn.indices<[n + past]>>
func.func @main(%new: !new, %past: !past) -> (tensor<4xf32>, !present) {
  %present = nn.concat %past, %new axis 0 : !present
  %sum = nn.reduce %present kind "add" axes [0] : tensor<4xf32>
  func.return %sum, %present : tensor<4xf32>, !present
}
