// RUN: lamina-opt %s --split-input-file --verify-diagnostics --remarks -p nn-fuse
// RUN: sed 's/cannot give/cannot take/; s/@below/@above/; s/also an output/also an input/' %s | not lamina-opt --split-input-file --verify-diagnostics -p nn-fuse 2>&1 | filecheck %s

func.func @main(%x: tensor<2x3xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{cannot give f32[2, 3] from}}
  %0 = nn.add %x, %y : tensor<2x3xf32>
  func.return
}
// CHECK: error: unexpected error: <stdin>:6:3: nn.add
// CHECK: error: <stdin>:5: the expected error "cannot take f32[2, 3] from" is missing

// -----

func.func @main(%x: tensor<3xf32>) {
  // expected-error-re @below {{Expected {{.}}:}}
  %y = nn.exp %x tensor<3xf32>
}
// CHECK: error: unexpected error: <stdin>:16:
// CHECK: error: <stdin>:15: the expected error

// -----

func.func @main(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<f32>) {
  %a = nn.exp %x : tensor<3xf32>  // expected-remark {{it is also an output}}
  %b = nn.reduce %a kind "add" axes [0] : tensor<f32>
  func.return %a, %b : tensor<3xf32>, tensor<f32>
}
// CHECK: error: <stdin>:24: the expected remark

// -----

// expected-error @unknown {{lamina.stage must be one of}}
builtin.module attributes {lamina.stage = "fused"} {}
// CHECK-NOT: error:
