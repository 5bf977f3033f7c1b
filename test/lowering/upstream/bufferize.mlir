// RUN: lamina-opt %s -p bufferize | filecheck %s

// The input is copied once, into the output, and the loop carries nothing.
// CHECK-LABEL: @inserts_are_in_place
// CHECK-NOT: memref.alloc
// CHECK: memref.copy %a, %b
// CHECK-NEXT: affine.for %i = 0 to 4 {
// CHECK-NEXT: scf.if %flag {
// CHECK-NEXT: memref.store %one, %b[%i]
// CHECK-NOT: memref.copy
// CHECK: return
func.func private @inserts_are_in_place(%a: memref<4xf32>, %b: memref<4xf32>) attributes {plan.kernel} {
  %one = arith.constant 1.0 : f32
  %flag = arith.constant true
  %x = bufferization.to_tensor %a : memref<4xf32> to tensor<4xf32>
  %r = affine.for %i = 0 to 4 iter_args(%t = %x) -> tensor<4xf32> {
    %s = scf.if %flag -> tensor<4xf32> {
      %u = tensor.insert %one into %t[%i] : tensor<4xf32>
      scf.yield %u : tensor<4xf32>
    } else {
      scf.yield %t : tensor<4xf32>
    }
    affine.yield %s : tensor<4xf32>
  }
  bufferization.materialize_in_destination %r in writable %b : (tensor<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK-LABEL: @a_live_tensor_is_copied
// CHECK: %t = memref.alloc
// CHECK: %u = memref.alloc
// CHECK-NEXT: memref.copy %t, %u
// CHECK-NEXT: memref.store %x, %u[%i]
// CHECK-NEXT: memref.load %t[%i]
// CHECK-NEXT: memref.dealloc %t
// CHECK-NEXT: return %u
func.func private @a_live_tensor_is_copied(%x: f32, %i: index) -> (tensor<4xf32>, f32) {
  %t = tensor.splat %x : tensor<4xf32>
  %u = tensor.insert %x into %t[%i] : tensor<4xf32>
  %old = tensor.extract %t[%i] : tensor<4xf32>
  return %u, %old : tensor<4xf32>, f32
}

// CHECK-LABEL: @each_step_frees_the_last
// CHECK: iter_args(%[[OLD:[a-z_0-9]*]] = {{.*}}) -> (memref<4x4xf32>)
// CHECK: linalg.matmul {fastmath = #arith.fastmath<reassoc,contract>}
// CHECK-NEXT: memref.dealloc %[[OLD]]
// CHECK-NEXT: affine.yield
func.func private @each_step_frees_the_last(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %r = affine.for %i = 0 to 9 iter_args(%t = %x) -> tensor<4x4xf32> {
    %u = linalg.matmul ins(%t, %t : tensor<4x4xf32>, tensor<4x4xf32>) outs(%t : tensor<4x4xf32>) -> tensor<4x4xf32>
    affine.yield %u : tensor<4x4xf32>
  }
  return %r : tensor<4x4xf32>
}

// CHECK-LABEL: @branches_pass_the_memref_on
// CHECK: memref.store %x, %{{.*}}[%i]
// CHECK: ^{{.*}}: memref<4xf32>):
// CHECK-NOT: memref.copy
// CHECK: return
func.func private @branches_pass_the_memref_on(%x: f32, %i: index, %more: i1) -> tensor<4xf32> {
  %e = tensor.splat %x : tensor<4xf32>
  %first = tensor.insert %x into %e[%i] : tensor<4xf32>
  cf.br ^again(%first : tensor<4xf32>)
^again(%t: tensor<4xf32>):
  %u = tensor.insert %x into %t[%i] : tensor<4xf32>
  cf.cond_br %more, ^again(%u : tensor<4xf32>), ^done
^done:
  return %u : tensor<4xf32>
}
