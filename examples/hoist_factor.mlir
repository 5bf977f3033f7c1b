// RUN: lamina-opt %s --load %S/hoist_factor.py -p hoist-factor | filecheck %s

// CHECK-LABEL: @invariant_factor_is_hoisted
// CHECK:      te.load %s[i0]
// CHECK-NEXT: te.reduce
// CHECK-NEXT:   te.load %x[i0, r0]
// CHECK-NEXT:   te.yield
// CHECK:      nn.mul
te.kernel @invariant_factor_is_hoisted(%x: tensor<5x37xf32>, %s: tensor<5xf32>) {
  %y = te.stage {
    %sum = te.reduce kind "add" axes [r0] extents [37] {
      %a = te.load %x[i0, r0] : f32
      %b = te.load %s[i0] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } : tensor<5xf32>
  te.yield %y
}

// CHECK-LABEL: @dot_product_stays
// CHECK:      te.load %v[r0]
// CHECK-NEXT: nn.mul
te.kernel @dot_product_stays(%x: tensor<5x37xf32>, %v: tensor<37xf32>) {
  %y = te.stage {
    %sum = te.reduce kind "add" axes [r0] extents [37] {
      %a = te.load %x[i0, r0] : f32
      %b = te.load %v[r0] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    te.yield %sum
  } : tensor<5xf32>
  te.yield %y
}
