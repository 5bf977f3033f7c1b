// RUN: lamina-opt %s -p nn-fuse,nn-multiversion | filecheck %s

!queries = tensor<2x?x8xf32, #nn.indices<[n]>>
!keys = tensor<2x?x8xf32, #nn.indices<[total]>>

// CHECK-LABEL: @one_query_gets_a_version
// CHECK: nn.extents values [n]
// CHECK: nn.if
// CHECK: nn.reshape {{.*}} : tensor<2x1x8xf32>
// CHECK: nn.attention {{.*}} : tensor<2x1x8xf32>
// CHECK: } else
// CHECK: nn.attention {{.*}} : tensor<2x?x8xf32, #nn.indices<[n]>>
func.func @one_query_gets_a_version(%q: !queries, %k: !keys) -> !queries {
  %y = nn.attention %q, %k, %k scale 0.5 : f64 : !queries
  func.return %y : !queries
}

// CHECK-LABEL: @attention_with_no_past_stays
// CHECK-NOT: nn.if
func.func @attention_with_no_past_stays(%q: !queries) -> !queries {
  %y = nn.attention %q, %q, %q scale 0.5 : f64 : !queries
  func.return %y : !queries
}
