// RUN: not lamina-opt %s --split-input-file 2>&1 | filecheck %s
// RUN: not lamina-opt %s -p nn-fuze 2>&1 | filecheck %s --check-prefix=PASS
// RUN: not lamina-opt %s -p 'nn-fuse{level=two}' 2>&1 | filecheck %s --check-prefix=OPTION
// RUN: echo "module {}" | not lamina-opt -p cse --insert-pass after:plan=cse 2>&1 | filecheck %s --check-prefix=PLACE
// RUN: echo "" | not lamina-opt 2>&1 | filecheck %s --check-prefix=EMPTY

// PASS:   error: unknown pass 'nn-fuze'; did you mean 'nn-fuse'?
// OPTION: error: pass 'nn-fuse{level="two"}':
// PLACE:  error: the pipeline does not reach 'after:plan'
// EMPTY:  error: <stdin>: the text is empty

func.func @syntax(%x: tensor<3xf32>) {
  %y = nn.exp %x tensor<3xf32>
}
// CHECK: opt_errors.mlir:13:{{[0-9]+}}: Expected ':'

// -----

func.func @line_numbers_count_from_the_start_of_the_file(%x: tensor<3xf32>) {
  %y = nn.exp %x : tensor<4xf32>
  func.return
}
// CHECK: opt_errors.mlir:20:3: nn.exp:

// -----

builtin.module attributes {lamina.stage = "fused"} {}
// CHECK: error: lamina.stage must be one of import, simplify,

// -----

builtin.module attributes {lamina.options = {mem_trace = true}} {}
// CHECK: error: lamina.options cannot hold 'mem_trace': give it as a flag

// -----

builtin.module attributes {lamina.version = 999} {}
// CHECK: the text has format version 999
// CHECK-NOT: Traceback
