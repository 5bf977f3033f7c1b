// RUN: lamina-opt %s -p nn-fuse --remarks --verify-diagnostics -o /dev/null

func.func @around_a_product(%x: tensor<64x512xf32>, %w: tensor<512x512xf32>) -> tensor<64xf32> {
  // expected-remark @below {{not fused: its reader needs it in memory}}
  %a = nn.exp %x : tensor<64x512xf32>
  %b = nn.matmul %a, %w : tensor<64x512xf32>
  // expected-remark @below {{not fused: it stays with its contraction}}
  %c = nn.tanh %b : tensor<64x512xf32>
  %d = nn.reduce %c kind "add" axes [1] : tensor<64xf32>
  func.return %d : tensor<64xf32>
}

func.func @two_readers(%x: tensor<5x7xf32>) -> (tensor<5xf32>, tensor<7xf32>) {
  // expected-remark @below {{not fused: 2 kernels read it}}
  %a = nn.exp %x : tensor<5x7xf32>
  %rows = nn.reduce %a kind "add" axes [1] : tensor<5xf32>
  %columns = nn.reduce %a kind "add" axes [0] : tensor<7xf32>
  func.return %rows, %columns : tensor<5xf32>, tensor<7xf32>
}

func.func @readers_that_merge_with_it_leave_nothing_to_say(%x: tensor<5x7xf32>) -> (tensor<5x7xf32>, tensor<5x7xf32>) {
  %a = nn.exp %x : tensor<5x7xf32>
  %b = nn.sin %a : tensor<5x7xf32>
  %c = nn.cos %a : tensor<5x7xf32>
  func.return %b, %c : tensor<5x7xf32>, tensor<5x7xf32>
}

func.func @merged_with_one_reader_of_two(%x: tensor<5x7xf32>) -> (tensor<5x7xf32>, tensor<5xf32>) {
  // expected-remark @below {{not fused: 2 kernels read it}}
  %a = nn.exp %x : tensor<5x7xf32>
  %b = nn.sin %a : tensor<5x7xf32>
  %rows = nn.reduce %a kind "add" axes [1] : tensor<5xf32>
  func.return %b, %rows : tensor<5x7xf32>, tensor<5xf32>
}

func.func @queries_and_keys_from_one_product(%x: tensor<9x7xf32>, %w: tensor<7x10xf32>) -> tensor<9x9xf32> {
  // expected-remark @below {{not fused: that kernel has a contraction of its own}}
  %both = nn.matmul %x, %w : tensor<9x10xf32>
  %q = nn.slice %both starts [0, 0] steps [1, 1] : tensor<9x5xf32>
  %k = nn.slice %both starts [0, 5] steps [1, 1] : tensor<9x5xf32>
  %turned = nn.transpose %k perm [1, 0] : tensor<5x9xf32>
  %scores = nn.matmul %q, %turned : tensor<9x9xf32>
  func.return %scores : tensor<9x9xf32>
}
