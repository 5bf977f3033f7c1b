// RUN: not lamina-opt %s --split-input-file 2>&1 | filecheck %s

// CHECK: nn.add: cannot give f32[2, 3] from f32[2, 3] and f32[3]
func.func @main(%x: tensor<2x3xf32>, %y: tensor<3xf32>) {
  %0 = nn.add %x, %y : tensor<2x3xf32>
  func.return
}

// -----

// CHECK: nn.exp: exp is not defined on int32
func.func @main(%x: tensor<3xi32>) {
  %0 = nn.exp %x : tensor<3xi32>
  func.return
}

// -----

// CHECK: nn.mul: takes 2 operands
func.func @main(%x: tensor<3xf32>) {
  %0 = nn.mul %x : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.lt: the result must be i1[3], got f32[3]
func.func @main(%x: tensor<3xf32>) {
  %0 = nn.lt %x, %x : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.select: cannot give f32[3] from
func.func @main(%x: tensor<3xf32>) {
  %0 = nn.select %x, %x, %x : tensor<3xf32>
  func.return
}

// -----

// CHECK: must name each symbolic dimension
func.func @main(%x: tensor<?xf32>) {
  %0 = nn.neg %x : tensor<?xf32>
  func.return
}

// -----

// CHECK: 2 elements do not fill [3]
func.func @main() {
  %0 = nn.constant [1.0, 2.0] : tensor<3xf32>
  func.return
}

// -----

// CHECK: 300 is not a value of type int8
func.func @main() {
  %0 = nn.constant 300 : tensor<i8>
  func.return
}

// -----

// CHECK: nn.extents: each element needs one value
func.func @main() {
  %0 = nn.extents values [n] : tensor<2xi64>
  func.return
}

// -----

// CHECK: nn.reshape: cannot reshape f32[2, 3] to [7]
func.func @main(%x: tensor<2x3xf32>) {
  %0 = nn.reshape %x : tensor<7xf32>
  func.return
}

// -----

// CHECK: nn.transpose: [1, 1] is not an order of 2 axes
func.func @main(%x: tensor<2x3xf32>) {
  %0 = nn.transpose %x perm [1, 1] : tensor<3x3xf32>
  func.return
}

// -----

// CHECK: nn.transpose: {{.*}}perm
func.func @main(%x: tensor<2x3xf32>) {
  %0 = nn.transpose %x : tensor<3x2xf32>
  func.return
}

// -----

// CHECK: nn.broadcast: cannot broadcast [3] to [2, 3]
func.func @main(%x: tensor<3xf32>) {
  %0 = nn.broadcast %x axes [0] : tensor<2x3xf32>
  func.return
}

// -----

// CHECK: nn.slice: index 5 is outside an axis of 5
func.func @main(%x: tensor<5xf32>) {
  %0 = nn.slice %x starts [1] steps [2] : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.slice: a step cannot be 0
func.func @main(%x: tensor<5xf32>) {
  %0 = nn.slice %x starts [1] steps [0] : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.pad: padding cannot be negative
func.func @main(%x: tensor<5xf32>, %fill: tensor<f32>) {
  %0 = nn.pad %x, %fill low [2] : tensor<6xf32>
  func.return
}

// -----

// CHECK: nn.concat: cannot join f32[2, 3] and f32[2, 4] along axis 0
func.func @main(%x: tensor<2x3xf32>, %y: tensor<2x4xf32>) {
  %0 = nn.concat %x, %y axis 0 : tensor<4x3xf32>
  func.return
}

// -----

// CHECK: nn.gather: indices must be i64
func.func @main(%x: tensor<5xf32>, %i: tensor<2xi32>) {
  %0 = nn.gather %x, %i axis 0 : tensor<2xf32>
  func.return
}

// -----

// CHECK: nn.unpack: f32[2, 3, 4] is not f32[3, 9] packed
func.func @main(%x: tensor<2x3x4xf32>) {
  %0 = nn.unpack %x : tensor<3x9xf32>
  func.return
}

// -----

// CHECK: nn.reduce: kind must be one of add, mul, max, min, got 'mean'
func.func @main(%x: tensor<2x3xf32>) {
  %0 = nn.reduce %x kind "mean" axes [0] : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.reduce: axes must increase and be below 2, got [1, 0]
func.func @main(%x: tensor<2x3xf32>) {
  %0 = nn.reduce %x kind "add" axes [1, 0] : tensor<f32>
  func.return
}

// -----

// CHECK: node '/layer2/MatMul': nn.matmul: inner dimensions must match, got f32[4, 8] and f32[7, 2]
func.func @main(%x: tensor<4x8xf32>, %y: tensor<7x2xf32>) {
  %0 = nn.matmul %x, %y : tensor<4x2xf32> loc("/layer2/MatMul")
  func.return
}

// -----

// CHECK: nn.conv: 4 input and 2 output channels do not form groups of 3 inputs
func.func @main(%x: tensor<1x7x4xf32>, %w: tensor<3x3x2xf32>) {
  %0 = nn.conv %x, %w strides [1] dilations [1] : tensor<1x5x2xf32>
  func.return
}

// -----

// CHECK: nn.pool: a window that spans 5 does not fit an axis of 2
func.func @main(%x: tensor<1x2x4xf32>) {
  %0 = nn.pool %x kind "max" window [5] strides [1] dilations [1] : tensor<1x0x4xf32>
  func.return
}

// -----

// CHECK: nn.softmax: is not defined on int32
func.func @main(%x: tensor<3xi32>) {
  %0 = nn.softmax %x axis 0 : tensor<3xi32>
  func.return
}

// -----

// CHECK: nn.gelu: approximate must be 'none' or 'tanh'
func.func @main(%x: tensor<3xf32>) {
  %0 = nn.gelu %x approximate "fast" : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.yield: an operand is not defined before this use
func.func @main(%x: tensor<3xf32>) {
  %0 = nn.init { nn.yield %x } : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.group: the region must yield tensor<4xf32>
func.func @main(%x: tensor<3xf32>) {
  %0 = nn.group (%a = %x) { nn.yield %a } : tensor<4xf32>
  func.return
}

// -----

// CHECK: nn.attention: 3 heads cannot share 2 heads of keys
func.func @main(%q: tensor<3x4x8xf32>, %k: tensor<2x5x8xf32>) {
  %0 = nn.attention %q, %k, %k scale 1.0 : f64 : tensor<3x4x8xf32>
  func.return
}

// -----

// CHECK: nn.attention: a mask must be [2, 5, 5], got [5, 5]
func.func @main(%k: tensor<2x5x8xf32>, %mask: tensor<5x5xi1>) {
  %0 = nn.attention %k, %k, %k, %mask scale 1.0 : f64 : tensor<2x5x8xf32>
  func.return
}

// -----

// CHECK: nn.generic_reduce: the combiner takes the earlier values, and then the later ones
func.func @main(%x: tensor<5xf32>, %zero: tensor<f32>) {
  %0 = nn.generic_reduce %x, %zero axes [0] {
  ^bb0(%a: f32):
    nn.yield %a
  } : tensor<f32>
  func.return
}
