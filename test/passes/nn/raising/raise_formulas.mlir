// RUN: lamina-opt %s -p nn-raise-formulas | filecheck %s

// CHECK-LABEL: @views_and_broadcasts
// CHECK-NEXT: nn.slice %a starts [1, 8] steps [2, -1] : tensor<3x5xf32>
// CHECK-NEXT: nn.transpose
// CHECK-NEXT: nn.broadcast %b axes [0]
// CHECK-NEXT: nn.add
func.func @views_and_broadcasts(%a: tensor<7x9xf32>, %b: tensor<5xf32>) -> tensor<5x3xf32> {
  %y = te.compute (%a0 = %a, %b0 = %b) {
    %p = te.load %a0[2 * i1 + 1, 8 - i0] : f32
    %q = te.load %b0[i0] : f32
    %v = nn.add %p, %q : f32
    te.yield %v
  } : tensor<5x3xf32>
  func.return %y : tensor<5x3xf32>
}

// CHECK-LABEL: @reshape
// CHECK-NEXT: nn.reshape %a
// CHECK-NEXT: func.return
func.func @reshape(%a: tensor<6x10xf32>) -> tensor<4x15xf32> {
  %y = te.compute (%a0 = %a) {
    %v = te.load %a0[(15 * i0 + i1) floordiv 10, (15 * i0 + i1) mod 10] : f32
    te.yield %v
  } : tensor<4x15xf32>
  func.return %y : tensor<4x15xf32>
}

// CHECK-LABEL: @diagonal_stays
// CHECK-NEXT: te.compute
func.func @diagonal_stays(%a: tensor<5x5xf32>) -> tensor<5xf32> {
  %y = te.compute (%a0 = %a) {
    %v = te.load %a0[i0, i0] : f32
    te.yield %v
  } : tensor<5xf32>
  func.return %y : tensor<5xf32>
}

// CHECK-LABEL: @box_is_padding
// CHECK: nn.pad %a, %{{\w+}} low [1] : tensor<8xf32>
func.func @box_is_padding(%a: tensor<5xf32>) -> tensor<8xf32> {
  %y = te.compute (%a0 = %a) {
    %r = te.if nonnegative [i0 - 1, 5 - i0] {
      %v = te.load %a0[i0 - 1] : f32
      te.yield %v
    } {
      %zero = nn.constant 0.0 : f32
      te.yield %zero
    } : f32
    te.yield %r
  } : tensor<8xf32>
  func.return %y : tensor<8xf32>
}

// CHECK-LABEL: @triangle_stays
// CHECK-NEXT: te.compute
func.func @triangle_stays(%a: tensor<5x5xf32>) -> tensor<5x5xf32> {
  %y = te.compute (%a0 = %a) {
    %r = te.if nonnegative [i0 - i1] {
      %v = te.load %a0[i0, i1] : f32
      te.yield %v
    } {
      %zero = nn.constant 0.0 : f32
      te.yield %zero
    } : f32
    te.yield %r
  } : tensor<5x5xf32>
  func.return %y : tensor<5x5xf32>
}

// CHECK-LABEL: @index_from_data
// CHECK-NEXT: nn.gather %a, %b axis 0
func.func @index_from_data(%a: tensor<9x4xf32>, %b: tensor<3xi64>) -> tensor<3x4xf32> {
  %y = te.compute (%a0 = %a, %b0 = %b) {
    %row = te.load %b0[i0] : i64
    %v = te.load %a0[%row, i1] : f32
    te.yield %v
  } : tensor<3x4xf32>
  func.return %y : tensor<3x4xf32>
}

// CHECK-LABEL: @product
// CHECK-NEXT: [[B:%\w+]] = nn.transpose %b
// CHECK-NEXT: nn.matmul %a, [[B]]
func.func @product(%a: tensor<3x7xf32>, %b: tensor<5x7xf32>) -> tensor<3x5xf32> {
  %y = te.compute (%a0 = %a, %b0 = %b) {
    %t = te.reduce kind "add" axes [r0] extents [7] {
      %p = te.load %a0[i0, r0] : f32
      %q = te.load %b0[i1, r0] : f32
      %v = nn.mul %p, %q : f32
      te.yield %v
    } : f32
    te.yield %t
  } : tensor<3x5xf32>
  func.return %y : tensor<3x5xf32>
}

