// RUN: lamina-opt %s -p 'nn-kv-cache{capacity=16}' | filecheck %s
// RUN: lamina-opt %s -p nn-kv-cache | filecheck %s --check-prefix=IDLE
// RUN: lamina-opt %s -fkv_cache=16 -p lamina-plan | filecheck %s --check-prefix=PLAN

// CHECK: func.func @main(%new: {{.*}}, %[[LENGTH:\w+]]: tensor<1xi64> {{.*}}, %[[CACHE:\w+]]: tensor<16x4xf32> {{.*}}nn.appended
// CHECK: nn.gather {{.*}}the capacity of kv_cache
// CHECK: %[[CHECKED:.*]] = nn.add %[[LENGTH]]
// CHECK-NEXT: nn.measure %[[CHECKED]] names [past]
// CHECK-NOT: nn.concat
// CHECK: %[[NEXT:.*]] = nn.update_slice %new, %{{.*}}, %[[CACHE]]
// CHECK-NEXT: nn.slice %[[NEXT]] {{.*}}#nn.indices<[n + past]>
// IDLE: nn.concat

// PLAN: %[[CACHE:.*]] = plan.variable {{.*}}f32[16, 4]
// PLAN-NOT: plan.copy
// PLAN: plan.launch @update_slice({{.*}}) into (%[[CACHE]])
// PLAN-NOT: plan.copy
!past = tensor<?x4xf32, #nn.indices<[past]>>
!new = tensor<?x4xf32, #nn.indices<[n]>>
!present = tensor<?x4xf32, #nn.indices<[n + past]>>
func.func @main(%new: !new, %past: !past) -> (tensor<4xf32>, !present) {
  %present = nn.concat %past, %new axis 0 : !present
  %sum = nn.reduce %present kind "add" axes [0] : tensor<4xf32>
  func.return %sum, %present : tensor<4xf32>, !present
}
