// RUN: lamina-opt %s -p te-inline | filecheck %s

// CHECK-LABEL: @epilogue_takes_in_its_reduction
// CHECK-NEXT: te.stage
// CHECK-NEXT: te.reduce
// CHECK-NEXT: te.load %x[i1, i0, r0]
// CHECK: nn.exp
// CHECK-NOT: te.stage
te.kernel @epilogue_takes_in_its_reduction(%x: tensor<3x5x7xf32>) {
  %sums = te.stage {
    %s = te.reduce kind "add" axes [r0] extents [7] {
      %v = te.load %x[i0, i1, r0] : f32
      te.yield %v
    } : f32
    te.yield %s
  } : tensor<3x5xf32>
  %y = te.stage {
    %v = te.load %sums[i1, i0] : f32
    %e = nn.exp %v : f32
    te.yield %e
  } : tensor<5x3xf32>
  te.yield %y
}

// CHECK-LABEL: @repeated_arithmetic_stays_and_its_view_goes
// CHECK-NEXT: [[E:%\w+]] = te.stage
// CHECK: nn.exp
// CHECK: te.stage
// CHECK-NEXT: te.load [[E]][i1]
// CHECK-NOT: te.stage
te.kernel @repeated_arithmetic_stays_and_its_view_goes(%x: tensor<3xf32>) {
  %exps = te.stage {
    %v = te.load %x[i0] : f32
    %e = nn.exp %v : f32
    te.yield %e
  } : tensor<3xf32>
  %wide = te.stage {
    %v = te.load %exps[i1] : f32
    te.yield %v
  } : tensor<5x3xf32>
  %y = te.stage {
    %v = te.load %wide[i0, i1] : f32
    %n = nn.neg %v : f32
    te.yield %n
  } : tensor<5x3xf32>
  te.yield %y
}

// CHECK-LABEL: @transposed_operand_of_a_product_stays
// CHECK-NEXT: te.stage
// CHECK-NEXT: te.load %b[i1, i0]
// CHECK: te.stage
te.kernel @transposed_operand_of_a_product_stays(%a: tensor<9x7xf32>, %b: tensor<33x7xf32>) {
  %t = te.stage {
    %v = te.load %b[i1, i0] : f32
    te.yield %v
  } : tensor<7x33xf32>
  %y = te.stage {
    %s = te.reduce kind "add" axes [r0] extents [7] {
      %u = te.load %a[i0, r0] : f32
      %v = te.load %t[r0, i1] : f32
      %p = nn.mul %u, %v : f32
      te.yield %p
    } : f32
    te.yield %s
  } : tensor<9x33xf32>
  te.yield %y
}

// CHECK-LABEL: @view_that_is_indexed_by_data_keeps_its_range
// CHECK-COUNT-2: te.stage
te.kernel @view_that_is_indexed_by_data_keeps_its_range(%x: tensor<9xf32>, %i: tensor<3xi64>) {
  %part = te.stage {
    %v = te.load %x[i0 + 2] : f32
    te.yield %v
  } : tensor<5xf32>
  %y = te.stage {
    %j = te.load %i[i0] : i64
    %v = te.load %part[%j] : f32
    te.yield %v
  } : tensor<3xf32>
  te.yield %y
}
