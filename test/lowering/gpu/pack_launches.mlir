// RUN: lamina-opt %s --split-input-file -p nn-fuse,nn-to-te,te-inline,gpu-schedule,gpu-pack-launches | filecheck %s

// CHECK-NOT:   te.kernel @exp
// CHECK-LABEL: te.kernel @packed
// CHECK:         vector 4
// CHECK:         vector 2
// CHECK-LABEL: @independent_calls_share_a_launch
// CHECK-NEXT:    %[[A:.*]], %[[B:.*]] = te.call @packed(%x, %y) : tensor<3000xf32>, tensor<7xi64>
// CHECK-NEXT:    %[[VIEW:.*]] = nn.reshape %[[A]]
// CHECK-NEXT:    func.return %[[VIEW]], %[[B]]
func.func @independent_calls_share_a_launch(%x: tensor<3000xf32>, %y: tensor<7xi64>) -> (tensor<30x100xf32>, tensor<7xi64>) {
  %a = nn.exp %x : tensor<3000xf32>
  %view = nn.reshape %a : tensor<30x100xf32>
  %b = nn.neg %y : tensor<7xi64>
  func.return %view, %b : tensor<30x100xf32>, tensor<7xi64>
}

// -----

// CHECK-NOT:   @packed
// CHECK-LABEL: @a_call_that_needs_another_waits
func.func @a_call_that_needs_another_waits(%x: tensor<30xf32>) -> (tensor<30xf32>, tensor<7xf32>) {
  %a = nn.exp %x : tensor<30xf32>
  %b = nn.slice %a starts [2] steps [3] : tensor<7xf32>
  func.return %a, %b : tensor<30xf32>, tensor<7xf32>
}

// -----

// CHECK-NOT:   @packed
// CHECK-LABEL: @a_call_that_fills_the_gpu_stays_alone
func.func @a_call_that_fills_the_gpu_stays_alone(%x: tensor<3000000xf32>, %y: tensor<7xi64>) -> (tensor<3000000xf32>, tensor<7xi64>) {
  %a = nn.exp %x : tensor<3000000xf32>
  %b = nn.neg %y : tensor<7xi64>
  func.return %a, %b : tensor<3000000xf32>, tensor<7xi64>
}
