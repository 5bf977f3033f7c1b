// RUN: not lamina-opt %s --split-input-file 2>&1 | filecheck %s

// CHECK: nn.loop: it needs a count, unless it is conditional and scans nothing
func.func @main(%c: tensor<i1>, %x: tensor<3xf32>) {
  %0 = nn.loop carry (%a = %x) {
    nn.yield %a
  } : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.loop: the count cannot be negative, got -1
func.func @main(%c: tensor<i1>, %x: tensor<3xf32>) {
  %0 = nn.loop count -1 carry (%a = %x) {
    nn.yield %a
  } : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.loop: f32[3] must have 4 rows
func.func @main(%c: tensor<i1>, %x: tensor<3xf32>) {
  %0 = nn.loop count 4 scan (%a = %x) {
    nn.yield %a
  } : tensor<4xf32>
  func.return
}

// -----

// CHECK: nn.loop: it must give each state first
func.func @main(%c: tensor<i1>, %x: tensor<3xf32>) {
  %0 = nn.loop count 4 carry (%a = %x) {
    nn.yield %a
  } : tensor<4x3xf32>
  func.return
}

// -----

// CHECK: nn.loop: the region must yield tensor<3xf32>
func.func @main(%c: tensor<i1>, %x: tensor<3xf32>) {
  %0 = nn.loop count 4 carry (%a = %x) read (%b = %c) {
    nn.yield %b
  } : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.loop: its first state must be a tensor<i1>, the condition
func.func @main(%c: tensor<i1>, %x: tensor<3xf32>) {
  %0 = nn.loop conditional carry (%a = %x) {
    nn.yield %a
  } : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.loop: it cannot stack, since the data decide how many steps run
func.func @main(%c: tensor<i1>, %x: tensor<3xf32>) {
  %0, %1 = nn.loop count 2 conditional carry (%a = %c) {
    nn.yield %a, %a
  } : tensor<i1>, tensor<2xi1>
  func.return
}

// -----

// CHECK: nn.yield: an operand is not defined before this use
func.func @main(%c: tensor<i1>, %x: tensor<3xf32>) {
  %0 = nn.loop count 2 carry (%a = %x) {
    nn.yield %x
  } : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.if: the condition must be a tensor<i1>
func.func @main(%c: tensor<i1>, %x: tensor<3xf32>) {
  %0 = nn.if %x then (%a = %x) {
    nn.yield %a
  } else (%a = %x) {
    nn.yield %a
  } : tensor<3xf32>
  func.return
}

// -----

// CHECK: nn.if: the region must yield tensor<3xf32>
func.func @main(%c: tensor<i1>, %x: tensor<3xf32>) {
  %0 = nn.if %c then (%a = %x) {
    nn.yield %a
  } else (%a = %c) {
    nn.yield %a
  } : tensor<3xf32>
  func.return
}
