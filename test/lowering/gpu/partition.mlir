// RUN: lamina-opt %s --split-input-file -p 'nn-fuse{operand_tiles=true},nn-to-te,te-inline,gpu-partition' | filecheck %s

// CHECK-LABEL: te.kernel @softmax
// CHECK-NOT:   te.kernel
// CHECK-LABEL: @a_row_stays_one_launch
// CHECK-NEXT:    te.call @softmax
// CHECK-NEXT:    func.return
func.func @a_row_stays_one_launch(%x: tensor<37x300xf32>) -> tensor<37x300xf32> {
  %y = nn.softmax %x axis 1 : tensor<37x300xf32>
  func.return %y : tensor<37x300xf32>
}

// -----

// CHECK-LABEL: @few_long_rows_are_split
// CHECK-NEXT:    %[[PARTS:.*]] = te.call @reduce(%x) : tensor<{{[0-9]+}}x3xf32>
// CHECK-NEXT:    te.call @reduce_part(%[[PARTS]]) : tensor<3xf32>
func.func @few_long_rows_are_split(%x: tensor<3x1000000xf32>) -> tensor<3xf32> {
  %y = nn.reduce %x kind "add" axes [1] : tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// -----

// CHECK-LABEL: @many_rows_are_not
// CHECK-NEXT:    te.call @reduce(%x) : tensor<3000xf32>
// CHECK-NEXT:    func.return
func.func @many_rows_are_not(%x: tensor<3000x100000xf32>) -> tensor<3000xf32> {
  %y = nn.reduce %x kind "add" axes [1] : tensor<3000xf32>
  func.return %y : tensor<3000xf32>
}

// -----

// The epilogue goes with the second launch, which sees the whole sum.
// CHECK-LABEL: te.kernel @matmul(
// CHECK-NOT:     nn.tanh
// CHECK-LABEL: te.kernel @matmul_part(
// CHECK:         nn.tanh
func.func @a_long_sum_is_split(%a: tensor<48x8192xf32>, %b: tensor<8192x40xf32>) -> tensor<48x40xf32> {
  %m = nn.matmul %a, %b : tensor<48x40xf32>
  %y = nn.tanh %m : tensor<48x40xf32>
  func.return %y : tensor<48x40xf32>
}

// -----

// CHECK-LABEL: te.kernel @conv
// CHECK-NEXT:    te.stage
// CHECK-NEXT:      te.reduce
// CHECK-NEXT:        te.if
// CHECK-LABEL: @padding_is_part_of_the_operand
// CHECK-NEXT:    te.call @conv
// CHECK-NEXT:    func.return
func.func @padding_is_part_of_the_operand(%x: tensor<8x55x57x16xf32>, %w: tensor<3x3x16x24xf32>) -> tensor<8x55x57x24xf32> {
  %zero = nn.constant 0.0 : tensor<f32>
  %p = nn.pad %x, %zero low [0, 1, 1, 0] : tensor<8x57x59x16xf32>
  %y = nn.conv %p, %w strides [1, 1] dilations [1, 1] : tensor<8x55x57x24xf32>
  func.return %y : tensor<8x55x57x24xf32>
}

// -----

// Every row would compute every column's sum again.
te.kernel @both_ways(%x: tensor<70x90xf32>) {
  %columns = te.stage {
    %sum = te.reduce kind "add" axes [r0] extents [70] {
      %v = te.load %x[r0, i0] : f32
      te.yield %v
    } : f32
    te.yield %sum
  } : tensor<90xf32>
  %y = te.stage {
    %peak = te.reduce kind "max" axes [r0] extents [90] {
      %v = te.load %x[i0, r0] : f32
      te.yield %v
    } : f32
    %sum = te.load %columns[i1] : f32
    %r = nn.div %sum, %peak : f32
    te.yield %r
  } : tensor<70x90xf32>
  te.yield %y
}

// CHECK-LABEL: @a_stage_that_rows_share_gets_its_own_launch
// CHECK-NEXT:    %[[SUMS:.*]] = te.call @both_ways(%x) : tensor<90xf32>
// CHECK-NEXT:    te.call @both_ways_part(%x, %[[SUMS]]) : tensor<70x90xf32>
func.func @a_stage_that_rows_share_gets_its_own_launch(%x: tensor<70x90xf32>) -> tensor<70x90xf32> {
  %y = te.call @both_ways(%x) : tensor<70x90xf32>
  func.return %y : tensor<70x90xf32>
}

// -----

// CHECK-LABEL: @one_query_divides_its_keys
// CHECK-NEXT:    %[[PEAK:.*]], %[[MASS:.*]], %[[TOTAL:.*]] = te.call {{.*}} : tensor<[[PARTS:[0-9]+]]x8x64xf32>,
// CHECK-NEXT:    te.call {{.*}}%[[PEAK]]{{.*}} : tensor<8x1x64xf32>
// CHECK-NEXT:    func.return
func.func @one_query_divides_its_keys(%q: tensor<8x1x64xf32>, %k: tensor<8x?x64xf32, #nn.indices<[n]>>) -> tensor<8x1x64xf32> {
  %t = nn.transpose %k perm [0, 2, 1] : tensor<8x64x?xf32, #nn.indices<[n]>>
  %s = nn.matmul %q, %t : tensor<8x1x?xf32, #nn.indices<[n]>>
  %w = nn.softmax %s axis 2 : tensor<8x1x?xf32, #nn.indices<[n]>>
  %y = nn.matmul %w, %k : tensor<8x1x64xf32>
  func.return %y : tensor<8x1x64xf32>
}
