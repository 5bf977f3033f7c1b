// RUN: lamina-opt %s -p cse | filecheck %s
// RUN: lamina-opt %s | lamina-opt --passes=cse | filecheck %s
// RUN: lamina-opt %s -p cse --print-ir-before=cse --time-passes 2>&1 >/dev/null | filecheck %s --check-prefix=DUMP
// RUN: lamina-opt %s -mcpu=haswell -nofcse --print-op-generic | filecheck %s --check-prefix=GENERIC

func.func @main(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %a = nn.exp %x : tensor<3x5xf32>
  %b = nn.exp %x : tensor<3x5xf32>
  %sum = nn.add %a, %b : tensor<3x5xf32>
  func.return %sum : tensor<3x5xf32>
}

// CHECK:      %a = nn.exp %x
// CHECK-NEXT: %sum = nn.add %a, %a

// DUMP: IR before cse
// DUMP: %sum = nn.add %a, %b
// DUMP: ms {{.*}} cse
// DUMP: ms {{.*}} total

// GENERIC: "nn.exp"(%x)
// GENERIC: lamina.options = {cse = false}
// GENERIC-SAME: cpu = "haswell"
