// RUN: lamina-opt %s -p nn-transpose-vecdot | filecheck %s

// CHECK-LABEL: @vector_times_weight
// CHECK: [[ROWS:%\w+]] = nn.transpose %w perm [1, 0] : tensor<30x7xf32>
// CHECK: nn.mul %{{\w+}}, [[ROWS]]
// CHECK-NEXT: nn.reduce %{{\w+}} kind "add" axes [1] : tensor<30xf32>
// CHECK-NOT: nn.matmul
func.func @vector_times_weight(%x: tensor<1x7xf32>) -> tensor<1x30xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<7x30xf32>
  %a = nn.matmul %x, %w : tensor<1x30xf32>
  func.return %a : tensor<1x30xf32>
}

// CHECK-LABEL: @several_rows_or_a_variable_matrix_stay
// CHECK: nn.matmul %rows, %w
// CHECK-NEXT: nn.matmul %x, %m
func.func @several_rows_or_a_variable_matrix_stay(%x: tensor<1x7xf32>, %rows: tensor<?x7xf32, #nn.indices<[n]>>, %m: tensor<7x30xf32>) -> (tensor<?x30xf32, #nn.indices<[n]>>, tensor<1x30xf32>) {
  %w = nn.constant weight("missing", 0, "0") : tensor<7x30xf32>
  %a = nn.matmul %rows, %w : tensor<?x30xf32, #nn.indices<[n]>>
  %b = nn.matmul %x, %m : tensor<1x30xf32>
  func.return %a, %b : tensor<?x30xf32, #nn.indices<[n]>>, tensor<1x30xf32>
}

// CHECK-LABEL: @half_precision_products_stay_unrounded
// CHECK: nn.matmul
func.func @half_precision_products_stay_unrounded(%x: tensor<1x7xf16>) -> tensor<1x30xf16> {
  %w = nn.constant weight("missing", 0, "0") : tensor<7x30xf16>
  %a = nn.matmul %x, %w : tensor<1x30xf16>
  func.return %a : tensor<1x30xf16>
}
