// RUN: not lamina-opt %s --split-input-file 2>&1 | filecheck %s

// CHECK: nn.measure: the sizes must be i64[2], got i64[1]
func.func @main(%s: tensor<1xi64>) {
  nn.measure %s names [n, m]
  func.return
}

// -----

// CHECK: nn.measure: it needs distinct names, got [n + 1]
func.func @main(%s: tensor<1xi64>) {
  nn.measure %s names [n + 1]
  func.return
}

// -----

// CHECK: nn.iota: 'n' is used before it is measured
func.func @main(%s: tensor<1xi64>) {
  %0 = nn.iota : tensor<?xi64, #nn.indices<[n]>>
  nn.measure %s names [n]
  func.return
}

// -----

// CHECK: nn.measure: 'n' already has a value
func.func @main(%s: tensor<1xi64>, %x: tensor<?xf32, #nn.indices<[n]>>) {
  nn.measure %s names [n]
  func.return
}

// -----

// CHECK: nn.measure: {{.*}}expects parent op 'func.func'
func.func @main(%s: tensor<1xi64>) {
  %0 = nn.loop count 2 carry (%a = %s) {
    nn.measure %a names [n]
    nn.yield %a
  } : tensor<1xi64>
  func.return
}

// -----

// CHECK: nn.bitcast: cannot read f32[3] as i64[3]
func.func @main(%x: tensor<3xf32>) {
  %0 = nn.bitcast %x : tensor<3xi64>
  func.return
}
