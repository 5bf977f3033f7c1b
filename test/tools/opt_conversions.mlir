// RUN: lamina-opt %s | filecheck %s --check-prefix=PARSED
// RUN: lamina-opt %s --linalg-generalize-named-ops | filecheck %s --check-prefix=GENERIC
// RUN: lamina-opt %s --convert-linalg-to-loops | filecheck %s --check-prefix=LOOPS
// RUN: lamina-opt %s -p 'func.func(convert-linalg-to-loops,convert-scf-to-cf)' | lamina-opt | filecheck %s --check-prefix=BRANCHES

func.func @main(%a: memref<4x4xf32>, %b: memref<4x4xf32>, %c: memref<4x4xf32>) {
  linalg.matmul ins(%a, %b : memref<4x4xf32>, memref<4x4xf32>) outs(%c : memref<4x4xf32>) loc("product")
  return
}

func.func @tensors_stay(%a: tensor<4xf32>) -> tensor<4xf32> {
  %b = linalg.add ins(%a, %a : tensor<4xf32>, tensor<4xf32>) outs(%a : tensor<4xf32>) -> tensor<4xf32>
  return %b : tensor<4xf32>
}

// PARSED: linalg.matmul ins(%a, %b
// GENERIC: linalg.generic {{.*}} ["parallel", "parallel", "reduction"]
// LOOPS-COUNT-3: scf.for
// LOOPS: memref.store {{.*}} loc("product")
// LOOPS: linalg.add
// BRANCHES-COUNT-3: cf.cond_br
