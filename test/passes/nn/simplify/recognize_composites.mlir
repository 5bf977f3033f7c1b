// RUN: lamina-opt %s -p nn-recognize-composites | filecheck %s

// CHECK-LABEL: @spelled_softmax
// CHECK-NEXT: nn.softmax %x axis 1
// CHECK-NEXT: func.return
func.func @spelled_softmax(%x: tensor<4x4xf32>, %other: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %peak = nn.reduce %x kind "max" axes [1] : tensor<4xf32>
  %0 = nn.broadcast %peak axes [0] : tensor<4x4xf32>
  %1 = nn.sub %x, %0 : tensor<4x4xf32>
  %weights = nn.exp %1 : tensor<4x4xf32>
  %total = nn.reduce %weights kind "add" axes [1] : tensor<4xf32>
  %2 = nn.broadcast %total axes [0] : tensor<4x4xf32>
  %y = nn.div %weights, %2 : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @a_peak_along_another_axis
// CHECK-NOT: nn.softmax
// CHECK: func.return
func.func @a_peak_along_another_axis(%x: tensor<4x4xf32>, %other: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %peak = nn.reduce %x kind "max" axes [0] : tensor<4xf32>
  %0 = nn.broadcast %peak axes [1] : tensor<4x4xf32>
  %1 = nn.sub %x, %0 : tensor<4x4xf32>
  %weights = nn.exp %1 : tensor<4x4xf32>
  %total = nn.reduce %weights kind "add" axes [1] : tensor<4xf32>
  %2 = nn.broadcast %total axes [0] : tensor<4x4xf32>
  %y = nn.div %weights, %2 : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @a_total_repeated_along_the_wrong_axis
// CHECK-NOT: nn.softmax
// CHECK: func.return
func.func @a_total_repeated_along_the_wrong_axis(%x: tensor<4x4xf32>, %other: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %peak = nn.reduce %x kind "max" axes [1] : tensor<4xf32>
  %0 = nn.broadcast %peak axes [0] : tensor<4x4xf32>
  %1 = nn.sub %x, %0 : tensor<4x4xf32>
  %weights = nn.exp %1 : tensor<4x4xf32>
  %total = nn.reduce %weights kind "add" axes [1] : tensor<4xf32>
  %2 = nn.broadcast %total axes [1] : tensor<4x4xf32>
  %y = nn.div %weights, %2 : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @spelled_layer_norm
// CHECK-NEXT: nn.layer_norm %x axes [1] epsilon 1.250000e-01
// CHECK-NEXT: func.return
func.func @spelled_layer_norm(%x: tensor<4x4xf32>, %other: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %count = nn.constant 4.0 : tensor<4xf32>
  %sum = nn.reduce %x kind "add" axes [1] : tensor<4xf32>
  %mean = nn.div %sum, %count : tensor<4xf32>
  %0 = nn.broadcast %mean axes [0] : tensor<4x4xf32>
  %centred = nn.sub %x, %0 : tensor<4x4xf32>
  %squares = nn.mul %centred, %centred : tensor<4x4xf32>
  %1 = nn.reduce %squares kind "add" axes [1] : tensor<4xf32>
  %variance = nn.div %1, %count : tensor<4xf32>
  %epsilon = nn.constant 0.125 : tensor<4xf32>
  %2 = nn.add %variance, %epsilon : tensor<4xf32>
  %3 = nn.sqrt %2 : tensor<4xf32>
  %4 = nn.broadcast %3 axes [0] : tensor<4x4xf32>
  %y = nn.div %centred, %4 : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @statistics_of_another_row
// CHECK-NOT: nn.layer_norm
// CHECK: func.return
func.func @statistics_of_another_row(%x: tensor<4x4xf32>, %other: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %count = nn.constant 4.0 : tensor<4xf32>
  %sum = nn.reduce %x kind "add" axes [1] : tensor<4xf32>
  %mean = nn.div %sum, %count : tensor<4xf32>
  %0 = nn.broadcast %mean axes [1] : tensor<4x4xf32>
  %centred = nn.sub %x, %0 : tensor<4x4xf32>
  %squares = nn.mul %centred, %centred : tensor<4x4xf32>
  %1 = nn.reduce %squares kind "add" axes [1] : tensor<4xf32>
  %variance = nn.div %1, %count : tensor<4xf32>
  %epsilon = nn.constant 0.125 : tensor<4xf32>
  %2 = nn.add %variance, %epsilon : tensor<4xf32>
  %3 = nn.sqrt %2 : tensor<4xf32>
  %4 = nn.broadcast %3 axes [1] : tensor<4x4xf32>
  %y = nn.div %centred, %4 : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @an_unbiased_count
// CHECK-NOT: nn.layer_norm
// CHECK: func.return
func.func @an_unbiased_count(%x: tensor<4x4xf32>, %other: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %count = nn.constant 3.0 : tensor<4xf32>
  %sum = nn.reduce %x kind "add" axes [1] : tensor<4xf32>
  %mean = nn.div %sum, %count : tensor<4xf32>
  %0 = nn.broadcast %mean axes [0] : tensor<4x4xf32>
  %centred = nn.sub %x, %0 : tensor<4x4xf32>
  %squares = nn.mul %centred, %centred : tensor<4x4xf32>
  %1 = nn.reduce %squares kind "add" axes [1] : tensor<4xf32>
  %variance = nn.div %1, %count : tensor<4xf32>
  %epsilon = nn.constant 0.125 : tensor<4xf32>
  %2 = nn.add %variance, %epsilon : tensor<4xf32>
  %3 = nn.sqrt %2 : tensor<4xf32>
  %4 = nn.broadcast %3 axes [0] : tensor<4x4xf32>
  %y = nn.div %centred, %4 : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @a_covariance
// CHECK-NOT: nn.layer_norm
// CHECK: func.return
func.func @a_covariance(%x: tensor<4x4xf32>, %other: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %count = nn.constant 4.0 : tensor<4xf32>
  %sum = nn.reduce %x kind "add" axes [1] : tensor<4xf32>
  %mean = nn.div %sum, %count : tensor<4xf32>
  %0 = nn.broadcast %mean axes [0] : tensor<4x4xf32>
  %centred = nn.sub %x, %0 : tensor<4x4xf32>
  %squares = nn.mul %centred, %other : tensor<4x4xf32>
  %1 = nn.reduce %squares kind "add" axes [1] : tensor<4xf32>
  %variance = nn.div %1, %count : tensor<4xf32>
  %epsilon = nn.constant 0.125 : tensor<4xf32>
  %2 = nn.add %variance, %epsilon : tensor<4xf32>
  %3 = nn.sqrt %2 : tensor<4xf32>
  %4 = nn.broadcast %3 axes [0] : tensor<4x4xf32>
  %y = nn.div %centred, %4 : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @exact_gelu
// CHECK-NEXT: nn.gelu %x approximate "none"
// CHECK-NEXT: func.return
func.func @exact_gelu(%x: tensor<4x4xf32>, %other: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %root = nn.constant 1.4142135 : tensor<4x4xf32>
  %one = nn.constant 1.0 : tensor<4x4xf32>
  %half = nn.constant 0.5 : tensor<4x4xf32>
  %0 = nn.div %x, %root : tensor<4x4xf32>
  %1 = nn.erf %0 : tensor<4x4xf32>
  %gate = nn.add %1, %one : tensor<4x4xf32>
  %2 = nn.mul %x, %gate : tensor<4x4xf32>
  %y = nn.mul %2, %half : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @a_rough_root_of_two
// CHECK-NOT: nn.gelu
// CHECK: func.return
func.func @a_rough_root_of_two(%x: tensor<4x4xf32>, %other: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %root = nn.constant 1.414 : tensor<4x4xf32>
  %one = nn.constant 1.0 : tensor<4x4xf32>
  %half = nn.constant 0.5 : tensor<4x4xf32>
  %0 = nn.div %x, %root : tensor<4x4xf32>
  %1 = nn.erf %0 : tensor<4x4xf32>
  %gate = nn.add %1, %one : tensor<4x4xf32>
  %2 = nn.mul %x, %gate : tensor<4x4xf32>
  %y = nn.mul %2, %half : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @a_gate_on_another_tensor
// CHECK-NOT: nn.gelu
// CHECK: func.return
func.func @a_gate_on_another_tensor(%x: tensor<4x4xf32>, %other: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %root = nn.constant 1.4142135 : tensor<4x4xf32>
  %one = nn.constant 1.0 : tensor<4x4xf32>
  %half = nn.constant 0.5 : tensor<4x4xf32>
  %0 = nn.div %x, %root : tensor<4x4xf32>
  %1 = nn.erf %0 : tensor<4x4xf32>
  %gate = nn.add %1, %one : tensor<4x4xf32>
  %2 = nn.mul %other, %gate : tensor<4x4xf32>
  %y = nn.mul %2, %half : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @tanh_gelu
// CHECK-NEXT: nn.gelu %x approximate "tanh"
// CHECK-NEXT: func.return
func.func @tanh_gelu(%x: tensor<4x4xf32>, %other: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %one = nn.constant 1.0 : tensor<4x4xf32>
  %half = nn.constant 0.5 : tensor<4x4xf32>
  %cubic = nn.constant 0.044715 : tensor<4x4xf32>
  %slope = nn.constant 0.7978846 : tensor<4x4xf32>
  %0 = nn.mul %x, %x : tensor<4x4xf32>
  %1 = nn.mul %0, %cubic : tensor<4x4xf32>
  %2 = nn.add %one, %1 : tensor<4x4xf32>
  %3 = nn.mul %x, %slope : tensor<4x4xf32>
  %4 = nn.mul %3, %2 : tensor<4x4xf32>
  %5 = nn.tanh %4 : tensor<4x4xf32>
  %gate = nn.add %one, %5 : tensor<4x4xf32>
  %6 = nn.mul %half, %x : tensor<4x4xf32>
  %y = nn.mul %6, %gate : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}
