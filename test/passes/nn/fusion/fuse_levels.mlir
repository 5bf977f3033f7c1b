// RUN: lamina-opt %s -p 'nn-fuse{level=0 patterns=false}' | filecheck %s --check-prefix=NONE
// RUN: lamina-opt %s -p 'nn-fuse{level=1}' | filecheck %s --check-prefix=ONE
// RUN: lamina-opt %s -p 'nn-fuse{level=2}' | filecheck %s --check-prefix=TWO
// RUN: lamina-opt %s -p 'nn-fuse{level=3}' | filecheck %s --check-prefix=THREE
// RUN: lamina-opt %s -p 'nn-fuse{reductions=false}' | filecheck %s --check-prefix=ROWS
// RUN: not lamina-opt %s -p 'nn-fuse{level=4}' 2>&1 | filecheck %s --check-prefix=BAD
// BAD: nn-fuse: level must be 0, 1, 2 or 3, got 4

// NONE-LABEL: @through_a_broadcast
// NONE-COUNT-3: nn.group
// NONE-NOT: nn.group
// NONE: func.return
// ONE-LABEL: @through_a_broadcast
// ONE-COUNT-2: nn.group
// ONE-NOT: nn.group
// ONE: func.return
// TWO-LABEL: @through_a_broadcast
// TWO: nn.group
// TWO-NOT: nn.group
// TWO: func.return
func.func @through_a_broadcast(%x: tensor<5x3xf32>, %b: tensor<3xf32>) -> tensor<5x3xf32> {
  %e = nn.exp %b : tensor<3xf32>
  %wide = nn.broadcast %e axes [1] : tensor<5x3xf32>
  %a = nn.add %x, %wide : tensor<5x3xf32>
  %y = nn.neg %a : tensor<5x3xf32>
  func.return %y : tensor<5x3xf32>
}

// ONE-LABEL: @independent
// ONE: nn.group
// ONE-NOT: nn.group
// ONE: func.return
// THREE-LABEL: @independent
// THREE-COUNT-2: nn.group
// THREE: func.return
func.func @independent(%x: tensor<5x3xf32>, %y: tensor<15xf32>) -> (tensor<5x3xf32>, tensor<15xf32>) {
  %a = nn.exp %x : tensor<5x3xf32>
  %b = nn.neg %y : tensor<15xf32>
  func.return %a, %b : tensor<5x3xf32>, tensor<15xf32>
}

// TWO-LABEL: @into_a_reduction
// TWO: nn.exp
// TWO-NEXT: nn.reduce
// ROWS-LABEL: @into_a_reduction
// ROWS: nn.exp
// ROWS-NEXT: nn.yield
func.func @into_a_reduction(%x: tensor<5x3xf32>) -> tensor<5xf32> {
  %e = nn.exp %x : tensor<5x3xf32>
  %y = nn.reduce %e kind "add" axes [1] : tensor<5xf32>
  func.return %y : tensor<5xf32>
}

// NONE-LABEL: @epilogue
// NONE: nn.matmul
// NONE-NEXT: nn.yield
// ONE-LABEL: @epilogue
// ONE: nn.matmul
// ONE-NEXT: nn.tanh
func.func @epilogue(%x: tensor<5x7xf32>, %w: tensor<7x3xf32>) -> tensor<5x3xf32> {
  %m = nn.matmul %x, %w : tensor<5x3xf32>
  %y = nn.tanh %m : tensor<5x3xf32>
  func.return %y : tensor<5x3xf32>
}
