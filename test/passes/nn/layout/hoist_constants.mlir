// The weights' file does not exist: the pass reads nothing. A second run changes nothing.
// RUN: lamina-opt %s -p nn-hoist-constants | filecheck %s
// RUN: lamina-opt %s -p nn-hoist-constants,nn-hoist-constants | filecheck %s

// CHECK-LABEL: @work_on_a_weight_is_stored_once
// CHECK-NEXT: [[STORED:%\w+]] = nn.init {
// CHECK-NEXT: nn.constant weight
// CHECK-NEXT: nn.transpose
// CHECK-NEXT: nn.yield
// CHECK-NEXT: }
// CHECK-NEXT: nn.matmul %x, [[STORED]]
// CHECK-NEXT: nn.matmul %y, [[STORED]]
func.func @work_on_a_weight_is_stored_once(%x: tensor<?x7xf32, #nn.indices<[n]>>, %y: tensor<2x7xf32>) -> (tensor<?x30xf32, #nn.indices<[n]>>, tensor<2x30xf32>) {
  %w = nn.constant weight("missing", 0, "0") : tensor<30x7xf32>
  %first = nn.transpose %w perm [1, 0] : tensor<7x30xf32>
  %a = nn.matmul %x, %first : tensor<?x30xf32, #nn.indices<[n]>>
  %second = nn.transpose %w perm [1, 0] : tensor<7x30xf32>
  %b = nn.matmul %y, %second : tensor<2x30xf32>
  func.return %a, %b : tensor<?x30xf32, #nn.indices<[n]>>, tensor<2x30xf32>
}

// CHECK-LABEL: @broadcasts_and_splats_stay_lazy
// CHECK-NEXT: nn.init
// CHECK: } : tensor<100xf32>
// CHECK-NEXT: nn.broadcast
// CHECK-NEXT: nn.constant 2.0
// CHECK-NEXT: nn.add
func.func @broadcasts_and_splats_stay_lazy(%x: tensor<3x100xf32>) -> tensor<3x100xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<100xf32>
  %negated = nn.neg %w : tensor<100xf32>
  %bias = nn.broadcast %negated axes [1] : tensor<3x100xf32>
  %two = nn.constant 2.0 : tensor<3x100xf32>
  %a = nn.add %x, %bias : tensor<3x100xf32>
  %b = nn.mul %a, %two : tensor<3x100xf32>
  func.return %b : tensor<3x100xf32>
}

// CHECK-LABEL: @an_earlier_initialiser_is_inlined
// CHECK-NEXT: nn.init {
// CHECK-NEXT: nn.constant weight
// CHECK-NEXT: nn.neg
// CHECK-NEXT: nn.exp
// CHECK-NEXT: nn.yield
func.func @an_earlier_initialiser_is_inlined() -> tensor<100xf32> {
  %stored = nn.init {
    %w = nn.constant weight("missing", 0, "0") : tensor<100xf32>
    %negated = nn.neg %w : tensor<100xf32>
    nn.yield %negated
  } : tensor<100xf32>
  %a = nn.exp %stored : tensor<100xf32>
  func.return %a : tensor<100xf32>
}

// CHECK-LABEL: @an_open_dimension_waits_for_the_call
// CHECK-NOT: nn.init
// CHECK: nn.slice
func.func @an_open_dimension_waits_for_the_call(%x: tensor<?xf32, #nn.indices<[n]>>) -> tensor<1xf32> {
  %w = nn.constant weight("missing", 0, "0") : tensor<100xf32>
  %a = nn.slice %w starts [n mod 100] steps [1] : tensor<1xf32>
  func.return %a : tensor<1xf32>
}

// CHECK-LABEL: @a_huge_table_made_from_little_is_not_stored
// CHECK-NOT: nn.init
// CHECK: nn.le
func.func @a_huge_table_made_from_little_is_not_stored() -> tensor<8192x8192xi1> {
  %count = nn.iota : tensor<8192xi64>
  %rows = nn.broadcast %count axes [0] : tensor<8192x8192xi64>
  %columns = nn.broadcast %count axes [1] : tensor<8192x8192xi64>
  %causal = nn.le %columns, %rows : tensor<8192x8192xi1>
  func.return %causal : tensor<8192x8192xi1>
}
