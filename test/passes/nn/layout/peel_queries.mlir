// RUN: lamina-opt %s -p nn-peel-queries | filecheck %s

!new = tensor<2x?x8xf32, #nn.indices<[n]>>
!all = tensor<2x?x8xf32, #nn.indices<[n + past]>>

// CHECK-LABEL: @after_a_cache
// CHECK: nn.attention {{.*}} causal past : {{.*}}[(n floordiv 16) * 16]
// CHECK: nn.attention {{.*}} causal (n floordiv 16) * 16 + past : {{.*}}[n mod 16]
// CHECK: nn.concat
func.func @after_a_cache(%q: !new, %k: !all) -> !new {
  %y = nn.attention %q, %k, %k scale 1.0 : f64 causal past : !new
  func.return %y : !new
}

// CHECK-LABEL: @without_a_cache_it_stays
// CHECK-NEXT: nn.attention
// CHECK-NEXT: func.return
func.func @without_a_cache_it_stays(%q: !new) -> !new {
  %y = nn.attention %q, %q, %q scale 1.0 : f64 causal 0 : !new
  func.return %y : !new
}
