// RUN: lamina-opt %s -p nn-to-linalg | filecheck %s

// CHECK-LABEL: @in_a_loop_kernel
// CHECK: linalg.generic
// CHECK: math.tanh
// CHECK: linalg.fill
// CHECK: iterator_types = ["reduction"]
// CHECK: arith.addf
func.func private @in_a_loop_kernel(%a: memref<4xf32>, %b: memref<f32>) attributes {plan.kernel} {
  %x = bufferization.to_tensor %a : memref<4xf32> to tensor<4xf32>
  %y = nn.tanh %x : tensor<4xf32>
  %s = nn.reduce %y kind "add" axes [0] : tensor<f32>
  bufferization.materialize_in_destination %s in writable %b : (tensor<f32>, memref<f32>) -> ()
  return
}

// CHECK-LABEL: @a_graph_stays
// CHECK-NEXT: nn.tanh
func.func @a_graph_stays(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = nn.tanh %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
