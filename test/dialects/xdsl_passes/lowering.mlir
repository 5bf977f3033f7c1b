// RUN: lamina-opt %s -p linalg-generalize-named-ops | lamina-opt | filecheck %s --check-prefix=GENERIC
// RUN: lamina-opt %s -p convert-linalg-to-loops,licm,scf-for-loop-unroll,lower-affine,convert-scf-to-cf | lamina-opt | filecheck %s

// GENERIC: linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0 + d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0)>], iterator_types = ["parallel", "reduction"]}
// GENERIC: arith.extf

// CHECK-NOT: linalg
// CHECK: cf.cond_br
// CHECK: arith.mulf
// CHECK: arith.mulf
func.func @filter(%x: memref<?xf16>, %w: memref<2xf32>, %y: memref<?xf32>) {
  linalg.conv_1d ins(%x, %w : memref<?xf16>, memref<2xf32>) outs(%y : memref<?xf32>)
  return
}
