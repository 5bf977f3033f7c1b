// RUN: lamina-opt %s --split-input-file -p 'nn-kv-cache{capacity=16},nn-fuse,nn-to-routines{fuse=true}' | filecheck %s

// CHECK:      plan.routine @update_slice
// CHECK-NEXT:   nn.exp
// CHECK-NEXT:   nn.update_slice
// CHECK-NOT:  nn.exp
// CHECK:      plan.call %new,
!past = tensor<?x4xf32, #nn.indices<[past]>>
!new = tensor<?x4xf32, #nn.indices<[n]>>
!present = tensor<?x4xf32, #nn.indices<[n + past]>>
func.func @main(%new: !new, %past: !past) -> !present {
  %keys = nn.exp %new : !new
  %present = nn.concat %past, %keys axis 0 : !present
  func.return %present : !present
}

// -----

// The keys are an output too, so they are computed apart.
// CHECK:      plan.routine @update_slice
// CHECK-NEXT:   nn.update_slice
// CHECK:      nn.exp
!past = tensor<?x4xf32, #nn.indices<[past]>>
!new = tensor<?x4xf32, #nn.indices<[n]>>
!present = tensor<?x4xf32, #nn.indices<[n + past]>>
func.func @main(%new: !new, %past: !past) -> (!new, !present) {
  %keys = nn.exp %new : !new
  %present = nn.concat %past, %keys axis 0 : !present
  func.return %keys, %present : !new, !present
}
