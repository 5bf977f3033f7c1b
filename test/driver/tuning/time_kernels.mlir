// RUN: lamina-opt %s -p 'nn-fuse{level=0},nn-to-te,plan-build,plan-time-kernels' | filecheck %s
// RUN: lamina-opt %s -p 'nn-fuse{level=0},nn-to-te,plan-build,plan-time-kernels{merge=true}' | filecheck %s
// RUN: xdsl-opt %s -p 'nn-fuse{level=0},nn-to-te,plan-build,plan-time-kernels' | filecheck %s

// CHECK-LABEL: @main
// CHECK: plan.launch @tanh{{.*}} nanoseconds [[TIME:[0-9]+]]
// CHECK: plan.launch @tanh{{.*}} nanoseconds [[TIME]]
// An index of 0 is out of range for an empty table, so made-up data cannot time this one.
// CHECK: plan.launch @gather
// CHECK-NOT: nanoseconds
func.func @main(%x: tensor<?xf32, #nn.indices<[n]>>, %table: tensor<0xf32>, %i: tensor<2xi64>)
    -> (tensor<?xf32, #nn.indices<[n]>>, tensor<2xf32>) {
  %t = nn.tanh %x : tensor<?xf32, #nn.indices<[n]>>
  %y = nn.tanh %t : tensor<?xf32, #nn.indices<[n]>>
  %picked = nn.gather %table, %i axis 0 : tensor<2xf32>
  func.return %y, %picked : tensor<?xf32, #nn.indices<[n]>>, tensor<2xf32>
}
