// RUN: lamina-opt %s --load %S/../../tools/extensions/schedules.py -p lamina-schedule | filecheck %s
// RUN: lamina-run %s --load %S/../../tools/extensions/schedules.py --check
// RUN: not lamina-opt %s --load %S/../../tools/extensions/schedules.py -t cuda 2>&1 | filecheck %s --check-prefix=WRONG

// CHECK-LABEL: te.kernel @exp
// CHECK-NOT:   unroll
// CHECK-LABEL: te.kernel @matmul
// CHECK-NEXT:  unroll 3
// WRONG: error: a schedule rule must give @matmul None or a list like [Product], got [Nest(
func.func @main(%x: tensor<50x70xf32>, %w: tensor<70x300xf32>) -> (tensor<50x70xf32>, tensor<50x300xf32>) {
  %a = nn.exp %x : tensor<50x70xf32>
  %y = nn.matmul %a, %w : tensor<50x300xf32>
  func.return %a, %y : tensor<50x70xf32>, tensor<50x300xf32>
}