// CHECK-LABEL: @dot_of_each_row_is_no_product
// CHECK-NEXT: nn.mul %a, %b
// CHECK-NEXT: nn.reduce
func.func @dot_of_each_row_is_no_product(%a: tensor<3x7xf32>, %b: tensor<3x7xf32>) -> tensor<3xf32> {
  %y = te.compute (%a0 = %a, %b0 = %b) {
    %t = te.reduce kind "add" axes [r0] extents [7] {
      %p = te.load %a0[i0, r0] : f32
      %q = te.load %b0[i0, r0] : f32
      %v = nn.mul %p, %q : f32
      te.yield %v
    } : f32
    te.yield %t
  } : tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK-LABEL: @terms_that_outnumber_the_operands_stay
// CHECK-NEXT: te.compute
func.func @terms_that_outnumber_the_operands_stay(%a: tensor<3x7xf32>, %b: tensor<5x7xf32>) -> tensor<3x5xf32> {
  %y = te.compute (%a0 = %a, %b0 = %b) {
    %t = te.reduce kind "min" axes [r0] extents [7] {
      %p = te.load %a0[i0, r0] : f32
      %q = te.load %b0[i1, r0] : f32
      %v = nn.add %p, %q : f32
      te.yield %v
    } : f32
    te.yield %t
  } : tensor<3x5xf32>
  func.return %y : tensor<3x5xf32>
}

// CHECK-LABEL: @convolution_goes_channels_last
// CHECK: nn.conv {{.*}} strides [2] dilations [3] : tensor<1x5x6xf32>
func.func @convolution_goes_channels_last(%a: tensor<4x15xf32>, %b: tensor<6x4x3xf32>) -> tensor<6x5xf32> {
  %y = te.compute (%a0 = %a, %b0 = %b) {
    %t = te.reduce kind "add" axes [r0, r1] extents [4, 3] {
      %p = te.load %a0[r0, 2 * i1 + 3 * r1] : f32
      %q = te.load %b0[i0, r0, r1] : f32
      %v = nn.mul %p, %q : f32
      te.yield %v
    } : f32
    te.yield %t
  } : tensor<6x5xf32>
  func.return %y : tensor<6x5xf32>
}

// CHECK-LABEL: @pool
// CHECK: nn.pool {{.*}} kind "max" window [3] strides [2]
func.func @pool(%a: tensor<11x4xf32>) -> tensor<5x4xf32> {
  %y = te.compute (%a0 = %a) {
    %t = te.reduce kind "max" axes [r0] extents [3] {
      %v = te.load %a0[2 * i0 + r0, i1] : f32
      te.yield %v
    } : f32
    te.yield %t
  } : tensor<5x4xf32>
  func.return %y : tensor<5x4xf32>
}

// The gradient of a convolution of stride 2.
// CHECK-LABEL: @phases_take_only_their_own_taps
// CHECK: nn.conv {{.*}} : tensor<1x5x8xf32>
// CHECK: nn.matmul
// CHECK: nn.concat {{.*}} : tensor<5x2x8xf32>
// CHECK-NOT: te.compute
func.func @phases_take_only_their_own_taps(%a: tensor<6x4xf32>, %b: tensor<3x4x8xf32>) -> tensor<10x8xf32> {
  %y = te.compute (%a0 = %a, %b0 = %b) {
    %t = te.reduce kind "add" axes [r0, r1] extents [2, 4] {
      %m = te.if nonnegative [2 - i0 mod 2 - 2 * r0] {
        %p = te.load %a0[i0 floordiv 2 - r0 + 1, r1] : f32
        %q = te.load %b0[i0 mod 2 + 2 * r0, r1, i1] : f32
        %v = nn.mul %p, %q : f32
        te.yield %v
      } {
        %zero = nn.constant 0.0 : f32
        te.yield %zero
      } : f32
      te.yield %m
    } : f32
    te.yield %t
  } : tensor<10x8xf32>
  func.return %y : tensor<10x8xf32>
}

// CHECK-LABEL: @masked_taps_are_padding_with_a_fallback
// CHECK: nn.pad
// CHECK: nn.conv
// CHECK: te.compute
// CHECK: te.reduce
// CHECK: nn.select {{.*}}unlikely
func.func @masked_taps_are_padding_with_a_fallback(%a: tensor<6x4xf32>, %b: tensor<3x4x8xf32>) -> tensor<8x8xf32> {
  %y = te.compute (%a0 = %a, %b0 = %b) {
    %t = te.reduce kind "add" axes [r0, r1] extents [3, 4] {
      %m = te.if nonnegative [i0 - r0, 5 - i0 + r0] {
        %p = te.load %a0[i0 - r0, r1] : f32
        %q = te.load %b0[r0, r1, i1] : f32
        %v = nn.mul %p, %q : f32
        te.yield %v
      } {
        %zero = nn.constant 0.0 : f32
        te.yield %zero
      } : f32
      te.yield %m
    } : f32
    te.yield %t
  } : tensor<8x8xf32>
  func.return %y : tensor<8x8xf32>
}

// CHECK-LABEL: @mask_on_both_factors_stays
// CHECK-NOT: nn.conv
// CHECK-NOT: unlikely
func.func @mask_on_both_factors_stays(%a: tensor<6x4xf32>, %b: tensor<3x4x8xf32>) -> tensor<8x8xf32> {
  %y = te.compute (%a0 = %a, %b0 = %b) {
    %t = te.reduce kind "add" axes [r0, r1] extents [3, 4] {
      %m = te.if nonnegative [i0 - r0 - i1, i0 - r0, 5 - i0 + r0] {
        %p = te.load %a0[i0 - r0, r1] : f32
        %q = te.load %b0[r0, r1, i1] : f32
        %v = nn.mul %p, %q : f32
        te.yield %v
      } {
        %zero = nn.constant 0.0 : f32
        te.yield %zero
      } : f32
      te.yield %m
    } : f32
    te.yield %t
  } : tensor<8x8xf32>
  func.return %y : tensor<8x8xf32>
}
