// RUN: lamina-opt %s | filecheck %s

// CHECK-LABEL: @constants
// CHECK-NEXT: nn.constant [-inf, nan, -0.0, 0xffc00001] : tensor<2x2xf32>
// CHECK-NEXT: nn.constant 0.1 : tensor<?x3xf16, #nn.indices<[n]>>
// CHECK-NEXT: nn.constant [true, false] : tensor<2xi1>
// CHECK-NEXT: nn.constant weight("{{.*}}/missing", 64, "0") : tensor<100xui8>
// CHECK-NEXT: nn.extents values [n * 2 + 2, min(4, n), n floordiv 2] : tensor<3xi64>
// CHECK-NEXT: nn.iota
func.func @constants(%x: tensor<?xf32, #nn.indices<[n]>>) {
  %0 = nn.constant [0xFF800000, nan, -0.0, 0xFFC00001] : tensor<2x2xf32>
  %1 = nn.constant 1e-1 : tensor<?x3xf16, #nn.indices<[n]>>
  %2 = nn.constant [1, false] : tensor<2xi1>
  %3 = nn.constant weight("missing", 64, "0") : tensor<100xui8>
  %4 = nn.extents values [2 * (n + 1), min(4, n), n floordiv 2] : tensor<3xi64>
  %5 = nn.iota : tensor<?xi64, #nn.indices<[n]>>
  func.return
}

// CHECK-LABEL: @movement
// CHECK-NEXT: nn.reshape %x : tensor<?x3xf32, #nn.indices<[n * 2]>>
// CHECK-NEXT: nn.transpose %x perm [1, 0]
// CHECK-NEXT: nn.broadcast %x axes [0, 2]
// CHECK-NEXT: nn.slice %x starts [n - 1, 1] steps [-1, 2]
// CHECK-NEXT: nn.pad %x, %fill low [1, 0]
// CHECK-NEXT: nn.concat %x, %x axis 1
// CHECK-NEXT: nn.gather %x, %i, %i axis 0
// CHECK-NEXT: nn.pack %x
// CHECK-NEXT: nn.unpack
func.func @movement(%x: tensor<?x6xf32, #nn.indices<[n]>>, %fill: tensor<f32>, %i: tensor<5xi64>) {
  %0 = nn.reshape %x : tensor<?x3xf32, #nn.indices<[2 * n]>>
  %1 = nn.transpose %x perm [1, 0] : tensor<6x?xf32, #nn.indices<[n]>>
  %2 = nn.broadcast %x axes [0, 2] : tensor<?x5x6xf32, #nn.indices<[n]>>
  %3 = nn.slice %x starts [n - 1, 1] steps [-1, 2] : tensor<?x3xf32, #nn.indices<[n]>>
  %4 = nn.pad %x, %fill low [1, 0] : tensor<?x8xf32, #nn.indices<[n + 1]>>
  %5 = nn.concat %x, %x axis 1 : tensor<?x12xf32, #nn.indices<[n]>>
  %6 = nn.gather %x, %i, %i axis 0 : tensor<5xf32>
  %7 = nn.pack %x : tensor<2x?x4xf32, #nn.indices<[n]>>
  %8 = nn.unpack %7 : tensor<?x6xf32, #nn.indices<[n]>>
  func.return
}

// CHECK-LABEL: @reductions_and_composites
// CHECK-NEXT: nn.reduce %x kind "max" axes [0, 2]
// CHECK-NEXT: nn.matmul %x, %y
// CHECK-NEXT: nn.conv %x, %w strides [2] dilations [1]
// CHECK-NEXT: nn.pool %x kind "add" window [2] strides [1] dilations [3]
// CHECK-NEXT: nn.softmax %x axis 1
// CHECK-NEXT: nn.layer_norm %x axes [1, 2] epsilon 1.000000e-05 : f64 : tensor<2x7x4xf32>
// CHECK-NEXT: nn.gelu %x approximate "tanh"
func.func @reductions_and_composites(%x: tensor<2x7x4xf32>, %y: tensor<2x4x5xf32>, %w: tensor<3x2x6xf32>) {
  %0 = nn.reduce %x kind "max" axes [0, 2] : tensor<7xf32>
  %1 = nn.matmul %x, %y : tensor<2x7x5xf32>
  %2 = nn.conv %x, %w strides [2] dilations [1] : tensor<2x3x6xf32>
  %3 = nn.pool %x kind "add" window [2] strides [1] dilations [3] : tensor<2x4x4xf32>
  %4 = nn.softmax %x axis 1 : tensor<2x7x4xf32>
  %5 = nn.layer_norm %x axes [1, 2] epsilon 1.0e-5 : f64 : tensor<2x7x4xf32>
  %6 = nn.gelu %x approximate "tanh" : tensor<2x7x4xf32>
  func.return
}

// CHECK-LABEL: @regions
// CHECK-NEXT: %stored = nn.init {
// CHECK: nn.group (%a = %x, %b = %stored) {
// CHECK-NEXT: nn.lt %a, %b : tensor<3xi1> loc("Less:0")
// CHECK-NEXT: nn.select %less, %a, %b attributes {note} :
// CHECK-NEXT: nn.yield %less, %least
// CHECK-NEXT: } : tensor<3xi1>, tensor<3xi64>
func.func @regions(%x: tensor<3xi64>) {
  %stored = nn.init {
    %count = nn.iota : tensor<3xi64>
    nn.yield %count
  } : tensor<3xi64>
  %0, %1 = nn.group (%a = %x, %b = %stored) {
    %less = nn.lt %a, %b : tensor<3xi1> loc("Less:0")
    %least = nn.select %less, %a, %b attributes {note} : tensor<3xi64>
    nn.yield %less, %least
  } : tensor<3xi1>, tensor<3xi64>
  func.return
}
