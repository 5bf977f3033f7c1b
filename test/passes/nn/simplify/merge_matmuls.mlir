// RUN: lamina-opt %s -p nn-merge-matmuls | filecheck %s
// RUN: lamina-opt %s -p nn-merge-matmuls --remarks --verify-diagnostics > /dev/null

// The key has no bias, and the value's weight is defined after the first product.
// CHECK-LABEL: @query_key_and_value
// CHECK: nn.concat %wq, %wk, %wv axis 1 : tensor<7x45xf32>
// CHECK-NEXT: nn.matmul %x
// CHECK-NEXT: [[NONE:%\w+]] = nn.constant -0.0 : tensor<20xf32>
// CHECK-NEXT: nn.concat %bq, [[NONE]], %bv axis 0
// CHECK-NEXT: nn.broadcast
// CHECK-NEXT: [[ALL:%\w+]] = nn.add
// CHECK-NEXT: nn.slice [[ALL]] starts [0, 0]
// CHECK-NEXT: nn.slice [[ALL]] starts [0, 10]
// CHECK-NEXT: nn.slice [[ALL]] starts [0, 30]
// CHECK-NOT: nn.matmul
func.func @query_key_and_value(%x: tensor<?x7xf32, #nn.indices<[n]>>) -> tensor<?x45xf32, #nn.indices<[n]>> {
  %wq = nn.constant weight("missing", 0, "q") : tensor<7x10xf32>
  %bq = nn.constant [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 0.0] : tensor<10xf32>
  %0 = nn.matmul %x, %wq : tensor<?x10xf32, #nn.indices<[n]>>
  %1 = nn.broadcast %bq axes [1] : tensor<?x10xf32, #nn.indices<[n]>>
  %q = nn.add %0, %1 : tensor<?x10xf32, #nn.indices<[n]>>
  %wk = nn.constant weight("missing", 0, "k") : tensor<7x20xf32>
  %k = nn.matmul %x, %wk : tensor<?x20xf32, #nn.indices<[n]>>
  %stored = nn.constant weight("missing", 0, "v") : tensor<15x7xf32>
  %wv = nn.transpose %stored perm [1, 0] : tensor<7x15xf32>
  %bv = nn.constant [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0] : tensor<15xf32>
  %2 = nn.matmul %x, %wv : tensor<?x15xf32, #nn.indices<[n]>>
  %3 = nn.broadcast %bv axes [1] : tensor<?x15xf32, #nn.indices<[n]>>
  %v = nn.add %3, %2 : tensor<?x15xf32, #nn.indices<[n]>>
  %joined = nn.concat %v, %k, %q axis 1 : tensor<?x45xf32, #nn.indices<[n]>>
  func.return %joined : tensor<?x45xf32, #nn.indices<[n]>>
}

// CHECK-LABEL: @epilogues_and_outputs_keep_their_own_products
// CHECK-NOT: nn.concat
// CHECK: func.return
func.func @epilogues_and_outputs_keep_their_own_products(%x: tensor<3x7xf32>) -> (tensor<3x10xf32>, tensor<3x10xf32>, tensor<3x10xf32>) {
  %w = nn.constant weight("missing", 0, "0") : tensor<7x10xf32>
  // expected-remark @below {{not merged}}
  %gate = nn.matmul %x, %w : tensor<3x10xf32>
  // expected-remark @below {{not merged}}
  %up = nn.matmul %x, %w : tensor<3x10xf32>
  %gated = nn.mul %gate, %up : tensor<3x10xf32>
  // expected-remark @below {{not merged}}
  %a = nn.matmul %x, %w : tensor<3x10xf32>
  // expected-remark @below {{not merged}}
  %b = nn.matmul %x, %w : tensor<3x10xf32>
  func.return %gated, %a, %b : tensor<3x10xf32>, tensor<3x10xf32>, tensor<3x10xf32>
}

// CHECK-LABEL: @a_lone_product_draws_no_remark
// CHECK-NOT: nn.concat
// CHECK: func.return
func.func @a_lone_product_draws_no_remark(%x: tensor<3x9xf32>) -> tensor<3x9xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<9x9xf32>
  %product = nn.matmul %x, %w : tensor<3x9xf32>
  %residual = nn.add %product, %x : tensor<3x9xf32>
  func.return %residual : tensor<3x9xf32>
}

// CHECK-LABEL: @a_variable_matrix_or_another_input_stays
// CHECK-NOT: nn.slice
// CHECK: func.return
func.func @a_variable_matrix_or_another_input_stays(%x: tensor<3x7xf32>, %y: tensor<3x7xf32>, %m: tensor<7x10xf32>) -> tensor<9x10xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<7x10xf32>
  %a = nn.matmul %x, %w : tensor<3x10xf32>
  %b = nn.matmul %x, %m : tensor<3x10xf32>
  %c = nn.matmul %y, %w : tensor<3x10xf32>
  %joined = nn.concat %a, %b, %c axis 0 : tensor<9x10xf32>
  func.return %joined : tensor<9x10xf32>
}

// CHECK-LABEL: @what_a_loop_scans_would_be_copied
// CHECK-NOT: nn.concat
// CHECK: func.return
func.func @what_a_loop_scans_would_be_copied(%x: tensor<6x2xf32>) -> tensor<3x2xf32> {
  %a = nn.constant [1.0, 2.0] : tensor<2x1xf32>
  %b = nn.constant [3.0, 4.0] : tensor<2x1xf32>
  // expected-remark @below {{not merged}}
  %p = nn.matmul %x, %a : tensor<6x1xf32>
  // expected-remark @below {{not merged}}
  %q = nn.matmul %x, %b : tensor<6x1xf32>
  %ps = nn.reshape %p : tensor<3x2xf32>
  %qs = nn.reshape %q : tensor<3x2xf32>
  %y = nn.loop count 3 scan (%first = %ps, %second = %qs) {
    %sum = nn.add %first, %second : tensor<2xf32>
    nn.yield %sum
  } : tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}
