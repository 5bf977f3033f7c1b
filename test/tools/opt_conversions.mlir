// RUN: lamina-opt %s | filecheck %s --check-prefix=PARSED
// RUN: lamina-opt %s --linalg-generalize-named-ops | filecheck %s --check-prefix=GENERIC
// RUN: lamina-opt %s --convert-linalg-to-loops | filecheck %s --check-prefix=LOOPS
// RUN: lamina-opt %s -p 'func.func(convert-linalg-to-loops,convert-scf-to-cf)' | lamina-opt | filecheck %s --check-prefix=BRANCHES

func.func @main(%a: memref<4x4xf32>, %b: memref<4x4xf32>, %c: memref<4x4xf32>) {
  linalg.matmul ins(%a, %b : memref<4x4xf32>, memref<4x4xf32>) outs(%c : memref<4x4xf32>)
  return
}

// PARSED: linalg.matmul ins(%a, %b
// GENERIC: linalg.generic {{.*}} ["parallel", "parallel", "reduction"]
// LOOPS-COUNT-3: scf.for
// LOOPS: memref.store
// BRANCHES-COUNT-3: cf.cond_br
