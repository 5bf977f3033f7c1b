// RUN: lamina-opt %s -allow-unregistered-dialect --cse | filecheck %s
// RUN: not lamina-opt %s 2>&1 | filecheck %s --check-prefix=UNKNOWN
// RUN: sed s/arith.negf/arith.negff/ %s | not lamina-opt --allow-unregistered-dialect 2>&1 | filecheck %s --check-prefix=TYPO
// RUN: lamina-opt %s --allow-unregistered-dialect -mlir-print-debuginfo | filecheck %s --check-prefix=LOC
// RUN: rm -rf %t && lamina-opt %s --allow-unregistered-dialect --dce --cse --mlir-print-ir-tree-dir=%t/ir -o %t.mlir
// RUN: cat %t/ir/000_after_dce.mlir %t/ir/001_after_cse.mlir | filecheck %s --check-prefix=TREE
// RUN: lamina-opt -show-dialects | filecheck %s --check-prefix=DIALECTS
// RUN: lamina-opt --version | filecheck %s --check-prefix=VERSION

func.func @main(%x: f32) {
  %a = "arith.negf"(%x) : (f32) -> f32
  %b = "arith.negf"(%x) : (f32) -> f32
  %c = "toy.print"(%a, %b) {style = #toy.style<"wide">} : (f32, f32) -> !toy.token
  func.return
}

// CHECK: "toy.print"(%a, %a) {style = #toy.style<"wide">} : (f32, f32) -> !toy.token
// UNKNOWN: error: {{.*}}:13:{{.*}} unknown operation 'toy.print'
// TYPO: unknown operation 'arith.negff'; did you mean 'arith.negf'?
// LOC: arith.negf %x : f32 loc("{{.*}}opt_upstream_flags.mlir":11:3)
// TREE: "toy.print"(%a, %b)
// TREE: "toy.print"(%a, %a)
// DIALECTS: Available Dialects: {{.*}},linalg,{{.*}},nn,
// VERSION: Lamina {{[0-9.]+}}, with xDSL
