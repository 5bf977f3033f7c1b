// RUN: lamina-opt %s -p nn-canonicalize | filecheck %s

// CHECK-LABEL: @neutral_operands_go
// CHECK-NEXT: func.return %x, %n
func.func @neutral_operands_go(%x: tensor<3xf32>, %n: tensor<3xi32>) -> (tensor<3xf32>, tensor<3xi32>) {
  %one = nn.constant [1.0, 1.0, 1.0] : tensor<3xf32>
  %zero = nn.constant 0.0 : tensor<3xf32>
  %minus_zero = nn.constant -0.0 : tensor<3xf32>
  %a = nn.mul %one, %x : tensor<3xf32>
  %b = nn.sub %a, %zero : tensor<3xf32>
  %c = nn.add %b, %minus_zero : tensor<3xf32>
  %d = nn.div %c, %one : tensor<3xf32>
  %none = nn.constant 0 : tensor<3xi32>
  %all = nn.constant -1 : tensor<3xi32>
  %e = nn.add %none, %n : tensor<3xi32>
  %f = nn.and %e, %all : tensor<3xi32>
  func.return %d, %f : tensor<3xf32>, tensor<3xi32>
}

// CHECK-LABEL: @operands_that_only_look_neutral_stay
// CHECK: nn.add %x, %zero
// CHECK-NEXT: nn.sub %zero, %x
// CHECK-NEXT: nn.div %one, %x
// CHECK-NEXT: nn.mul %x, %zero
// CHECK-NEXT: nn.sub %x, %x
func.func @operands_that_only_look_neutral_stay(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) {
  %zero = nn.constant 0.0 : tensor<3xf32>
  %one = nn.constant 1.0 : tensor<3xf32>
  %a = nn.add %x, %zero : tensor<3xf32>
  %b = nn.sub %zero, %x : tensor<3xf32>
  %c = nn.div %one, %x : tensor<3xf32>
  %d = nn.mul %x, %zero : tensor<3xf32>
  %e = nn.sub %x, %x : tensor<3xf32>
  func.return %a, %b, %c, %d, %e : tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>
}

// CHECK-LABEL: @only_a_zero_mask_goes
// CHECK-NEXT: nn.constant -inf
// CHECK-NEXT: nn.softmax %x
// CHECK-NEXT: nn.add %x, %hidden
func.func @only_a_zero_mask_goes(%x: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>) {
  %zero = nn.constant 0.0 : tensor<2x3xf32>
  %hidden = nn.constant -inf : tensor<2x3xf32>
  %a = nn.add %x, %zero : tensor<2x3xf32>
  %b = nn.softmax %a axis 1 : tensor<2x3xf32>
  %c = nn.add %x, %hidden : tensor<2x3xf32>
  %d = nn.softmax %c axis 1 : tensor<2x3xf32>
  func.return %b, %d : tensor<2x3xf32>, tensor<2x3xf32>
}

// CHECK-LABEL: @only_the_same_involution_cancels
// CHECK-NEXT: %a = nn.neg %n
// CHECK-NEXT: %c = nn.not %a
// CHECK-NEXT: func.return %n, %c
func.func @only_the_same_involution_cancels(%n: tensor<3xi32>) -> (tensor<3xi32>, tensor<3xi32>) {
  %a = nn.neg %n : tensor<3xi32>
  %b = nn.neg %a : tensor<3xi32>
  %c = nn.not %a : tensor<3xi32>
  func.return %b, %c : tensor<3xi32>, tensor<3xi32>
}

// CHECK-LABEL: @only_an_exact_reciprocal_multiplies
// CHECK: [[EIGHTH:%\w+]] = nn.constant 0.125
// CHECK-NEXT: nn.mul %x, [[EIGHTH]]
// CHECK-NEXT: nn.div %x, %prime
// CHECK-NEXT: nn.div %x, %tiny
// CHECK-NEXT: nn.div %n, %four
func.func @only_an_exact_reciprocal_multiplies(%x: tensor<3xf32>, %n: tensor<3xi32>) -> (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xi32>) {
  %eight = nn.constant 8.0 : tensor<3xf32>
  %prime = nn.constant 41.0 : tensor<3xf32>
  %tiny = nn.constant 0x00000001 : tensor<3xf32>
  %four = nn.constant 4 : tensor<3xi32>
  %a = nn.div %x, %eight : tensor<3xf32>
  %b = nn.div %x, %prime : tensor<3xf32>
  %c = nn.div %x, %tiny : tensor<3xf32>
  %d = nn.div %n, %four : tensor<3xi32>
  func.return %a, %b, %c, %d : tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xi32>
}

