// RUN: lamina-opt %s -p cse,cse,nn-fuse --print-ir-after-change -o /dev/null 2>&1 | filecheck %s --check-prefix=CHANGE
// RUN: lamina-opt %s -p cse,cse --mlir-print-ir-after-all -o /dev/null 2>&1 | filecheck %s --check-prefix=ALL
// RUN: lamina-opt %s -p cse,cse --statistics -o /dev/null 2>&1 | filecheck %s --check-prefix=COUNTS
// RUN: lamina-opt %s -p 'nn-fuse{level=0}' --remarks -o /dev/null 2>&1 | filecheck %s --check-prefix=REMARKS
// RUN: not lamina-opt %s --load %S/extensions/faulty.py -p 'cse,crash{message="it broke"}' --reproducer %t.mlir 2>&1 | filecheck %s --check-prefix=CRASH
// RUN: filecheck %s --check-prefix=SAVED < %t.mlir
// RUN: not lamina-run %s --load %S/extensions/faulty.py --insert-pass before:kernels=crash --reproducer %t.mlir 2>&1 | filecheck %s --check-prefix=RUNNING
// RUN: xdsl-opt %s -p cse,nn-fuse,lamina-schedule | lamina-opt | filecheck %s --check-prefix=XDSL

func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %a = nn.exp %x : tensor<3xf32>
  %b = nn.exp %x : tensor<3xf32>
  %y = nn.add %a, %b : tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHANGE:      IR after cse
// CHANGE-NOT:  IR after cse
// CHANGE:      IR after nn-fuse

// ALL:         IR after cse
// ALL:         IR after cse

// COUNTS:      cse: 6 -> 5 operations
// COUNTS-NEXT: -1 nn.exp
// COUNTS-NEXT: cse: 5 -> 5 operations

// REMARKS:     remark: {{.*}}opt_reports.mlir:11:3: nn.exp: not fused: the fusion level

// CRASH:       faulty.py", line
// CRASH:       error: pass 'crash' crashed: RuntimeError: it broke
// CRASH-NEXT:  To reproduce it: lamina-opt {{.*}}.mlir --load {{.*}}faulty.py -p 'crash{message="it broke"}'

// The pass had damaged the module. The file holds it as it was before.
// SAVED:       lamina-opt %s --load
// SAVED:       %a = nn.exp %x
// SAVED-NEXT:  nn.add %a, %a

// RUNNING:     To reproduce it:

// XDSL:        te.stage nest
