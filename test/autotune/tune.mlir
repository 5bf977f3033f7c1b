// RUN: rm -rf %t && cp -r %S/stored %t
// RUN: env LAMINA_CACHE_DIR=%t lamina-opt %s -mtriple=aarch64-apple-darwin -p 'te-schedule,te-tune{threads=2}' | filecheck %s
// RUN: env LAMINA_CACHE_DIR=%t lamina-opt %s -mtriple=aarch64-apple-darwin -p 'te-schedule,te-tune{threads=3}' | filecheck %s --check-prefix=OTHER

// The records in stored/ have format version 1. They must apply in every release.

// OTHER: te.kernel @recorded
// OTHER-NOT: tile [3, 4]

// CHECK-LABEL: te.kernel @recorded
// CHECK-NEXT: #te.nest<axes {{.*}} tile [3, 4] loops {{.*}} lanes 4 unroll 2>
te.kernel @recorded(%x: tensor<13x24xf32>, %w: tensor<24x40xf32>) {
  %y = te.stage {
    %sum = te.reduce kind "add" axes [r0] extents [24] {
      %a = te.load %x[i0, r0] : f32
      %b = te.load %w[r0, i1] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } : tensor<13x40xf32>
  te.yield %y
}

// CHECK-LABEL: te.kernel @a_schedule_by_hand_stays
// CHECK-NEXT: tile [1, 1]
te.kernel @a_schedule_by_hand_stays(%x: tensor<13x24xf32>, %w: tensor<24x40xf32>) {
  %y = te.stage nest #te.nest<axes [[0], [1]] tile [1, 1] loops [[0, 1], [1, 1]]> {
    %sum = te.reduce kind "add" axes [r0] extents [24] {
      %a = te.load %x[i0, r0] : f32
      %b = te.load %w[r0, i1] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } : tensor<13x40xf32>
  te.yield %y
}

func.func @main(%x: tensor<13x24xf32>, %w: tensor<24x40xf32>) -> (tensor<13x40xf32>, tensor<13x40xf32>) {
  %y = te.call @recorded(%x, %w) : tensor<13x40xf32>
  %z = te.call @a_schedule_by_hand_stays(%x, %w) : tensor<13x40xf32>
  func.return %y, %z : tensor<13x40xf32>, tensor<13x40xf32>
}