// CHECK-LABEL: @a_square_expands_but_no_root
// CHECK: nn.mul %x, %x
// CHECK-NEXT: nn.pow %x, %half
func.func @a_square_expands_but_no_root(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %two = nn.constant 2.0 : tensor<3xf32>
  %half = nn.constant 0.5 : tensor<3xf32>
  %a = nn.pow %x, %two : tensor<3xf32>
  %b = nn.pow %x, %half : tensor<3xf32>
  func.return %a, %b : tensor<3xf32>, tensor<3xf32>
}

// CHECK-LABEL: @widening_cast_is_skipped
// CHECK-NEXT: nn.cast %n : tensor<3xi16>
// CHECK-NEXT: func.return %x
func.func @widening_cast_is_skipped(%x: tensor<3xf16>, %n: tensor<3xui8>) -> (tensor<3xf16>, tensor<3xi16>) {
  %a = nn.cast %x : tensor<3xf32>
  %b = nn.cast %a : tensor<3xf16>
  %c = nn.cast %n : tensor<3xi64>
  %d = nn.cast %c : tensor<3xi16>
  func.return %b, %d : tensor<3xf16>, tensor<3xi16>
}

// CHECK-LABEL: @casts_that_change_a_value_stay
// CHECK: nn.cast %narrow
// CHECK: nn.cast %truncated
// CHECK: nn.cast %unsigned
func.func @casts_that_change_a_value_stay(%x: tensor<3xf32>, %n: tensor<3xi8>) -> (tensor<3xf32>, tensor<3xi1>, tensor<3xf32>) {
  %narrow = nn.cast %x : tensor<3xf16>
  %a = nn.cast %narrow : tensor<3xf32>
  %truncated = nn.cast %x : tensor<3xi64>
  %b = nn.cast %truncated : tensor<3xi1>
  %unsigned = nn.cast %n : tensor<3xui32>
  %c = nn.cast %unsigned : tensor<3xf32>
  func.return %a, %b, %c : tensor<3xf32>, tensor<3xi1>, tensor<3xf32>
}

// CHECK-LABEL: @selects
// CHECK-NEXT: [[SWAPPED:%\w+]] = nn.select %c, %y, %x
// CHECK-NEXT: func.return [[SWAPPED]], %x
func.func @selects(%c: tensor<?xi1, #nn.indices<[n]>>, %x: tensor<?xf32, #nn.indices<[n]>>, %y: tensor<?xf32, #nn.indices<[n]>>) -> (tensor<?xf32, #nn.indices<[n]>>, tensor<?xf32, #nn.indices<[n]>>) {
  %negated = nn.not %c : tensor<?xi1, #nn.indices<[n]>>
  %a = nn.select %negated, %x, %y : tensor<?xf32, #nn.indices<[n]>>
  %zero = nn.constant 0 : tensor<?xi64, #nn.indices<[n]>>
  %count = nn.iota : tensor<?xi64, #nn.indices<[n]>>
  %always = nn.le %zero, %count : tensor<?xi1, #nn.indices<[n]>>
  %b = nn.select %always, %x, %y : tensor<?xf32, #nn.indices<[n]>>
  func.return %a, %b : tensor<?xf32, #nn.indices<[n]>>, tensor<?xf32, #nn.indices<[n]>>
}

// CHECK-LABEL: @a_count_may_be_below_one
// CHECK: nn.le %one, %count
func.func @a_count_may_be_below_one() -> tensor<5xi1> {
  %one = nn.constant 1 : tensor<5xi64>
  %count = nn.iota : tensor<5xi64>
  %a = nn.le %one, %count : tensor<5xi1>
  func.return %a : tensor<5xi1>
}

// CHECK-LABEL: @empty_tensors_need_no_work
// CHECK-NEXT: nn.constant -inf : tensor<2xf32>
// CHECK-NEXT: nn.constant 0.0 : tensor<2x3xf32>
// CHECK-NEXT: func.return
func.func @empty_tensors_need_no_work(%x: tensor<2x0xf32>, %y: tensor<0x3xf32>) -> (tensor<2xf32>, tensor<2x3xf32>) {
  %a = nn.exp %x : tensor<2x0xf32>
  %b = nn.reduce %a kind "max" axes [1] : tensor<2xf32>
  %c = nn.matmul %x, %y : tensor<2x3xf32>
  func.return %b, %c : tensor<2xf32>, tensor<2x3xf32>
}
