// RUN: lamina-opt %s -mcpu=haswell -p nn-pack-weights,nn-fuse,nn-to-te,te-inline,te-schedule | filecheck %s
// RUN: lamina-opt %s -mcpu=skylake-avx512 -p nn-pack-weights,nn-fuse,nn-to-te,te-inline,te-schedule | filecheck %s --check-prefix=WIDE
// RUN: lamina-opt %s -mcpu=haswell -p 'nn-fuse,nn-to-te,te-inline,te-schedule{plain=true}' | filecheck %s --check-prefix=PLAIN

// CHECK-LABEL: @given_schedule_stays
// CHECK-NEXT: #te.nest<axes {{\[\[}}0]] tile [3] loops {{\[\[}}0, 1]]>
te.kernel @given_schedule_stays(%x: tensor<700xf32>) {
  %y = te.stage nest #te.nest<axes [[0]] tile [3] loops [[0, 1]]> {
    %v = te.load %x[i0] : f32
    te.yield %v
  } : tensor<700xf32>
  te.yield %y
}

// A product fills the registers. A row's statistics lie across vectors, in the last stage's loops.
// CHECK-LABEL: te.kernel @matmul
// CHECK-NEXT: tile [6, 16] {{.*}} lanes 8
// CHECK-LABEL: te.kernel @softmax
// CHECK-NEXT: lanes 8 across 4 at [
// WIDE-LABEL: te.kernel @matmul
// WIDE-NEXT: tile [6, 64] {{.*}} lanes 16
// PLAIN-LABEL: te.kernel @matmul
// PLAIN: tile [1, 8] {{.*}} parallel
func.func @main(%x: tensor<125x301xf32>) -> tensor<125x509xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<301x509xf32>
  %m = nn.matmul %x, %w : tensor<125x509xf32>
  %y = nn.softmax %m axis 1 : tensor<125x509xf32>
  func.return %y : tensor<125x509xf32>
}

// Rows that share no load would only be more streams of memory, so the tile is one wide row.
// CHECK-LABEL: te.kernel @mul_reduce
// CHECK-NEXT: tile [1, 64]
func.func @column_dot_products(%a: tensor<90x50x64xf32>, %b: tensor<90x50x64xf32>) -> tensor<90x64xf32> {
  %p = nn.mul %a, %b : tensor<90x50x64xf32>
  %y = nn.reduce %p kind "add" axes [1] : tensor<90x64xf32>
  func.return %y : tensor<90x64xf32>
}
