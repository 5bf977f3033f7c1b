// RUN: lamina-opt %s -split-input-file -verify-diagnostics --load %S/../extensions/diagnostics.py --warn-of-overflow
// RUN: sed 's/may overflow/is odd/; s/is large/is small/' %s | not lamina-opt -split-input-file -verify-diagnostics --load %S/../extensions/diagnostics.py --warn-of-overflow 2>&1 | filecheck %s

func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  // expected-remark @below {{this is safe}}
  // expected-note @below {{its operand is large}}
  %a = nn.exp %x : tensor<3xf32>
  %b = nn.exp %a : tensor<3xf32>  // expected-warning {{this may overflow}}
  %c = nn.neg %b : tensor<3xf32>
  func.return %c : tensor<3xf32>
}
// CHECK: error: unexpected warning: <stdin>:8:3: nn.exp: this may overflow
// CHECK: error: <stdin>:6: the expected note
// CHECK: error: <stdin>:8: the expected warning

// -----

func.func @main(%x: f32) -> f32 {
  %a = arith.negf %b : f32  // expected-error {{an operand is not defined before this use}}
  %b = arith.negf %x : f32  // expected-note {{the operand is defined here}}
  func.return %a : f32
}
// CHECK-NOT: error:
