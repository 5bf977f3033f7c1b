// RUN: lamina-opt %s -p upstream-to-nn --split-input-file | filecheck %s

// A run goes on past graph operations that do not need it, and ends before one that does.
// CHECK-LABEL: func.func private @loops(%x: memref<4xi32>, %b: memref<4xi32>) attributes {plan.kernel}
// CHECK: arith.ceildivsi
// CHECK: arith.ceildivui
// CHECK-LABEL: func.func @main
// CHECK-NEXT: %[[SUM:.*]] = te.compute
// CHECK: %[[DIVIDED:.*]] = plan.call %x callee @loops : tensor<4xi32>
// CHECK-NEXT: te.compute ({{.*}} = %[[DIVIDED]], {{.*}} = %[[SUM]])
func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
  %a = arith.ceildivsi %x, %x : tensor<4xi32>
  %sum = arith.addi %x, %x : tensor<4xi32>
  %b = arith.ceildivui %a, %x : tensor<4xi32>
  %r = arith.muli %b, %sum : tensor<4xi32>
  return %r : tensor<4xi32>
}

// -----

// What is written is tied, an allocation is a further result, and sizes are rebuilt inside.
// CHECK-LABEL: func.func private @loops(%table: memref<2xf32>, %a: memref<?xf32> {nn.shape = #nn.indices<[a_dim0]>}, %t: memref<?xf32> {nn.shape = #nn.indices<[a_dim0]>})
// CHECK: %[[N:.*]] = memref.dim %t
// CHECK: affine.for %i = 0 to %[[N]]
// CHECK-NOT: memref.dealloc
// CHECK-NOT: memref.global
// CHECK-LABEL: func.func @main
// CHECK-SAME: {nn.name = "lamina.written.a"}
// CHECK-NEXT: %[[TABLE:.*]] = nn.constant
// CHECK: %[[A:.*]], %{{.*}} = plan.call %[[TABLE]], %a callee @loops tied 1
// CHECK-NEXT: return %[[A]]
memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 2.0]>
func.func @main(%a: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : memref<?xf32>
  %t = memref.alloc(%n) : memref<?xf32>
  affine.for %i = 0 to %n {
    %table = memref.get_global @table : memref<2xf32>
    %x = affine.load %table[%i mod 2] : memref<2xf32>
    affine.store %x, %t[%i] : memref<?xf32>
  }
  memref.copy %t, %a : memref<?xf32> to memref<?xf32>
  memref.dealloc %t : memref<?xf32>
  return
}

// -----

// CHECK-NOT: plan.kernel
// CHECK-LABEL: func.func @main
// CHECK: nn.measure %{{.*}} names [n_0]
// CHECK: nn.loop count 3
// CHECK: nn.if
func.func @main(%n: index, %flag: i1) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %x = tensor.empty(%n) : tensor<?xf32>
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %x) -> tensor<?xf32> {
    %u = scf.if %flag -> tensor<?xf32> {
      %e = math.exp %t : tensor<?xf32>
      scf.yield %e : tensor<?xf32>
    } else {
      scf.yield %t : tensor<?xf32>
    }
    scf.yield %u : tensor<?xf32>
  }
  return %r : tensor<?xf32>
}

// -----

// A graph stays as it is.
// CHECK-LABEL: func.func @graph(%x: tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT: %y = nn.exp %x
func.func @graph(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = nn.exp %x : tensor<2xf32>
  return %y : tensor<2xf32>
}
